-- Neighbors stand in for the learned weights of the 100 latest items that the models have not met: each
-- gets the share of its neighbors that the asker likes, of ten times a usual vote. Where the replay had such items, the ranker has
-- learned how to find them, and this is off.
CREATE OR REPLACE FUNCTION cfdb._new_items_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE plpgsql STABLE AS $$
DECLARE
    usual float8 := coalesce((SELECT scale FROM cfdb._ranker learned WHERE list = 'recommend' AND learned.value = 'linear'), 0.05);
BEGIN
    RETURN QUERY
    SELECT newest.item_id, neighbor_id, 10 * usual * similarity / (total + 1) * coalesce(r.fades[place], 1)
                                        * least(cfdb._liking(r.ratings[place], r.implicit, r.neutral, r.slope), 1)
    FROM (SELECT t.item_id FROM cfdb._item_totals t
          WHERE born > (SELECT version FROM cfdb._model WHERE singleton AND meets_new_items IS NOT TRUE) AND likes > 0
          ORDER BY born DESC, t.item_id LIMIT 100) newest,
         LATERAL (SELECT *, sum(similarity) OVER () AS total FROM cfdb._item_list(newest.item_id, r.k)) list,
         array_position(r.items, neighbor_id) place
    WHERE (neighbor_id IN (SELECT unnest(r.items))) IS TRUE;
END $$;
