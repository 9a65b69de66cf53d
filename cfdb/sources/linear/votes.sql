-- Each rated item's signal times its learned weights, for the strongest signals, as in training. The
-- second value is of the 20 latest. Where the ranker has times, older items give fewer weights.
CREATE OR REPLACE FUNCTION cfdb._linear_links(r cfdb._request)
RETURNS TABLE (via text, targets text[], weights real[], value float8, recent float8) LANGUAGE sql STABLE AS $$
    SELECT id, targets[:size], weights[:size], signal, recent
    FROM (SELECT id, signal, CASE WHEN is_latest THEN signal * 0.8::float8 ^ step / sqrt(tied) END AS recent,
                 cfdb._taper(r, step + tied / 2, 128, 8, 12) AS size
          FROM (SELECT id, coalesce(fade, 1) * cfdb._signal(cfdb._liking(rating, implicit, neutral, slope), implicit, power) AS signal,
                       step, tied, is_latest
                FROM (SELECT unnest(r.items) AS id, unnest(r.ratings) AS rating, unnest(r.fades) AS fade,
                             unnest(r.steps) AS step, unnest(r.ties) AS tied, unnest(r.steps[:20]) IS NOT NULL AS is_latest,
                             (SELECT r.implicit), (SELECT r.neutral), (SELECT r.slope),
                             (SELECT signal_power AS power FROM cfdb._model WHERE singleton)) entry
                ORDER BY is_latest DESC, signal DESC, id COLLATE "C"
                LIMIT (SELECT coalesce(max(max_history), 0) FROM cfdb._model WHERE singleton)) strongest
          WHERE signal > 1e-9 OFFSET 0) seed,
         LATERAL (SELECT targets, weights FROM cfdb._item_weights WHERE item_id = seed.id OFFSET 0) learned
    UNION ALL
    SELECT via, ARRAY[item_id], '{1}', value, NULL FROM cfdb._new_items_votes(r) WHERE r.method = 'hybrid' AND r.list = 'recommend'
$$;

-- A power of ln(1 + count), or of the rating's place on the scale, so that the bottom has none.
CREATE OR REPLACE FUNCTION cfdb._signal(liking float8, implicit boolean, power float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN implicit THEN liking ELSE greatest(0.25 + 0.75 * liking, 0) END ^ power $$;
