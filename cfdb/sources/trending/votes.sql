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
CREATE OR REPLACE FUNCTION cfdb._trending_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    WITH recent AS MATERIALIZED (
        SELECT * FROM cfdb._counted_ratings
        WHERE rated_at > (SELECT cfdb._lately()) AND rated_at <= (SELECT clock_timestamp())
    )
    SELECT recent.item_id, NULL, count(*)::float8 / (SELECT count(*) FROM (SELECT DISTINCT user_id FROM recent) active)
    FROM recent WHERE rating >= r.liked_from GROUP BY 1;
END $$;
