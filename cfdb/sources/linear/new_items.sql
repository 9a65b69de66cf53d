-- Neighbors stand in for the learned weights of the 100 latest items that the models have not met: each
-- gets a vote as large as a top ten's if the asker likes half of its neighbors. Where the replay had such
-- items, the ranker has learned how to find them, and this is off.
CREATE OR REPLACE FUNCTION cfdb._new_items_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE plpgsql STABLE AS $$
DECLARE
    built bigint := (SELECT version FROM cfdb._model WHERE singleton AND meets_new_items IS NOT TRUE
                       AND EXISTS (SELECT FROM cfdb._item_totals WHERE born > _model.version OFFSET 0));
    top_vote float8;
BEGIN
    IF built IS NULL THEN
        RETURN;
    END IF;
    top_vote := coalesce((SELECT 1 / nullif(finds, 0) FROM cfdb._ranker learned WHERE list = 'recommend' AND learned.value = 'linear'), 0.25);
    RETURN QUERY
    SELECT newest.item_id, neighbor_id, 2 * top_vote * similarity / (total + 1) * coalesce(r.fades[place], 1)
                                        * least(cfdb._liking(r.ratings[place], r.implicit, r.neutral, r.slope), 1)
    FROM (SELECT t.item_id FROM cfdb._item_totals t
          WHERE born > built AND likes > 0
          ORDER BY born DESC, t.item_id LIMIT 100) newest,
         LATERAL (SELECT *, sum(similarity) OVER () AS total FROM cfdb._item_list(newest.item_id, r.k)) list,
         array_position(r.items, neighbor_id) place
    WHERE (neighbor_id IN (SELECT unnest(r.items))) IS TRUE;
END $$;
