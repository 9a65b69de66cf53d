-- Each rated item passes its liking on to its neighbors.
CREATE OR REPLACE FUNCTION cfdb._item_votes(r cfdb._request, among text[] DEFAULT NULL)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE sql STABLE AS $$
    SELECT neighbor_id, seed.id, seed.liking * similarity
    FROM cfdb._strongest(r, among) seed, cfdb._item_list(seed.id, r.k)
$$;
