-- A neighbor term of a prediction: weight * sum(s * residual) / (sum(s) + neighbor_damping).
CREATE OR REPLACE FUNCTION cfdb._correction(p cfdb._predictor, weight float8, residuals float8, similarities float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$ SELECT weight * residuals / nullif(similarities + p.neighbor_damping, 0) $$;

-- The ratings that the asker's neighbors gave the targets, or with null, any item. Less the item's bias,
-- `deviation` is the residual.
CREATE OR REPLACE FUNCTION cfdb._neighbors_ratings(r cfdb._request, p cfdb._predictor, targets text[])
RETURNS TABLE (item_id text, via text, similarity float8, deviation float8) LANGUAGE sql STABLE AS $$
    SELECT theirs.item_id, neighbor.id, similarity, cfdb._clipped(theirs.rating, scale) - usual
    FROM (SELECT id, similarity, p.mean + bias AS usual, p.scale
          FROM unnest(r.neighbors, r.similarities) entry (id, similarity),
               cfdb._user_bias(id, p.mean, p.damping, p.settled, p.scale) OFFSET 0) neighbor
    CROSS JOIN LATERAL (
        SELECT item_id, rating FROM cfdb.ratings
        WHERE cardinality(targets) <= 50 AND user_id = neighbor.id AND item_id = ANY (targets)
        UNION ALL
        SELECT item_id, rating FROM cfdb.ratings
        WHERE (cardinality(targets) > 50) IS NOT FALSE AND user_id = neighbor.id
          AND (targets IS NULL OR item_id IN (SELECT unnest(targets)))
        OFFSET 0) theirs
$$;

-- Adds the user term of each of those items.
CREATE OR REPLACE FUNCTION cfdb._with_user_terms(r cfdb._request, p cfdb._predictor, targets text[])
RETURNS cfdb._predictor LANGUAGE plpgsql STABLE @for_votes@ AS $$
BEGIN
    IF p.user_weight > 0 THEN
        SELECT array_agg(item_id), array_agg(cfdb._correction(p, p.user_weight, deviations - bias * total, total))
        INTO p.voted, p.user_terms
        FROM (SELECT item_id, sum(similarity * deviation) AS deviations, sum(similarity) AS total
              FROM cfdb._neighbors_ratings(r, p, targets) GROUP BY item_id) voted,
             cfdb._item_bias(voted.item_id, p.mean, p.damping, p.settled, p.scale);
    END IF;
    RETURN p;
END $$;

-- Each target's neighbors that the asker rated, and how far that rating is above its base prediction.
-- That is made once for each rated item, however many targets it serves. It needs hash joins.
CREATE OR REPLACE FUNCTION cfdb._rated_neighbors(r cfdb._request, p cfdb._predictor, targets text[])
RETURNS TABLE (item_id text, via text, weight float8, residual float8) LANGUAGE sql STABLE AS $$
    WITH rated AS MATERIALIZED (
        SELECT id, coalesce(fade, 1) AS fade, rating - base AS residual
        FROM (SELECT unnest(r.items) AS id, unnest(r.ratings) AS rating, unnest(r.fades) AS fade) entry,
             cfdb._base_prediction(p, id)
        -- With many targets most rated items are needed, and finding out which would cost more than the rest.
        WHERE (SELECT cardinality(targets) * r.k > 8 * cardinality(r.items))
           OR id IN (SELECT neighbor_id FROM unnest(targets) target, cfdb._item_list(target, r.k))
    )
    SELECT target COLLATE "C", id, similarity * fade, residual
    FROM (SELECT * FROM unnest(targets) target, cfdb._item_list(target, r.k) OFFSET 0) pairs JOIN rated ON id = neighbor_id
$$;
