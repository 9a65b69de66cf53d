-- The asker's own items that are not hidden: how much they did with each, and how lately.
CREATE OR REPLACE FUNCTION cfdb._repeats_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, own float8, weight float8, visits float8, last float8, recent float8, lately float8)
LANGUAGE sql STABLE AS $$
    SELECT id, id, 1::float8, coalesce(weight, CASE WHEN r.implicit THEN rating ELSE cfdb._liking(rating, false, r.neutral, r.slope) END),
           coalesce(visits, 0), (step = 0)::integer::float8, 0.7::float8 ^ step,
           1 / (1 + greatest(r.now - at, 0) / (0.01 * r.span))
    FROM (SELECT unnest(r.items) AS id, unnest(r.ratings) AS rating, unnest(r.event_weights) AS weight,
                 unnest(r.visits) AS visits, unnest(r.steps) AS step, unnest(r.times) AS at) entry
    WHERE id NOT IN (SELECT unnest(r.hidden))
    UNION ALL
    -- A regular's staples may lie further back than the history reaches.
    SELECT item_id, item_id, (item_id NOT IN (SELECT unnest(r.items)))::integer, sum(weight + purchase_weight), 0, NULL, NULL, NULL
    FROM (SELECT * FROM cfdb._weighed_events WHERE r.with_repeats AND r.cut_short AND user_id = r.user_id
          ORDER BY happened_at DESC, seq DESC LIMIT 2700 OFFSET 300) older
    GROUP BY item_id
$$;

CREATE OR REPLACE FUNCTION cfdb._repeats_proposals(r cfdb._request) RETURNS TABLE (item_id text)
LANGUAGE sql STABLE AS $$
    SELECT item_id FROM cfdb._repeats_votes(r) GROUP BY item_id HAVING sum(weight) > 0
    ORDER BY sum(visits + 0.02 * weight) DESC, item_id COLLATE "C" LIMIT 40
$$;
