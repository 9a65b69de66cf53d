-- "Lately" follows the pace of the data: the latest quarter of the ratings and events or the latest week,
-- whichever is longer, but no more than 5,000. Null while there are only ratings, all that recent.
CREATE OR REPLACE FUNCTION cfdb._lately() RETURNS timestamptz
LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    span record := cfdb._time_span();
    week timestamptz := span.latest - interval '7 days';
    quarter bigint := least((SELECT n / 4 FROM cfdb._moment_count), 5000);
BEGIN
    IF (span.first <= week) IS NOT TRUE AND NOT EXISTS (SELECT FROM cfdb.events WHERE item_id > '') THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT greatest(least(week, latest[quarter + 1]), latest[5001])
            FROM (SELECT ARRAY(SELECT at FROM cfdb._moments WHERE at <= moment
                               ORDER BY at DESC LIMIT 5001) AS latest OFFSET 0) times);
END $$;

-- The share of lately active users who liked each item.
CREATE OR REPLACE FUNCTION cfdb._trending_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
DECLARE
    since timestamptz := cfdb._lately();
    moment timestamptz := clock_timestamp();
BEGIN
    RETURN QUERY
    WITH recent AS MATERIALIZED (
        SELECT * FROM (
            SELECT user_id, item_id, rating >= r.liked_from AS liked FROM cfdb.ratings
            WHERE rated_at > since AND rated_at <= moment
            UNION ALL
            -- A guest's basket counts as one user. Events of one time can be a whole load's.
            SELECT who, item_id, weight > 0 FROM (
                SELECT who, item_id, @pair_verdict@
                FROM (SELECT *, coalesce(user_id, chr(31) || coalesce(basket_id, '')) AS who FROM cfdb._weighed_events
                      WHERE happened_at >= since AND happened_at <= moment ORDER BY happened_at DESC LIMIT 5000) latest
                GROUP BY who, item_id) pairs
            WHERE NOT EXISTS (SELECT FROM cfdb.ratings WHERE user_id = who AND item_id = pairs.item_id OFFSET 0)) votes
        WHERE user_id NOT IN (SELECT user_id FROM cfdb._set_aside)
    )
    SELECT item_id, NULL, count(*)::float8 / (SELECT count(*) FROM (SELECT DISTINCT user_id FROM recent) active)
    FROM recent WHERE liked GROUP BY item_id;
END $$;
