-- The items that exist: those with a row, and rated ones that are about to get theirs.
CREATE OR REPLACE VIEW cfdb._catalog AS
SELECT item_id, tags, available, created_at, attributes FROM cfdb.items
UNION ALL
SELECT item_id, '{}', true, now(), '{}'
FROM (SELECT DISTINCT item_id FROM cfdb._changes WHERE item_id > '') rated
WHERE NOT EXISTS (SELECT FROM cfdb.items WHERE item_id = rated.item_id)
  AND NOT EXISTS (SELECT FROM cfdb.item_aliases WHERE alias = rated.item_id)
  AND EXISTS (SELECT FROM cfdb.ratings WHERE item_id = rated.item_id);

-- Checks an item id and resolves it if it is an alias. Every call passes its items through here.
CREATE OR REPLACE FUNCTION cfdb._item(id text, argument text DEFAULT 'item_id') RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT item_id FROM cfdb.item_aliases WHERE alias = id),
                    cfdb._checked_id(id, argument));
END $$;

CREATE OR REPLACE FUNCTION cfdb._items(ids text[], argument text) RETURNS text[]
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    PERFORM cfdb._check_size(cardinality(ids), argument);
    IF EXISTS (SELECT FROM cfdb.item_aliases WHERE alias > '') THEN
        RETURN ARRAY(SELECT cfdb._item(id, 'each entry of ' || argument) FROM unnest(ids) id);
    END IF;
    RETURN ARRAY(SELECT cfdb._checked_id(id, 'each entry of ' || argument) FROM unnest(ids) id);
END $$;

-- Adds an item or changes it. Fields left null keep their value. `weight` is only for the similarity
-- "agreement"; to move items up a list, use its option `boost`.
CREATE OR REPLACE FUNCTION cfdb.put_item(
    item_id text, title text DEFAULT NULL, tags text[] DEFAULT NULL, available boolean DEFAULT NULL,
    weight float8 DEFAULT NULL, created_at timestamptz DEFAULT NULL, description text DEFAULT NULL,
    attributes jsonb DEFAULT NULL
) RETURNS void LANGUAGE sql @definer@ AS $$
    SELECT cfdb._check_range(coalesce(weight, 1), 0, @max_rating@, 'weight'),
           cfdb._check_size(cardinality(tags), 'tags'),
           CASE WHEN jsonb_typeof(attributes) <> 'object' THEN cfdb._refuse('attributes must be a JSON object') END;
    INSERT INTO cfdb.items AS item (item_id, title, tags, available, weight, created_at, description, attributes)
    VALUES (cfdb._item(item_id), title, coalesce(tags, '{}'), coalesce(available, true),
            coalesce(weight, 1), coalesce(cfdb._checked_time(created_at, 'created_at'), now()), description,
            coalesce(attributes, '{}'))
    ON CONFLICT ON CONSTRAINT items_pkey DO UPDATE
    SET title = coalesce(put_item.title, item.title), tags = coalesce(put_item.tags, item.tags),
        available = coalesce(put_item.available, item.available),
        weight = coalesce(put_item.weight, item.weight),
        created_at = coalesce(put_item.created_at, item.created_at),
        description = coalesce(put_item.description, item.description),
        attributes = coalesce(put_item.attributes, item.attributes);
$$;

-- Deletes an item with its ratings, events, dismissals and aliases.
CREATE OR REPLACE FUNCTION cfdb.delete_item(item_id text) RETURNS void
LANGUAGE plpgsql @definer@ AS $$
DECLARE
    id text := cfdb._item(item_id);
BEGIN
    DELETE FROM cfdb.items item WHERE item.item_id = id;
    IF NOT FOUND THEN
        PERFORM cfdb._cascade_item_delete(ARRAY[id]);
    END IF;
END $$;

-- Of these items, drops those that were only there because someone had rated them.
CREATE OR REPLACE FUNCTION cfdb._drop_bare_items(ids text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cfdb._log_notice('deleted', 'item', array_agg(item_id)) FROM (
        SELECT item_id FROM cfdb.items item
        WHERE item_id = ANY (ids) AND title IS NULL AND tags = '{}' AND available AND weight = 1
          AND description IS NULL AND attributes = '{}'
          @each table in feedback_tables@ AND NOT EXISTS (SELECT FROM cfdb.@table@ WHERE item_id = item.item_id) @end@
          AND NOT EXISTS (SELECT FROM cfdb.item_aliases WHERE item_id = item.item_id)
        OFFSET 0) bare
    WHERE cfdb._retire_item(item_id);
END $$;
