-- sum(s * (r - baseline)) / (sum(s) + neighbor_damping), over the neighbors who rated the item.
CREATE OR REPLACE FUNCTION cfdb._user_corrections(r cfdb._request, p cfdb._predictor, targets text[])
RETURNS TABLE (item_id text, via text, contribution float8) LANGUAGE sql STABLE AS $$
    SELECT voted.item_id, vote.id,
           p.user_weight * vote.similarity * (vote.residual - item.bias) / (voted.total + p.neighbor_damping)
    FROM (
        SELECT theirs.item_id, sum(similarity) AS total, array_agg(id) AS ids,
               array_agg(similarity) AS similarities,
               array_agg(cfdb._clipped(theirs.rating, p.scale) - p.mean - rater.bias) AS residuals
        FROM unnest(r.neighbors, r.similarities) neighbor (id, similarity)
        CROSS JOIN LATERAL cfdb._user_bias(neighbor.id, p.mean, p.damping, p.settled, p.scale) rater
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
    CROSS JOIN LATERAL (SELECT bias, voted.ids, voted.similarities, voted.residuals
                        FROM cfdb._item_bias(voted.item_id, p.mean, p.damping, p.settled, p.scale) OFFSET 0) item
    CROSS JOIN LATERAL unnest(item.ids, item.similarities, item.residuals) vote (id, similarity, residual)
$$;

-- sum(s * (r - base)) / (sum(s) + neighbor_damping), over the item's neighbors that the
-- asker rated. Grouping by the rated item makes each base prediction once, however many targets it serves.
CREATE OR REPLACE FUNCTION cfdb._item_corrections(r cfdb._request, p cfdb._predictor, targets text[])
RETURNS TABLE (item_id text, via text, contribution float8) LANGUAGE sql STABLE AS $$
    SELECT vote.target, rated.id, p.item_weight * vote.share * rated.residual
    FROM (
        SELECT id, served, shares, r.ratings[array_position(r.items, id)] - base AS residual
        FROM (
            SELECT id, array_agg(target) AS served, array_agg(share) AS shares
            FROM unnest(targets) target, LATERAL (
                SELECT id, weight / nullif(sum(weight) OVER () + p.neighbor_damping, 0) AS share
                FROM (SELECT neighbor_id AS id, similarity * CASE WHEN r.fades IS NULL THEN 1
                             ELSE r.fades[array_position(r.items, neighbor_id)] END AS weight
                      FROM cfdb._item_list(target, r.k)
                      WHERE (neighbor_id IN (SELECT unnest(r.items))) IS TRUE) known) list
            WHERE p.item_weight > 0
            GROUP BY id
        ) grouped, cfdb._base_prediction(p, id)
        OFFSET 0
    ) rated, LATERAL (SELECT unnest(rated.served) AS target, unnest(rated.shares) AS share) vote
$$;
