-- For each variant of a placement's current experiment, or of an earlier one: the share of its users
-- with an attributed event of this kind, the value of those events per user, and the lift of each
-- over the control.
CREATE OR REPLACE FUNCTION cfdb.results(placement text, kind text DEFAULT 'purchase', experiment integer DEFAULT NULL)
RETURNS TABLE (
    variant text, users bigint, shown bigint, rate float8, low float8, high float8,
    lift float8, lift_low float8, lift_high float8, value float8, value_low float8, value_high float8,
    value_lift float8, value_lift_low float8, value_lift_high float8, warning text
) LANGUAGE plpgsql STABLE @definer@ @by_scan@ AS $$
#variable_conflict use_column
DECLARE
    e cfdb.experiments := cfdb._experiment(placement, experiment);
    wanted text := cfdb._checked_id(kind, 'kind');
BEGIN
    RETURN QUERY
    WITH sums AS (
        SELECT variant, count(*) FILTER (WHERE kind = '') AS users, sum(n) FILTER (WHERE kind = '') AS shown,
               count(*) FILTER (WHERE kind <> '') AS hits, sum(value) AS total, sum(value * value) AS squares
        FROM cfdb._live_tallies(e.placement, e.experiment, wanted) GROUP BY variant
    ), arms AS MATERIALIZED (
        SELECT place, name, coalesce(users, 0) AS users, coalesce(shown, 0)::bigint AS shown, coalesce(hits, 0) AS hits,
               cfdb._rate(hits, users) AS rate, cfdb._mean(total, squares, users) AS value,
               share / sum(share) OVER () AS share, sum(users) OVER () AS everyone
        FROM ROWS FROM (jsonb_to_recordset(e.variants) AS (name text, share float8)) WITH ORDINALITY arm (name, share, place)
        LEFT JOIN sums ON variant = name
    )
    SELECT arm.name, arm.users, arm.shown, (arm.rate).*, lift.*, (arm.value).*, value_lift.*, nullif(concat_ws('; ',
        -- Chance alone gives a split this far off once in a thousand times.
        CASE WHEN abs(arm.users - arm.share * arm.everyone) - 0.5 > 3.29 * sqrt(arm.everyone * arm.share * (1 - arm.share))
             THEN 'lopsided split' END,
        CASE WHEN least(arm.users, control.users) < 100 OR least(arm.hits, control.hits) < 10 THEN 'too little data' END), '')
    FROM arms arm JOIN arms control ON control.place = 1
    LEFT JOIN LATERAL cfdb._lift(arm.rate, control.rate) lift ON arm.place > 1
    LEFT JOIN LATERAL cfdb._lift(arm.value, control.value) value_lift ON arm.place > 1
    ORDER BY arm.place;
END $$;

-- For each variant and UTC day, the users who first saw it, and those with a first attributed event.
CREATE OR REPLACE FUNCTION cfdb._daily_results(name text, number integer, wanted text)
RETURNS TABLE (variant text, day date, users bigint, hits bigint)
LANGUAGE plpgsql STABLE @definer@ @by_scan@ SET enable_sort = off AS $$
BEGIN
    RETURN QUERY
    SELECT t.variant, (date_bin('24 hours', first_at, 'epoch') AT TIME ZONE 'UTC')::date,
           count(*) FILTER (WHERE kind = ''), count(*) FILTER (WHERE kind <> '')
    FROM cfdb._live_tallies(name, number, wanted) t GROUP BY t.variant, date_bin('24 hours', first_at, 'epoch');
END $$;
