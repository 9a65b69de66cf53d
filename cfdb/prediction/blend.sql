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
    ELSIF r.high IS NULL AND EXISTS (SELECT FROM cfdb.events WHERE item_id > '') THEN
        p.mean := (r.bottom + r.top) / 2;  -- Beside events, the reviews to come are taken for stars.
    ELSE
        p.mean := r.mean;
    END IF;
    SELECT damping, neighbor_damping, NOT EXISTS (SELECT FROM cfdb._changes WHERE user_id > ''),
           coalesce((SELECT cfdb._bias(count(*), sum(rating), p.mean, damping)
                     FROM unnest(r.ratings) rating HAVING count(*) > 0), 0)
    INTO p.damping, p.neighbor_damping, p.settled, p.user_bias FROM cfdb.settings;
    IF r.method IN ('factors', 'hybrid') AND NOT EXISTS (SELECT FROM cfdb._model WHERE singleton AND ranks_only) THEN
        p := cfdb._with_factors(p, cfdb._user_vector(r), CASE r.method WHEN 'factors' THEN 1 END);
    END IF;

    IF r.method = 'user' THEN
        p.user_weight := 1;
    ELSIF r.method = 'item' THEN
        p.item_weight := 1;
    ELSIF r.method = 'hybrid' AND p.vector IS NOT NULL THEN
        SELECT item_rating INTO p.item_weight FROM cfdb._model WHERE singleton;
    ELSIF r.method = 'hybrid' THEN
        p.user_weight := 0.45;
        p.item_weight := 0.95;
    END IF;
    IF p.user_weight > 0 THEN
        r := cfdb._with_neighbors(r);
    END IF;
END $$;

-- The prediction without neighbors: the baseline, moved toward the factors. Where they know the item
-- and have all the weight, the baseline is not looked up, and is null.
CREATE OR REPLACE FUNCTION cfdb._base_prediction(p cfdb._predictor, id text)
RETURNS TABLE (base float8, baseline float8, is_trained boolean) LANGUAGE sql STABLE AS $$
    SELECT coalesce(baseline + p.factor_weight * (coalesce(learned, p.new_item_rating) - baseline), baseline, learned),
           baseline, learned IS NOT NULL
    FROM (SELECT learned, CASE WHEN learned IS NULL OR p.factor_weight < 1 THEN (
                     SELECT p.mean + p.user_bias + bias FROM cfdb._item_bias(id, p.mean, p.damping, p.settled, p.scale)) END AS baseline
          FROM (SELECT CASE WHEN p.factor_weight IS NOT NULL THEN (SELECT rating FROM cfdb._factor_rating(p, id)) END AS learned
                OFFSET 0) factors
          OFFSET 0) parts
$$;

-- The predicted ratings of distinct `targets`, before clipping, and whether more than the baseline went into them.
-- The predictor must hold their user terms.
CREATE OR REPLACE FUNCTION cfdb._predictions(r cfdb._request, p cfdb._predictor, targets text[])
RETURNS TABLE (item_id text, rating float8, personal boolean) LANGUAGE plpgsql STABLE @for_votes@ SET enable_hashjoin = on AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT item_id, cfdb._rounded(sum(part)), count(*) > 1 OR p.vector IS NOT NULL
    FROM (SELECT id COLLATE "C" AS item_id, base AS part FROM unnest(targets) id, cfdb._base_prediction(p, id)
          UNION ALL SELECT * FROM (SELECT unnest(p.voted) AS id, unnest(p.user_terms)) voted WHERE (id IN (SELECT unnest(targets))) IS TRUE
          UNION ALL SELECT item_id, cfdb._correction(p, p.item_weight, sum(weight * residual), sum(weight))
                    FROM cfdb._rated_neighbors(r, p, targets) WHERE p.item_weight > 0 GROUP BY item_id) parts
    GROUP BY item_id;
END $$;

-- The parts that add up to one of those.
CREATE OR REPLACE FUNCTION cfdb._rating_parts(r cfdb._request, p cfdb._predictor, target text)
RETURNS TABLE (kind text, via text, contribution float8) LANGUAGE plpgsql STABLE @by_index@ SET enable_hashjoin = on AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT part.kind, NULL COLLATE "C", part.contribution
    FROM cfdb._base_prediction(p, target), cfdb._item_bias(target, p.mean, p.damping, p.settled, p.scale),
         LATERAL (VALUES ('mean', p.mean), ('user_bias', p.user_bias), ('item_bias', bias),
                         ('factors', base - (p.mean + p.user_bias + bias))) part (kind, contribution)
    WHERE part.kind <> 'factors' OR p.vector IS NOT NULL
    UNION ALL SELECT 'user', via, cfdb._correction(p, p.user_weight, similarity * (deviation - bias), sum(similarity) OVER ())
              FROM cfdb._neighbors_ratings(r, p, ARRAY[target]), cfdb._item_bias(target, p.mean, p.damping, p.settled, p.scale)
    UNION ALL SELECT 'item', via, cfdb._correction(p, p.item_weight, weight * residual, sum(weight) OVER ())
              FROM cfdb._rated_neighbors(r, p, ARRAY[target]) WHERE p.item_weight > 0;
END $$;
