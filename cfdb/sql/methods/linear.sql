-- Relevance: each rated item's signal times its learned weights.
CREATE OR REPLACE FUNCTION cfdb._linear_votes(v cfdb._viewpoint)
RETURNS TABLE (item_id text, via text, contribution float8) LANGUAGE sql STABLE AS $$
    SELECT target, seed.id, seed.pull * weight
    FROM unnest(v.linear_seeds, v.linear_pulls) seed (id, pull),
         LATERAL (SELECT unnest(targets) AS target, unnest(weights) AS weight
                  FROM cfdb._item_weights WHERE item_id = seed.id) learned
$$;

-- The ratings of strongest signal, as in training. The bottom of the scale has none.
CREATE OR REPLACE FUNCTION cfdb._seed_linear(v cfdb._viewpoint, model cfdb._model)
RETURNS TABLE (ids text[], pulls float8[]) LANGUAGE sql STABLE AS $$
    SELECT array_agg(id), array_agg(pull)
    FROM (SELECT id, coalesce(fade, 1) * CASE
                     WHEN v.implicit THEN ln(1 + rating)
                     ELSE greatest(0.25 + 0.75 * cfdb._liking(rating, false, v.neutral, v.slope), 0) ^ model.signal_power
                 END AS pull
          FROM unnest(v.items, v.ratings, v.fades) entry (id, rating, fade)
          ORDER BY pull DESC, id COLLATE "C" LIMIT model.max_history) strongest
    WHERE pull > 1e-9
$$;
