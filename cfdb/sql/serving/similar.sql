-- The n users most like this one, out of the k that are kept.
CREATE OR REPLACE FUNCTION cfdb.similar_users(user_id text, n integer DEFAULT 10)
RETURNS TABLE (neighbor_id text, similarity float8)
LANGUAGE plpgsql STABLE ROWS 10 @definer@ @by_index@ AS $$
BEGIN
    PERFORM cfdb._check_range(n, 0, @max_results@, 'n'), cfdb._checked_id(user_id, 'user_id');
    RETURN QUERY
    SELECT entry.* FROM cfdb.settings s,
         cfdb._current_user_neighbors(user_id, NULL, NULL, s.k, 'Infinity') list,
         unnest(list.neighbors, list.similarities) entry (id, score)
    WHERE entry.id NOT IN (SELECT id FROM cfdb._deleted_users) LIMIT n;
END $$;

-- The n available items most like this one, out of the k that are kept.
CREATE OR REPLACE FUNCTION cfdb.similar_items(
    item_id text, n integer DEFAULT 10, tags text[] DEFAULT NULL, among text[] DEFAULT NULL,
    exclude text[] DEFAULT NULL, "offset" integer DEFAULT 0
) RETURNS TABLE (neighbor_id text, similarity float8)
LANGUAGE plpgsql STABLE ROWS 10 @definer@ @by_index@ AS $$
BEGIN
    PERFORM cfdb._check_range(n, 0, @max_results@, 'n'),
            cfdb._check_range("offset", 0, @max_list@, 'offset'), cfdb._check_size(cardinality(tags), 'tags');
    among := cfdb._items(among, 'among');
    exclude := coalesce(cfdb._items(exclude, 'exclude'), '{}');
    item_id := cfdb._item(item_id);
    -- A popular item is nearly always queued, and one more rating barely moves its list.
    RETURN QUERY
    SELECT entry.* FROM cfdb.settings s,
         cfdb._current_item_neighbors(item_id, NULL, NULL, s.k, 50000) list,
         unnest(list.neighbors, list.similarities) entry (id, score)
    WHERE entry.id <> ALL (exclude) AND (among IS NULL OR entry.id = ANY (among))
      AND EXISTS (SELECT FROM cfdb._is_offered(entry.id, tags) OFFSET 0)
    LIMIT n OFFSET "offset";
END $$;
