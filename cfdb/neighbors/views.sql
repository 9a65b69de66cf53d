CREATE OR REPLACE VIEW cfdb.item_neighbors AS
SELECT list.item_id, entry.neighbor_id, entry.similarity
FROM cfdb._item_lists list,
     LATERAL (SELECT unnest(list.neighbors[:k]) AS neighbor_id,
                     unnest(list.similarities[:k]) AS similarity
              FROM (SELECT (SELECT k FROM cfdb.settings) AS k) size) entry
WHERE list.item_id NOT IN (SELECT id FROM cfdb._deleted_items)
  AND entry.neighbor_id NOT IN (SELECT id FROM cfdb._deleted_items);

-- A user's list as last stored or, where none are stored, as it is now.
CREATE OR REPLACE FUNCTION cfdb._listed_users(id text, k integer, OUT neighbors text[], OUT similarities float8[])
LANGUAGE plpgsql STABLE @definer@ @by_index@ AS $$
BEGIN
    SELECT moved.neighbors[:k], moved.similarities[:k] INTO neighbors, similarities
    FROM cfdb._user_lists list, cfdb._after_moves('user', id, list.neighbors, list.similarities) moved
    WHERE user_id = id;
    IF NOT FOUND AND NOT cfdb._has_lists('user') THEN
        SELECT live.* INTO neighbors, similarities FROM cfdb._current_user_neighbors(id, NULL, NULL, k, 'Infinity') live
        WHERE id NOT IN (SELECT user_id FROM cfdb._set_aside);
    END IF;
END $$;

CREATE OR REPLACE VIEW cfdb.user_neighbors AS
SELECT owner.user_id, entry.neighbor_id COLLATE "C" AS neighbor_id, entry.similarity
FROM cfdb._user_totals owner, cfdb._listed_users(owner.user_id, (SELECT k FROM cfdb.settings)) list,
     LATERAL (SELECT unnest(list.neighbors) AS neighbor_id, unnest(list.similarities) AS similarity) entry
WHERE owner.user_id NOT IN (SELECT id FROM cfdb._deleted_users)
  AND entry.neighbor_id NOT IN (SELECT id FROM cfdb._deleted_users);
