CREATE OR REPLACE FUNCTION cfdb._blend_rating(INOUT r cfdb._request, OUT p cfdb._predictor)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF r.implicit THEN
        PERFORM cfdb._refuse('counts are not ratings, so there is none to predict under implicit '
                             'feedback; use recommend with rank_by relevance');
    ELSIF r.method NOT IN (@predicting_methods@) THEN
        PERFORM cfdb._refuse(format('the %s method only ranks by relevance; predict with another', r.method));
    END IF;
    SELECT mean, ARRAY[r.low, r.high] INTO p.mean, p.scale FROM cfdb._mean_of_the_rest WHERE mean IS NOT NULL;
    IF FOUND THEN
        r.ratings := ARRAY(SELECT cfdb._clipped(rating, p.scale) FROM unnest(r.ratings) rating);
    ELSE
        p.mean := r.mean;
    END IF;
    SELECT damping, neighbor_damping, NOT EXISTS (SELECT FROM cfdb._changes WHERE user_id > ''),
           coalesce((SELECT cfdb._bias(count(*), sum(rating), p.mean, damping)
                     FROM unnest(r.ratings) rating HAVING count(*) > 0), 0)
    INTO p.damping, p.neighbor_damping, p.settled, p.user_bias FROM cfdb.settings;
    IF r.method IN ('factors', 'hybrid') AND NOT EXISTS (SELECT FROM cfdb._model WHERE singleton AND ranks_only) THEN
        p.vector := cfdb._user_vector(r);
    END IF;

    IF r.method = 'user' THEN
        p.user_weight := 1;
    ELSIF r.method = 'item' THEN
        p.item_weight := 1;
    ELSIF r.method = 'factors' THEN
        p.factor_weight := 1;
    ELSIF r.method = 'hybrid' AND p.vector IS NOT NULL THEN
        SELECT factor_rating, item_rating INTO p.factor_weight, p.item_weight FROM cfdb._model WHERE singleton;
    ELSIF r.method = 'hybrid' THEN
        p.user_weight := 0.45;
        p.item_weight := 0.95;
    END IF;
    IF p.user_weight > 0 THEN
        r := cfdb._with_neighbors(r);
    END IF;
END $$;

-- The prediction without neighbors, with the item's bias and what the factors add to the baseline.
CREATE OR REPLACE FUNCTION cfdb._base_prediction(p cfdb._predictor, id text)
RETURNS TABLE (item_bias float8, learned float8, base float8) LANGUAGE sql STABLE AS $$
    SELECT bias, learned, p.mean + p.user_bias + bias + coalesce(learned, 0)
    FROM (SELECT bias, CASE WHEN p.vector IS NOT NULL THEN p.factor_weight * (
                           (SELECT intercept + dot FROM cfdb._factors_of(id) f, cfdb._dot(p.vector, f.vector))
                           - p.mean - p.user_bias - bias) END AS learned
          FROM cfdb._item_bias(id, p.mean, p.damping, p.settled, p.scale) OFFSET 0) parts
$$;

-- Every part of the predicted ratings of distinct `targets`, before clipping.
CREATE OR REPLACE FUNCTION cfdb._rating_parts(r cfdb._request, p cfdb._predictor, targets text[])
RETURNS TABLE (item_id text, kind text, via text, contribution float8) LANGUAGE sql STABLE AS $$
    SELECT id COLLATE "C", part.kind, NULL COLLATE "C", part.contribution
    FROM unnest(targets) id, cfdb._base_prediction(p, id),
         LATERAL (VALUES ('mean', p.mean), ('user_bias', p.user_bias), ('item_bias', item_bias),
                         ('factors', learned)) part (kind, contribution)
    WHERE part.contribution IS NOT NULL
    UNION ALL SELECT item_id, 'user', via, contribution FROM cfdb._user_corrections(r, p, targets)
    UNION ALL SELECT item_id, 'item', via, contribution FROM cfdb._item_corrections(r, p, targets)
$$;
