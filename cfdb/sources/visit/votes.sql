-- The closest neighbors of what the asker is looking at: items of the last half hour that are not hidden
-- for good, and the items of `recommend_for`. A log of purchases alone cannot teach how much those matter.
CREATE OR REPLACE FUNCTION cfdb._visit_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, viewed float8, given float8) LANGUAGE sql STABLE AS $$
    SELECT neighbor_id, id, CASE WHEN is_viewed THEN weight / rank END, CASE WHEN NOT is_viewed THEN weight / rank END
    FROM (SELECT id, id <> ALL (r.seen) AS is_viewed, liking * share * 0.8::float8 ^ step AS weight FROM cfdb._latest(r, 10)
          WHERE liking > 0 AND CASE WHEN id = ANY (r.seen) THEN r.user_id IS NULL ELSE r.now - at < 1800 END OFFSET 0) seed,
         LATERAL (SELECT unnest(neighbors[:least(r.k, 20)]) AS neighbor_id, generate_series(1, least(r.k, 20, cardinality(neighbors))) AS rank
                  FROM cfdb._item_lists WHERE item_id = id) list
$$;
