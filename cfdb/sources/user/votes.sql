-- Each neighbor's liking of an item, by that neighbor's share of the similarity.
CREATE OR REPLACE FUNCTION cfdb._user_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE sql STABLE AS $$
    SELECT theirs.item_id, neighbor.id, share * cfdb._liking(theirs.rating, implicit, neutral, slope)
    FROM (SELECT id, similarity / sum(similarity) OVER () AS share, r.implicit, r.neutral, r.slope
          FROM unnest(r.neighbors, r.similarities) entry (id, similarity) OFFSET 0) neighbor,
         LATERAL (SELECT item_id, rating FROM cfdb.ratings WHERE user_id = neighbor.id OFFSET 0) theirs
$$;
