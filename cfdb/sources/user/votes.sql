-- Each neighbor's liking of an item, by that neighbor's share of the similarity.
CREATE OR REPLACE FUNCTION cfdb._user_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE sql STABLE AS $$
    SELECT theirs.item_id, neighbor.id, theirs.value
    FROM (SELECT id, similarity / sum(similarity) OVER () AS share, r.implicit, r.neutral, r.slope
          FROM unnest(r.neighbors, r.similarities) entry (id, similarity) OFFSET 0) neighbor,
         LATERAL (SELECT item_id, share * cfdb._liking(rating, implicit, neutral, slope) AS value
                  FROM cfdb.ratings WHERE user_id = neighbor.id
                  UNION ALL
                  -- These outlast a forgotten user's events until the next fold.
                  SELECT item_id, share * liking FROM cfdb._implied_ratings
                  WHERE user_id = neighbor.id AND neighbor.id NOT IN (SELECT id FROM cfdb._deleted_users)
                  OFFSET 0) theirs
$$;
