-- The items in five or more of a user's last 20 lists of the past week, which they have not touched
-- since the first of those. Each showing from the fifth on is a step.
CREATE OR REPLACE FUNCTION cfdb._faded(asker text) RETURNS TABLE (id text, steps bigint)
LANGUAGE sql STABLE AS $$
    WITH lists AS MATERIALIZED (
        SELECT item_ids, shown_at FROM cfdb.impressions
        WHERE user_id = asker AND shown_at > now() - interval '168 hours' ORDER BY shown_at DESC LIMIT 20
    ), span AS MATERIALIZED (
        SELECT count(*) AS lists, min(shown_at) AS since FROM lists
    )
    SELECT id, steps
    FROM (SELECT id, count(*) - 4 AS steps FROM (SELECT unnest(item_ids) AS id FROM lists) shown
          WHERE (SELECT lists FROM span) >= 5 GROUP BY id HAVING count(*) >= 5 OFFSET 0) often
    WHERE id <> ALL (ARRAY(SELECT item_id FROM cfdb.events
                           WHERE user_id = asker AND happened_at >= (SELECT since FROM span)
                           ORDER BY happened_at DESC LIMIT 300))
      AND NOT EXISTS (SELECT FROM cfdb.ratings
                      WHERE user_id = asker AND item_id = id AND rated_at >= (SELECT since FROM span) OFFSET 0)
$$;
