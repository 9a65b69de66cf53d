-- Relevance: each neighbor's liking of an item, by that neighbor's share of the similarity.
CREATE OR REPLACE FUNCTION cfdb._user_votes(v cfdb._viewpoint)
RETURNS TABLE (item_id text, via text, contribution float8) LANGUAGE sql STABLE AS $$
    SELECT theirs.item_id, neighbor.id,
           neighbor.pull * CASE WHEN neighbor.implicit THEN ln(1 + theirs.rating)
                                ELSE greatest(low, least(theirs.rating, high)) - neighbor.neutral END
    -- `_liking`, with its slope applied once for each neighbor instead of for each rating.
    FROM (SELECT id, v.implicit, v.neutral, v.low, v.high,
                 v.user_weight * CASE WHEN v.implicit THEN 1 ELSE v.slope END
                 * similarity / sum(similarity) OVER () AS pull
          FROM unnest(v.neighbors, v.similarities) entry (id, similarity) OFFSET 0) neighbor,
         LATERAL (SELECT item_id, rating FROM cfdb.ratings WHERE user_id = neighbor.id OFFSET 0) theirs
$$;

-- Rating: sum(s * (r - baseline)) / (sum(s) + neighbor_damping), over the neighbors who rated the item.
CREATE OR REPLACE FUNCTION cfdb._user_corrections(v cfdb._viewpoint, targets text[])
RETURNS TABLE (item_id text, via text, contribution float8) LANGUAGE sql STABLE AS $$
    SELECT voted.item_id, vote.id,
           v.user_weight * vote.similarity * (vote.surplus - item.bias) / (voted.total + v.neighbor_damping)
    FROM (
        SELECT theirs.item_id, sum(similarity) AS total, array_agg(id) AS ids,
               array_agg(similarity) AS similarities,
               array_agg(theirs.rating - v.mean - rater.bias) AS surpluses
        FROM unnest(v.neighbors, v.similarities) neighbor (id, similarity)
        CROSS JOIN LATERAL cfdb._user_bias(neighbor.id, v.mean, v.damping, v.settled) rater
        CROSS JOIN LATERAL (
            SELECT item_id, rating FROM cfdb.ratings
            WHERE cardinality(targets) <= 50 AND user_id = neighbor.id AND item_id = ANY (targets)
            UNION ALL
            SELECT item_id, rating FROM cfdb.ratings
            WHERE cardinality(targets) > 50 AND user_id = neighbor.id
              AND (item_id IN (SELECT unnest(targets))) IS TRUE
            OFFSET 0) theirs
        GROUP BY theirs.item_id
    ) voted
    CROSS JOIN LATERAL (SELECT bias, voted.ids, voted.similarities, voted.surpluses
                        FROM cfdb._item_bias(voted.item_id, v.mean, v.damping, v.settled) OFFSET 0) item
    CROSS JOIN LATERAL unnest(item.ids, item.similarities, item.surpluses) vote (id, similarity, surplus)
$$;
