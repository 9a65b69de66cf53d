CREATE OR REPLACE FUNCTION cfdb._item_list(id text, k integer)
RETURNS TABLE (neighbor_id text, similarity float8) LANGUAGE sql STABLE AS $$
    SELECT unnest(neighbors[:k]), unnest(similarities[:k]) FROM cfdb._item_lists WHERE item_id = id
$$;

-- The n users most like this one, out of the k that are kept.
CREATE OR REPLACE FUNCTION cfdb.similar_users(user_id text, n integer DEFAULT 10)
RETURNS TABLE (neighbor_id text, similarity float8)
LANGUAGE plpgsql STABLE ROWS 10 @definer@ @by_index@ AS $$
DECLARE
    r cfdb._request;
BEGIN
    PERFORM cfdb._check_range(n, 0, @max_results@, 'n'), cfdb._checked_id(user_id, 'user_id');
    IF EXISTS (SELECT FROM cfdb._event_log log WHERE log.user_id = similar_users.user_id) THEN
        r := cfdb._user_request(user_id, cfdb._checked_options());
    END IF;
    RETURN QUERY
    SELECT entry.* FROM cfdb.settings s,
         cfdb._current_user_neighbors(user_id, r.items, r.ratings, s.k, 'Infinity') list,
         unnest(list.neighbors, list.similarities) entry (id, score)
    WHERE entry.id NOT IN (SELECT id FROM cfdb._deleted_users) LIMIT n;
END $$;
