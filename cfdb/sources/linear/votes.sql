-- Each rated item's signal times its learned weights, for the strongest signals, as in training.
CREATE OR REPLACE FUNCTION cfdb._linear_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE sql STABLE AS $$
    SELECT target, seed.id, seed.signal * weight
    FROM (SELECT id, coalesce(fade, 1) * cfdb._signal(cfdb._liking(rating, r.implicit, r.neutral, r.slope), r.implicit,
                                                      (SELECT signal_power FROM cfdb._model WHERE singleton)) AS signal
          FROM unnest(r.items, r.ratings, r.fades) entry (id, rating, fade)
          ORDER BY signal DESC, id COLLATE "C" LIMIT (SELECT max_history FROM cfdb._model WHERE singleton)) seed,
         LATERAL (SELECT unnest(targets) AS target, unnest(weights) AS weight
                  FROM cfdb._item_weights WHERE item_id = seed.id) learned
    WHERE seed.signal > 1e-9
$$;

-- A power of the rating's place on the scale, so the bottom has none.
CREATE OR REPLACE FUNCTION cfdb._signal(liking float8, implicit boolean, power float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN implicit THEN liking ELSE greatest(0.25 + 0.75 * liking, 0) ^ power END $$;
