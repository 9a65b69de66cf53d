-- The share of each cart item's baskets that hold the other item. For an item that no build has met in
-- a basket, 30 of its baskets are read now; their lines are found by their time.
CREATE OR REPLACE FUNCTION cfdb._baskets_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, close float8, plain float8) LANGUAGE sql STABLE AS $$
    SELECT target, id, share * close, share * plain
    FROM cfdb._latest(r, 30) seed, LATERAL (
        SELECT unnest(targets), unnest(weights), NULL::real FROM cfdb._item_close_companions WHERE item_id = id
        UNION ALL
        SELECT unnest(targets), NULL, unnest(weights) FROM cfdb._item_companions WHERE item_id = id
        UNION ALL
        SELECT * FROM cfdb._live_companions(id) WHERE NOT EXISTS (SELECT FROM cfdb._item_close_companions WHERE item_id = id)
    ) vote (target, close, plain)
$$;

CREATE OR REPLACE FUNCTION cfdb._live_companions(id text) RETURNS TABLE (target text, close real, plain real)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    WITH own AS MATERIALIZED (
        SELECT DISTINCT ON (basket_id, user_id) * FROM (
            SELECT * FROM (SELECT * FROM cfdb.events WHERE item_id = id LIMIT 1000) some_events
            WHERE kind = 'purchase' AND value > 0 AND basket_id IS NOT NULL
              AND (user_id IN (SELECT user_id FROM cfdb._set_aside)) IS NOT TRUE LIMIT 30) lines
    )
    SELECT other.item_id, (sum(4.0 / (size + 2)) / (SELECT count(*) + 2 FROM own))::real, (count(*) / (SELECT count(*) + 2.0 FROM own))::real
    FROM own, LATERAL (
        SELECT item_id, count(*) OVER () AS size FROM (
            (SELECT * FROM cfdb.events WHERE user_id = own.user_id
               AND happened_at BETWEEN own.happened_at - interval '1 day' AND own.happened_at + interval '1 day' LIMIT 500)
            UNION ALL
            (SELECT * FROM cfdb.events WHERE own.user_id IS NULL AND happened_at >= own.happened_at ORDER BY happened_at LIMIT 200)
            UNION ALL
            (SELECT * FROM cfdb.events WHERE own.user_id IS NULL AND happened_at < own.happened_at ORDER BY happened_at DESC LIMIT 100)) near
        WHERE basket_id = own.basket_id AND kind = 'purchase' AND value > 0 GROUP BY item_id) other
    WHERE other.item_id <> id GROUP BY other.item_id;
END $$;
