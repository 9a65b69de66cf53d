-- The users who are likeliest to want an item: those who like the 30 most similar, and have been active
-- lately. It reads 10,000 users of each, and leaves out whoever would not be offered it.
CREATE OR REPLACE FUNCTION cfdb.audience(item_id text, n integer DEFAULT 10)
RETURNS TABLE (user_id text, score float8) LANGUAGE plpgsql STABLE @definer@ @by_index@ SET work_mem = '64MB' AS $$
#variable_conflict use_column
DECLARE
    o cfdb._options := cfdb._checked_options();
    r cfdb._request := cfdb._request_of(NULL, o);
    target text := cfdb._item(audience.item_id);
BEGIN
    PERFORM cfdb._check_range(audience.n, 0, @max_list@, 'n');
    o.unfiltered := true;  -- Whoever liked what is no longer sold may want its successor.
    RETURN QUERY
    WITH voted AS MATERIALIZED (
        SELECT user_id, sum(similarity * coalesce(liking, cfdb._liking(rating, r.implicit, r.neutral, r.slope))) AS votes,
               max(rated_at) AS rated_at
        FROM cfdb._similar(target, 30, o),
             LATERAL (SELECT user_id, rating, NULL::float8 AS liking, rated_at FROM cfdb.ratings WHERE item_id = neighbor_id
                      UNION ALL SELECT user_id, rating, liking, NULL FROM cfdb._implied_ratings WHERE item_id = neighbor_id
                      LIMIT 10000) fan
        GROUP BY user_id
    ), likeliest AS (
        SELECT user_id, cfdb._rounded(votes / (1 + coalesce(greatest(r.now - date_part('epoch', greatest(rated_at, (
                   SELECT happened_at FROM cfdb.events WHERE user_id = best.user_id ORDER BY happened_at DESC LIMIT 1))), 0) / (0.1 * r.span), 0))) AS score
        FROM (SELECT * FROM voted
              WHERE votes > 0 AND user_id NOT IN (
                  SELECT user_id FROM cfdb._set_aside UNION ALL SELECT id FROM cfdb._deleted_users
                  UNION ALL SELECT user_id FROM cfdb.dismissals WHERE item_id = target
                  UNION ALL SELECT user_id FROM cfdb.ratings WHERE item_id = target AND (rating > 0 OR NOT r.implicit)
                  UNION ALL SELECT user_id FROM cfdb._event_pairs WHERE item_id = target AND hides AND user_id IS NOT NULL)
              ORDER BY votes DESC, user_id LIMIT greatest(audience.n, 20000)) best
    )
    SELECT * FROM likeliest ORDER BY score DESC, user_id LIMIT audience.n;
END $$;
