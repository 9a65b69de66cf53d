-- Every rating and event, by time.
CREATE OR REPLACE VIEW cfdb._moments AS
SELECT user_id, item_id, rated_at AS at, 0::bigint AS seq FROM cfdb.ratings
UNION ALL SELECT user_id, item_id, happened_at, seq FROM cfdb.events;

-- About how many there are.
CREATE OR REPLACE VIEW cfdb._moment_count AS
SELECT n + (SELECT coalesce(sum(n), 0)::bigint FROM cfdb._kind_totals WHERE kind > '') AS n FROM cfdb._overviews WHERE NOT exact;

-- Whether a time can say how old something is. Programs write 0 for a time that they lack.
CREATE OR REPLACE FUNCTION cfdb._is_real_time(moment timestamptz) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT moment NOT BETWEEN '1969-12-31 00:00+00' AND '1970-01-02 00:00+00' AND moment > '1900-01-02 00:00+00'
$$;

-- When the ratings and events begin and end. The end is never later than the clock, and the beginning leaves
-- out the first few if they come longer before the others than those last.
CREATE OR REPLACE FUNCTION cfdb._time_span(OUT first timestamptz, OUT latest timestamptz)
LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    few bigint := (SELECT least(greatest(n / 20, (n >= 8)::integer), 1000) FROM cfdb._moment_count);
    start timestamptz := (SELECT at FROM cfdb._moments ORDER BY at LIMIT 1 OFFSET few);
BEGIN
    latest := (SELECT at FROM cfdb._moments WHERE at <= moment ORDER BY at DESC LIMIT 1);
    first := (SELECT at FROM cfdb._moments
              WHERE at >= start - greatest(latest - start, interval '1 year') ORDER BY at LIMIT 1);
END $$;

-- The time of a user's or item's first rating or event, for its `created_at`.
CREATE OR REPLACE FUNCTION cfdb._first_rating_of_@side@(id text) RETURNS TABLE (first_rated timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN count(*) > 0 THEN least(
        coalesce(min(at) FILTER (WHERE cfdb._is_real_time(at)), min(at)), statement_timestamp()) END
    FROM cfdb._moments WHERE @side@_id = id
$$;
