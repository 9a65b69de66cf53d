-- The neighbors of the 20 latest dislikes. People go on liking the look-alikes of what they once
-- disliked, so a dislike says much only if it is recent or the history is short.
CREATE OR REPLACE FUNCTION cfdb._dislikes_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE sql STABLE AS $$
    SELECT neighbor_id, id, weight * similarity
    FROM (SELECT id, cfdb._liking(rating, false, r.neutral, r.slope) * coalesce(fade, 1)
                     * (cardinality(r.items)::float8 ^ -2 + coalesce(0.5::float8 ^ step / tied ^ 2, 0)) AS weight
          FROM (SELECT unnest(r.items) AS id, unnest(r.ratings) AS rating, unnest(r.fades) AS fade,
                       unnest(r.steps) AS step, unnest(r.ties) AS tied) entry
          WHERE rating < (SELECT r.neutral) LIMIT 20) seed,
         cfdb._item_list(id, least(r.k, 50))
    WHERE weight < -0.0005  -- Any fainter would hardly move a score.
$$;
