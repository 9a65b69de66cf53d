-- "Lately" follows the pace of the data: the latest quarter of the ratings or the latest week,
-- whichever is longer, but no more than 5,000 ratings. Null while all ratings are that recent.
CREATE OR REPLACE FUNCTION cfdb._lately() RETURNS timestamptz
LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    span record := cfdb._time_span();
    week timestamptz := span.latest - interval '7 days';
    quarter bigint := least((SELECT n / 4 FROM cfdb._overview), 5000);
BEGIN
    IF (span.first <= week) IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT greatest(least(week, latest[quarter + 1]), latest[5001])
            FROM (SELECT ARRAY(SELECT rated_at FROM cfdb.ratings WHERE rated_at <= moment
                               ORDER BY rated_at DESC LIMIT 5001) AS latest OFFSET 0) times);
END $$;

-- The share of lately active users who liked each item.
CREATE OR REPLACE FUNCTION cfdb._recent_votes(v cfdb._viewpoint)
RETURNS TABLE (item_id text, via text, contribution float8) LANGUAGE sql STABLE AS $$
    WITH recent AS MATERIALIZED (
        SELECT user_id, item_id, rating FROM cfdb._counted_ratings
        WHERE rated_at > (SELECT cfdb._lately()) AND rated_at <= (SELECT clock_timestamp())
    )
    SELECT item_id, NULL, v.recent_weight * count(*)
                          / (SELECT count(*) FROM (SELECT DISTINCT user_id FROM recent) active)
    FROM recent WHERE v.recent_weight > 0 AND rating >= v.liked_from GROUP BY item_id
$$;
