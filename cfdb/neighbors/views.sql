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

-- Lists without moves are read as they are, which is far quicker than a call for each. The union stays
-- inside the lateral join, so that a query that joins a few users computes only their lists.
CREATE OR REPLACE VIEW cfdb.user_neighbors AS
SELECT owner.user_id, entry.neighbor_id, entry.similarity
FROM cfdb._user_totals owner, LATERAL (
    SELECT unnest(neighbors) AS neighbor_id, unnest(similarities) AS similarity
    FROM (SELECT neighbors[:(SELECT k FROM cfdb.settings)], similarities[:(SELECT k FROM cfdb.settings)]
          FROM cfdb._user_lists WHERE user_id = owner.user_id AND NOT EXISTS (TABLE cfdb._user_moves)
          UNION ALL
          SELECT neighbors COLLATE "C", similarities
          FROM cfdb._listed_users(owner.user_id, (SELECT k FROM cfdb.settings))
          WHERE EXISTS (TABLE cfdb._user_moves) OR (SELECT NOT has_user_lists FROM cfdb._global_totals)) list
) entry
WHERE owner.user_id NOT IN (SELECT id FROM cfdb._deleted_users)
  AND entry.neighbor_id NOT IN (SELECT id FROM cfdb._deleted_users);
