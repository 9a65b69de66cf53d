-- Whether a time can say how old something is. Programs write 0 for a time that they lack.
CREATE OR REPLACE FUNCTION cfdb._is_real_time(moment timestamptz) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT moment NOT BETWEEN '1969-12-31 00:00+00' AND '1970-01-02 00:00+00' AND moment > '1900-01-02 00:00+00'
$$;

-- When the ratings begin and end. The end is never later than the clock, and the beginning leaves
-- out the first few ratings if they come longer before the others than those last.
CREATE OR REPLACE FUNCTION cfdb._time_span(OUT first timestamptz, OUT latest timestamptz)
LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    few bigint := (SELECT least(greatest(n / 20, (n >= 8)::integer), 1000) FROM cfdb._overview);
    start timestamptz := (SELECT rated_at FROM cfdb.ratings ORDER BY rated_at LIMIT 1 OFFSET few);
BEGIN
    latest := (SELECT max(rated_at) FROM cfdb.ratings WHERE rated_at <= moment);
    first := (SELECT min(rated_at) FROM cfdb.ratings
              WHERE rated_at >= start - greatest(latest - start, interval '1 year'));
END $$;

-- The time of a user's or item's first rating, for its `created_at`.
CREATE OR REPLACE FUNCTION cfdb._first_rating_of_@side@(id text) RETURNS TABLE (first_rated timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN count(*) > 0 THEN least(
        coalesce(min(rated_at) FILTER (WHERE cfdb._is_real_time(rated_at)), min(rated_at)), statement_timestamp()) END
    FROM cfdb.ratings WHERE @side@_id = id
$$;
