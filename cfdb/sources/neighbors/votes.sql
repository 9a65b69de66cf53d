-- The latest items pass their liking on to their neighbors. Those lists are kept current between builds.
CREATE OR REPLACE FUNCTION cfdb._neighbors_links(r cfdb._request)
RETURNS TABLE (via text, targets text[], weights real[], value float8, recent float8) LANGUAGE sql STABLE AS $$
    SELECT id, neighbors[:size], similarities[:size]::real[], liking, liking * share * 0.8::float8 ^ step
    FROM (SELECT *, least(r.k, cfdb._taper(r, place, 50, 2, 12)) AS size
          FROM cfdb._latest(r, 30) WHERE liking > 0 OFFSET 0) seed,
         LATERAL (SELECT neighbors, similarities FROM cfdb._item_lists WHERE item_id = id OFFSET 0) list
$$;
