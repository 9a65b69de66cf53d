-- Each rated item's signal times its learned weights, for the strongest signals, as in training. The
-- second value is of the 20 latest. Where the ranker has times, those say most, and the rest of a long
-- history gives only its 25 largest weights each.
CREATE OR REPLACE FUNCTION cfdb._linear_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8, recent float8) LANGUAGE sql STABLE AS $$
    SELECT target, seed.id, seed.signal * weight, seed.recent * weight
    FROM (SELECT id, signal, signal * 0.8::float8 ^ step / sqrt(tied) AS recent,
                 CASE WHEN step IS NULL AND r.span IS NOT NULL AND cardinality(r.items) > 50 THEN 25 ELSE 1000 END AS size
          FROM (SELECT id, coalesce(fade, 1) * cfdb._signal(cfdb._liking(rating, implicit, neutral, slope), implicit, power) AS signal,
                       step, tied
                FROM (SELECT unnest(r.items) AS id, unnest(r.ratings) AS rating, unnest(r.fades) AS fade,
                             unnest(r.steps[:20]) AS step, unnest(r.ties[:20]) AS tied,
                             (SELECT r.implicit), (SELECT r.neutral), (SELECT r.slope),
                             (SELECT signal_power AS power FROM cfdb._model WHERE singleton)) entry
                ORDER BY step IS NULL, signal DESC, id COLLATE "C"
                LIMIT (SELECT coalesce(max(max_history), 0) FROM cfdb._model WHERE singleton)) strongest
          WHERE signal > 1e-9 OFFSET 0) seed,
         LATERAL (SELECT unnest(targets[:size]) AS target, unnest(weights[:size]) AS weight
                  FROM cfdb._item_weights WHERE item_id = seed.id) learned
    UNION ALL
    SELECT *, NULL FROM cfdb._new_items_votes(r) WHERE r.method = 'hybrid' AND r.list = 'recommend'
$$;

-- A power of ln(1 + count), or of the rating's place on the scale, so that the bottom has none.
CREATE OR REPLACE FUNCTION cfdb._signal(liking float8, implicit boolean, power float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN implicit THEN liking ELSE greatest(0.25 + 0.75 * liking, 0) END ^ power $$;
