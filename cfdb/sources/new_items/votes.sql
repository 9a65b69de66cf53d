-- Neighbors stand in for the learned weights of the 100 latest items that the model has not met.
-- Those that the asker rated vote as under `item`, and each gets the share of its neighbors that
-- the asker likes.
CREATE OR REPLACE FUNCTION cfdb._new_items_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE plpgsql STABLE AS $$
DECLARE
    new_items text[] := ARRAY(SELECT t.item_id FROM cfdb._item_totals t
                              WHERE born > (SELECT version FROM cfdb._model WHERE singleton)
                              ORDER BY born DESC, t.item_id LIMIT 100);
BEGIN
    IF new_items <> '{}' THEN
        RETURN QUERY
        SELECT vote.item_id, vote.via, vote.value / sqrt(cardinality(r.items))
        FROM cfdb._item_votes(r, new_items) vote WHERE new_items && r.items
        UNION ALL
        SELECT id, neighbor_id,
               similarity / (total + 1) * coalesce(r.fades[array_position(r.items, neighbor_id)], 1)
               * least(cfdb._liking(r.ratings[array_position(r.items, neighbor_id)], r.implicit, r.neutral, r.slope), 1)
        FROM unnest(new_items) id,
             LATERAL (SELECT *, sum(similarity) OVER () AS total FROM cfdb._item_list(id, r.k)) list
        WHERE (neighbor_id IN (SELECT unnest(r.items))) IS TRUE;
    END IF;
END $$;
