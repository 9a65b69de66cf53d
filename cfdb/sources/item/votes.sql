-- Each of the 300 items with the strongest liking, either way, passes it on to its neighbors.
CREATE OR REPLACE FUNCTION cfdb._item_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE sql STABLE AS $$
    SELECT neighbor_id, seed.id, seed.liking * similarity
    FROM (SELECT * FROM (SELECT id, cfdb._liking(rating, r.implicit, r.neutral, r.slope) * coalesce(fade, 1) AS liking
                         FROM unnest(r.items, r.ratings, r.fades) entry (id, rating, fade) OFFSET 0) history
          ORDER BY abs(liking) DESC, id COLLATE "C" LIMIT 300) seed,
         cfdb._item_list(seed.id, r.k)
    WHERE r.list <> 'similar'
    UNION ALL
    -- One item's own row is brought up to date, unless it is popular and one more rating barely moves it.
    SELECT unnest(neighbors), r.items[1], unnest(similarities)
    FROM cfdb._current_item_neighbors(r.items[1], NULL, NULL, r.k, 50000) WHERE r.list = 'similar'
$$;
