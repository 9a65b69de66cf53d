-- A filter is SQL that runs with the rights of cfdb's owner, so no access level may call this.
CREATE OR REPLACE FUNCTION cfdb._start_following(
    child regclass, parent regclass, link text, columns jsonb, filter text, kind text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql @definer@ AS $$
DECLARE
    tables regclass[] := array_remove(ARRAY[child, parent], NULL);
    f cfdb._follows;
    earlier cfdb._follows;
BEGIN
    PERFORM cfdb._refuse(format('cfdb''s owner cannot watch %1$s; run GRANT SELECT, TRIGGER ON %1$s TO %2$I',
                                relation, current_user))
    FROM unnest(tables) relation
    WHERE NOT (has_table_privilege(relation, 'SELECT') AND has_table_privilege(relation, 'TRIGGER'));

    f.table_name := child;
    f.catalog := NOT columns ? 'user';
    f.filter := filter;
    f.aliases := ARRAY(SELECT (SELECT relname FROM pg_class WHERE oid = relation) FROM unnest(tables) relation);
    f.kind := cfdb._constant_kind(tables, kind);
    columns := columns || jsonb_build_object('kind', CASE WHEN f.kind = '' THEN kind END);
    SELECT jsonb_object_agg(key, cfdb._find_column(tables, value, split_part(role, ' ', 1))) INTO f.columns
    FROM jsonb_each_text(columns) given (role, value), regexp_replace(role, '^value$', 'rating') key
    WHERE value IS NOT NULL OR role IN ('user', 'item');
    IF parent IS NOT NULL THEN
        SELECT * INTO f.links, f.parent_keys FROM cfdb._find_link(child, parent, link);
    ELSIF link IS NOT NULL THEN
        PERFORM cfdb._refuse('via_column needs via, the parent table');
    END IF;
    -- Without a primary key, the rows of one user and item are read together.
    f.keys := coalesce(cfdb._primary_key(child), f.links || ARRAY(
        SELECT value ->> 1 FROM jsonb_each(f.columns) WHERE key IN ('user', 'item') AND value ->> 0 = '1'));

    PERFORM cfdb._lock_mirror();
    SELECT * INTO earlier FROM cfdb._follows_of(child, child::text) WHERE catalog = f.catalog ORDER BY ended, follow;
    f.follow := coalesce(earlier.follow, (SELECT max(follow) + 1 FROM cfdb._follows), 1);
    f.salt := coalesce(earlier.salt, gen_random_uuid());
    f.ended := false;
    f.expired_before := earlier.expired_before;
    DELETE FROM cfdb._mirror WHERE follow = f.follow AND seal IS NOT NULL AND state = 'removed';
    -- Sealed rows can only be found by the columns that they were sealed under.
    IF cfdb._has_seals(f) AND earlier.keys <@ ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = child) THEN
        f.keys := earlier.keys;
    END IF;
    -- This waits for the open writes, so each write is either in the backfill or seen by a trigger.
    PERFORM cfdb._create_triggers(f, child, parent);
    f.comparisons := cfdb._comparisons(f);
    BEGIN
        PERFORM cfdb._read_rows(f, '{}');
    EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR invalid_schema_name THEN
        PERFORM cfdb._refuse(format('%s cannot be read: %s. where must be a condition on its columns, '
                                    'with the schema of any other name spelled out', child, SQLERRM));
    END;
    f.shape := cfdb._follow_shape(f);
    PERFORM cfdb._create_reader(f);
    DELETE FROM cfdb._follows WHERE follow = f.follow;
    INSERT INTO cfdb._follows VALUES (f.*);
    PERFORM cfdb._refuse(format('%s cannot be followed: %s', child, blind_spot))
    FROM cfdb._follow_health WHERE follow = f.follow AND blind_spot IS NOT NULL;
    PERFORM cfdb._clear_entries(f);
    INSERT INTO cfdb._inbox VALUES (f.follow, 'table');
    PERFORM cfdb._apply_at_commit();
END $$;

