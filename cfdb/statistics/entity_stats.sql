-- Each @side@'s exact totals in this snapshot: the folded ones plus the changes not yet folded.
-- The last two leave out what events imply.
CREATE OR REPLACE VIEW cfdb._live_@side@_totals AS
SELECT @side@_id, sum(n)::bigint AS n, sum(total) AS total, sum(squares) AS squares,
       sum(n - implied)::bigint AS rated, sum(total - implied_total) AS rated_total
FROM (
    SELECT @side@_id, n, total, squares, implied, implied_total FROM cfdb._@side@_totals
    UNION ALL
    SELECT @side@_id, sign, sign * rating::numeric, sign * rating::numeric * rating::numeric,
           CASE WHEN liking IS NULL THEN 0 ELSE sign END, CASE WHEN liking IS NULL THEN 0 ELSE sign * rating::numeric END
    FROM cfdb._changes
    WHERE cfdb._counts_for('@side@', user_id IN (SELECT user_id FROM cfdb._set_aside))
) parts
GROUP BY @side@_id HAVING sum(n) > 0;

CREATE OR REPLACE FUNCTION cfdb._clipped_@side@_bias(id text, mean float8, damping float8, scale float8[])
RETURNS float8 LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT cfdb._bias(count(*), sum(cfdb._clipped(rating, scale)), mean, damping) FROM cfdb.ratings
            WHERE @side@_id = id AND cfdb._counts_for('@side@', user_id IN (SELECT user_id FROM cfdb._set_aside))
            HAVING count(*) > 0);
END $$;

-- One row, also for an unknown @side@, whose bias is 0. `settled` says that nothing is unfolded.
-- Given a scale, one whose ratings are too large for it has them clipped and summed afresh.
CREATE OR REPLACE FUNCTION cfdb._@side@_bias(
    id text, mean float8, damping float8, settled boolean, scale float8[]
) RETURNS TABLE (bias float8) LANGUAGE sql STABLE AS $$
    SELECT coalesce(CASE
        WHEN scale IS NOT NULL AND (SELECT norm > sqrt(n) * greatest(-scale[1], scale[2])
                                    FROM cfdb._@side@_totals WHERE @side@_id = id)
        THEN cfdb._clipped_@side@_bias(id, mean, damping, scale)
        WHEN settled THEN (SELECT cfdb._bias(n - implied, CASE implied WHEN 0 THEN n * t.mean ELSE (total - implied_total)::float8 END,
                                             _@side@_bias.mean, damping)
                           FROM cfdb._@side@_totals t WHERE @side@_id = id AND n > implied)
        ELSE (SELECT cfdb._bias(rated, rated_total::float8, mean, damping)
              FROM cfdb._live_@side@_totals WHERE @side@_id = id AND rated > 0) END, 0)
    OFFSET 0
$$;

CREATE OR REPLACE VIEW cfdb._@side@_stats AS
SELECT @side@_id, rated AS n, (rated_total / rated)::float8 AS mean,
       cfdb._bias(rated, rated_total::float8, (SELECT mean FROM cfdb._overview), (SELECT damping FROM cfdb.settings))
           AS bias
FROM cfdb._live_@side@_totals WHERE rated > 0;
