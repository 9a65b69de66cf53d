-- A filter is SQL that runs with the rights of cfdb's owner, so no access level may call this.
CREATE OR REPLACE FUNCTION cfdb._start_following(
    child regclass, parent regclass, link text, columns jsonb, filter text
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
    SELECT jsonb_object_agg(key, cfdb._find_column(tables, value, key)) INTO f.columns
    FROM jsonb_each_text(columns) WHERE value IS NOT NULL OR key IN ('user', 'item');
    IF parent IS NOT NULL THEN
        SELECT * INTO f.links, f.parent_keys FROM cfdb._find_link(child, parent, link);
    ELSIF link IS NOT NULL THEN
        PERFORM cfdb._refuse('via_column needs via, the parent table');
    END IF;
    -- Without a primary key, the rows of one user and item are read together.
    f.keys := coalesce(cfdb._primary_key(child), f.links || ARRAY(
        SELECT value ->> 1 FROM jsonb_each(f.columns) WHERE key IN ('user', 'item') AND value ->> 0 = '1'));

    PERFORM cfdb._lock_upkeep();
    SELECT * INTO earlier FROM cfdb._follows_of(child, child::text) WHERE catalog = f.catalog ORDER BY ended, follow;
    f.follow := coalesce(earlier.follow, (SELECT max(follow) + 1 FROM cfdb._follows), 1);
    f.salt := coalesce(earlier.salt, gen_random_uuid());
    f.ended := false;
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
    f.shape := cfdb._shape(f);
    DELETE FROM cfdb._follows WHERE follow = f.follow;
    INSERT INTO cfdb._follows VALUES (f.*);
    PERFORM cfdb._refuse(format('%s cannot be followed: %s', child, blind_spot))
    FROM cfdb._follow_health WHERE follow = f.follow AND blind_spot IS NOT NULL;
    PERFORM cfdb._clear_entries(f);
    INSERT INTO cfdb._inbox (follow, kind) VALUES (f.follow, 'table');
    PERFORM cfdb._keep_up_at_commit();
END $$;

-- The follows of a table. One whose table has lost its triggers goes by the name that it had.
CREATE OR REPLACE FUNCTION cfdb._follows_of(relation regclass, name text) RETURNS SETOF cfdb._follows
LANGUAGE sql STABLE AS $$
    SELECT * FROM cfdb._follows
    WHERE CASE WHEN cfdb._followed_table(follow, 'row') IS NULL THEN name IN (table_name, aliases[1])
               ELSE cfdb._followed_table(follow, 'row') = relation END
$$;

-- Mirrors a table's rows as ratings or counts, now and from now on. A large table's present rows are
-- left to refresh(). Following a table again replaces its options and reads it again.
CREATE OR REPLACE FUNCTION cfdb.follow(
    "table" text, "user" text DEFAULT 'user_id', item text DEFAULT 'item_id', rating text DEFAULT NULL,
    at text DEFAULT NULL, "where" text DEFAULT NULL, via text DEFAULT NULL, via_column text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF rating IS NULL AND (SELECT feedback FROM cfdb.settings) = 'explicit' THEN
        PERFORM cfdb._refuse('feedback is explicit, so rating must name a column; to count rows, '
                             'configure feedback as implicit');
    END IF;
    PERFORM cfdb._start_following(
        cfdb._checked_table("table"), CASE WHEN via IS NOT NULL THEN cfdb._checked_table(via) END, via_column,
        jsonb_build_object('user', "user", 'item', item, 'rating', rating, 'at', at), "where");
END $$;

-- The same for the catalog. Fields that get no column are left to put_item.
CREATE OR REPLACE FUNCTION cfdb.follow_items(
    "table" text, item text DEFAULT 'item_id', title text DEFAULT NULL, tags text DEFAULT NULL,
    available text DEFAULT NULL, "where" text DEFAULT NULL
) RETURNS void LANGUAGE sql AS $$
    SELECT cfdb._start_following(
        cfdb._checked_table("table"), NULL, NULL,
        jsonb_build_object('item', item, 'title', title, 'tags', tags, 'available', available), "where")
$$;

-- Takes cfdb's triggers off a table. The ratings and items that it has brought stay.
CREATE OR REPLACE FUNCTION cfdb.unfollow("table" text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    ending integer[];
BEGIN
    PERFORM cfdb._lock_upkeep();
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
