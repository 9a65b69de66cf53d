-- Joins an anonymous id to an account. The old id is then unknown.
CREATE OR REPLACE FUNCTION cfdb.merge_users(source text, "into" text) RETURNS void
LANGUAGE plpgsql @definer@ AS $$
BEGIN
    IF cfdb._checked_id(source, 'source') <> cfdb._checked_id("into", 'into') THEN
        PERFORM cfdb._move_user(source, "into");
        IF NOT cfdb._retire_user(source) THEN
            PERFORM cfdb._log_notice('rowless', 'user', ARRAY[source]);
        END IF;
        PERFORM cfdb._name_heir("into"), cfdb._log_notice('deleted', 'user', ARRAY[source]);
        PERFORM cfdb.merge_users(id, "into") FROM cfdb._other_spellings(source) id;
    END IF;
END $$;

-- Joins two ids of one product. The old id stays as an alias, and the target keeps its own fields.
CREATE OR REPLACE FUNCTION cfdb.merge_items(source text, "into" text) RETURNS void
LANGUAGE plpgsql @definer@ AS $$
DECLARE
    target text;
BEGIN
    -- Merges take turns, or two in opposite directions would leave a loop of aliases.
    LOCK TABLE cfdb.item_aliases IN SHARE ROW EXCLUSIVE MODE;
    -- Merging an item into one of its own aliases gives it that id back.
    DELETE FROM cfdb.item_aliases WHERE alias = "into" AND item_id = source;
    target := cfdb._item("into", 'into');
    source := cfdb._item(source, 'source');
    IF source = target THEN
        RETURN;
    END IF;
    INSERT INTO cfdb.items AS kept (item_id, title, tags, available, weight, created_at, description, attributes)
    SELECT target, title, tags, available, weight, created_at, description, attributes
    FROM cfdb.items WHERE item_id = source
    ON CONFLICT (item_id) DO UPDATE
    SET title = coalesce(kept.title, excluded.title),
        tags = CASE WHEN kept.tags = '{}' THEN excluded.tags ELSE kept.tags END,
        description = coalesce(kept.description, excluded.description),
        attributes = excluded.attributes || kept.attributes,
        created_at = least(kept.created_at, excluded.created_at);
    UPDATE cfdb.item_aliases SET item_id = target WHERE item_id = source;
    INSERT INTO cfdb.item_aliases (alias, item_id) VALUES (source, target);
    PERFORM cfdb._move_item(source, target);
    WITH moved AS (DELETE FROM cfdb._direct_ratings WHERE item_id = source RETURNING *)
    INSERT INTO cfdb._direct_ratings SELECT user_id, target, rating, rated_at, seen_at FROM moved
    ON CONFLICT DO NOTHING;
    PERFORM cfdb._retire_item(source), cfdb._log_notice('deleted', 'item', ARRAY[source]);
END $$;

-- Merges what has been written under an alias. If that would mean waiting, or break a constraint,
-- it stays pending and holds up nothing else.
CREATE OR REPLACE FUNCTION cfdb._absorb_alias(id text) RETURNS void
LANGUAGE plpgsql SET lock_timeout = 0 AS $$
BEGIN
    PERFORM cfdb._stop_waiting();
    PERFORM cfdb._move_item(id, item_id), cfdb._retire_item(id) FROM cfdb.item_aliases WHERE alias = id;
EXCEPTION WHEN lock_not_available OR deadlock_detected OR integrity_constraint_violation THEN
    INSERT INTO cfdb._notices (kind, side, id) VALUES ('aliased', 'item', id);
END $$;
