-- The latest items pass their liking on to their neighbors. Those lists are kept current between builds.
CREATE OR REPLACE FUNCTION cfdb._neighbors_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8, recent float8) LANGUAGE sql STABLE AS $$
    SELECT neighbor_id, id, liking * similarity, recent * similarity
    FROM (SELECT id, liking, liking * share * 0.8::float8 ^ step AS recent FROM cfdb._latest(r, 30) WHERE liking > 0 OFFSET 0) seed,
         cfdb._item_list(id, least(r.k, 50))
$$;