-- The follows of a table. One whose table has lost its triggers goes by the name that it had.
CREATE OR REPLACE FUNCTION cfdb._follows_of(relation regclass, name text) RETURNS SETOF cfdb._follows
LANGUAGE sql STABLE AS $$
    SELECT * FROM cfdb._follows
    WHERE CASE WHEN cfdb._followed_table(follow, 'row') IS NULL THEN name IN (table_name, aliases[1])
               ELSE cfdb._followed_table(follow, 'row') = relation END
$$;

-- Mirrors a table's rows as ratings or counts, or with `kind` as events, now and from now on. A large
-- table's present rows are left to refresh(). Following a table again replaces its options and reads it again.
CREATE OR REPLACE FUNCTION cfdb.follow(
    "table" text, "user" text DEFAULT 'user_id', item text DEFAULT 'item_id', rating text DEFAULT NULL,
    at text DEFAULT NULL, "where" text DEFAULT NULL, via text DEFAULT NULL, via_column text DEFAULT NULL,
    kind text DEFAULT NULL, value text DEFAULT NULL, basket text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF kind IS NOT NULL AND rating IS NOT NULL THEN
        PERFORM cfdb._refuse('with kind, rows become events, which have no rating; name the quantity as value');
    ELSIF kind IS NULL AND coalesce(value, basket) IS NOT NULL THEN
        PERFORM cfdb._refuse('value and basket belong to events; give kind too, such as purchase');
    ELSIF kind IS NULL AND rating IS NULL AND (SELECT feedback FROM cfdb.settings) = 'explicit' THEN
        PERFORM cfdb._refuse('feedback is explicit, so rating must name a column; to follow rows as events, '
                             'give kind, such as purchase');
    END IF;
    PERFORM cfdb._start_following(
        cfdb._checked_table("table"), CASE WHEN via IS NOT NULL THEN cfdb._checked_table(via) END, via_column,
        jsonb_build_object('user', "user", 'item', item, 'rating', rating, 'at', at, 'value', value, 'basket', basket),
        "where", kind);
END $$;

-- The same for the catalog. Fields that get no column are left to put_item. `tags` and `attributes`
-- take several columns, as 'a, b'.
CREATE OR REPLACE FUNCTION cfdb.follow_items(
    "table" text, item text DEFAULT 'item_id', title text DEFAULT NULL, tags text DEFAULT NULL,
    available text DEFAULT NULL, "where" text DEFAULT NULL, description text DEFAULT NULL,
    attributes text DEFAULT NULL, created_at text DEFAULT NULL
) RETURNS void LANGUAGE sql AS $$
    SELECT cfdb._start_following(
        relation, NULL, NULL,
        jsonb_build_object('item', item, 'title', title, 'available', available, 'description', description,
                           'created_at', created_at)
        || cfdb._several_columns(relation, tags, 'tags') || cfdb._several_columns(relation, attributes, 'attributes'),
        "where")
    FROM cfdb._checked_table("table") relation
$$;

-- Takes cfdb's triggers off a table. What it has brought stays.
CREATE OR REPLACE FUNCTION cfdb.unfollow("table" text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    ending integer[];
BEGIN
    PERFORM cfdb._lock_mirror();
    ending := ARRAY(SELECT follow FROM cfdb._follows_of(cfdb._find_table("table"), "table") WHERE NOT ended);
    IF ending = '{}' THEN
        PERFORM cfdb._refuse(format('%L is not followed; the view follows lists the tables that are', "table"));
    END IF;
    PERFORM cfdb._apply_inbox();
    UPDATE cfdb._follows SET ended = true, table_name = coalesce(
        (pg_identify_object('pg_class'::regclass, cfdb._followed_table(follow, 'row'), 0)).identity, table_name)
    WHERE follow = ANY (ending);
    DELETE FROM cfdb._mirror WHERE follow = ANY (ending) AND state IN ('filtered', 'unusable') AND seal IS NULL;
    PERFORM cfdb._alter_gently(string_agg(cfdb._drop_triggers_sql(follow), '')) FROM unnest(ending) follow;
    DELETE FROM cfdb._inbox WHERE follow = ANY (ending);
END $$;
