-- The triggers on the application's tables, which only note which rows were written.

-- Each follow has a trigger function of its own, because dropping that takes the triggers along,
-- even from a table that cfdb's owner does not own.
CREATE OR REPLACE FUNCTION cfdb._trigger_function(follow integer) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'cfdb._on_followed_write_' || follow || '()' $$;

CREATE OR REPLACE FUNCTION cfdb._trigger_name(follow integer, kind text) RETURNS name
LANGUAGE sql IMMUTABLE AS $$ SELECT ('cfdb_@schema_key@_' || follow::text || '_' || kind)::name $$;

-- The table of a follow's 'row' or 'parent' trigger, whatever it is called by now. Null if dropped.
-- A later trigger of that name is someone else's. pg_trigger has no index by name or function.
CREATE OR REPLACE FUNCTION cfdb._followed_table(follow integer, kind text) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
DECLARE
    routine oid := to_regprocedure(cfdb._trigger_function(follow));
BEGIN
    RETURN (SELECT tgrelid FROM pg_depend, LATERAL (SELECT * FROM pg_trigger WHERE oid = objid OFFSET 0) used
            WHERE refclassid = 'pg_proc'::regclass AND refobjid = routine AND classid = 'pg_trigger'::regclass
              AND tgname = cfdb._trigger_name(follow, kind) AND tgparentid = 0 ORDER BY oid LIMIT 1);
END $$;

-- The SQL for a row's key, as a JSON array.
CREATE OR REPLACE FUNCTION cfdb._key_sql(source text, columns text[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    name text;
    listed text;
BEGIN
    -- Every followed write comes here, and a loop costs less than a query.
    FOREACH name IN ARRAY columns LOOP
        listed := concat_ws(', ', listed, format('%s.%I', source, name));
    END LOOP;
    RETURN format('pg_catalog.jsonb_build_array(%s)', listed);
END $$;

-- All that the application's write does: append the row's key, which waits for no one.
CREATE OR REPLACE FUNCTION cfdb._note_write(
    follow integer, operation text, kind text, columns text[], place tid, old record, new record
) RETURNS void LANGUAGE plpgsql @portable@ AS $$
DECLARE
    old_key jsonb;
    new_key jsonb;
    attended boolean := cfdb._sees_latest_commits();
BEGIN
    IF current_setting('check_function_bodies') = 'off' THEN
        -- A data-only dump restores cfdb's tables too, before or after this one, so nothing may be applied
        -- yet. Its COPY looks like any other, so the table is compared once that is safe.
        IF current_setting('row_security') = 'off' AND NOT EXISTS (SELECT FROM cfdb._follows) THEN
            RETURN;
        ELSIF cfdb._restoring() AND current_query() ~ '^COPY ' THEN
            INSERT INTO cfdb._inbox (follow, kind, deferred) SELECT follow, 'table', true WHERE NOT EXISTS (
                SELECT FROM cfdb._inbox e WHERE deferred AND e.follow = _note_write.follow AND e.kind = 'table');
            RETURN;
        END IF;
        attended := attended AND NOT cfdb._restoring();
    END IF;
    IF current_setting('session_replication_role') = 'replica' THEN
        IF EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = 'cfdb._mirror'::regclass) THEN
            RETURN;  -- The publisher does the following.
        END IF;
        attended := false;
    END IF;
    IF operation <> 'TRUNCATE' THEN
        -- This block writes nothing, so it uses up no subtransaction id.
        BEGIN
            EXECUTE 'SELECT ' || cfdb._key_sql('($1)', columns) || ', ' || cfdb._key_sql('($2)', columns)
            INTO old_key, new_key USING old, new;
        EXCEPTION WHEN OTHERS THEN
            NULL;  -- A key column is gone. Reading the whole table will report that.
        END;
    END IF;
    INSERT INTO cfdb._inbox (follow, kind, key, inserted_at, unattended, writer, place)
    SELECT follow, CASE WHEN key IS NULL THEN 'table' ELSE kind END, key,
           CASE WHEN operation = 'INSERT' THEN clock_timestamp() END, NOT attended,
           CASE WHEN place IS NOT NULL THEN txid_current() END, place
    FROM (SELECT old_key WHERE operation <> 'INSERT' UNION SELECT new_key WHERE operation <> 'DELETE') keys (key);
    IF attended THEN
        PERFORM cfdb._apply_at_commit();
    END IF;
END $$;

-- While DDL waits for a table, the application's writes wait behind it. So it tries briefly and often.
CREATE OR REPLACE FUNCTION cfdb._alter_gently(statements text) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '50ms' SET client_min_messages = warning AS $$
BEGIN
    FOR attempt IN 1 .. 50 LOOP
        BEGIN
            EXECUTE statements;
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.15);
        END;
    END LOOP;
    RAISE lock_not_available USING MESSAGE =
        'a long transaction or a vacuum is using the followed table; try again when it has ended';
END $$;

CREATE OR REPLACE FUNCTION cfdb._drop_triggers_sql(follow integer) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'DROP FUNCTION IF EXISTS ' || cfdb._trigger_function(follow) || ', ' || cfdb._reader_name(follow) || ' CASCADE;'
$$;

-- The columns of the table (1) or its parent (2) that a follow reads. All, if its filter may take the
-- whole row; null if a trigger cannot see one of them.
CREATE OR REPLACE FUNCTION cfdb._used_columns(f cfdb._follows, place integer, relation regclass) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN NOT bool_or(attgenerated = 'v') THEN array_agg(attname::text ORDER BY attnum) END
    FROM pg_attribute, lower(replace(f.filter, '"', '')) filter
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND (
        attname = ANY (CASE place WHEN 1 THEN f.keys || f.links ELSE f.parent_keys END)
        OR jsonb_build_array(place, attname) IN (SELECT value FROM jsonb_each(f.columns))
        OR strpos(filter, lower(replace(attname, '"', ''))) > 0 OR strpos(filter, '.*') > 0
        OR strpos(replace(filter, lower(f.aliases[place]) || '.', ''), lower(f.aliases[place])) > 0)
$$;

-- The trigger's short cuts for one table, which name its columns and so are planned once. An update of
-- no used column is dropped. A key that stays, and reads the same in every session, is taken at once.
CREATE OR REPLACE FUNCTION cfdb._short_cuts_sql(used text[], keys text[], has_primary_key boolean) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format($sql$
        IF TG_OP = 'UPDATE' AND %s THEN
            RETURN NULL;
        ELSIF (TG_OP = 'INSERT' OR TG_OP = 'UPDATE' AND %s) AND %s THEN
            key := %s;
        END IF;%s$sql$,
        coalesce(same[1], 'false'), same[2],
        (SELECT string_agg(format('pg_typeof(NEW.%I) = ANY (''{int2,int4,int8,text,varchar,uuid}''::regtype[])', name), ' AND ')
         FROM unnest(keys) name),
        cfdb._key_sql('NEW', keys),
        CASE WHEN NOT has_primary_key THEN ' IF TG_OP = ''INSERT'' THEN place := NEW.ctid; END IF;' END)
    FROM (SELECT ARRAY(
        SELECT (SELECT 'record_image_eq(ROW(' || string_agg('OLD.' || quote_ident(name), ', ') || '), ROW('
                       || string_agg('NEW.' || quote_ident(name), ', ') || '))' FROM unnest(names) name)
        FROM (VALUES (used), (keys)) lists (names))) comparisons (same)
$$;

-- Reading a row can run code of its table's owner, so the function serves only the follow's own tables,
-- whoever attaches it elsewhere. It knows them by name, and looks further only if that fails. If a column
-- has changed, the short cuts fail, and `_note_write` does without them.
CREATE OR REPLACE FUNCTION cfdb._trigger_function_sql(f cfdb._follows, child regclass, parent regclass, tables regclass[])
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('CREATE OR REPLACE FUNCTION %s RETURNS trigger LANGUAGE plpgsql '
                  'SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS %L;',
        cfdb._trigger_function(f.follow), format($body$DECLARE
            key jsonb;
            place tid;
        BEGIN
            BEGIN
                IF TG_ARGV[0] = 'row' THEN %3$s ELSE %4$s END IF;
            EXCEPTION WHEN OTHERS THEN
                NULL;
            END;
            IF coalesce(pg_partition_root(TG_RELID), TG_RELID::regclass)::text <> ALL (%2$L::text[]) THEN
                IF NOT EXISTS (SELECT FROM cfdb._follow_parts WHERE follow = %1$s AND part = TG_RELID) THEN
                    RETURN NULL;
                END IF;
            END IF;
            IF key IS NULL OR current_setting('cfdb_@schema_key@.following', true) IS DISTINCT FROM 'noted' THEN
                PERFORM cfdb._note_write(%1$s, TG_OP, TG_ARGV[0], TG_ARGV[1]::text[], place, OLD, NEW);
            ELSIF NOT (TG_OP = 'INSERT' AND TG_ARGV[0] = 'row' AND place IS NULL AND cfdb._hold_key(%1$s, key)) THEN
                INSERT INTO cfdb._inbox (follow, kind, key, inserted_at, writer, place)
                VALUES (%1$s, TG_ARGV[0], key, CASE WHEN TG_OP = 'INSERT' THEN clock_timestamp() END,
                        CASE WHEN place IS NOT NULL THEN txid_current() END, place);
            END IF;
            RETURN NULL;
        END$body$, f.follow, ARRAY(SELECT unnest(tables)::text ORDER BY 1),
        cfdb._short_cuts_sql(cfdb._used_columns(f, 1, child), f.keys, cfdb._primary_key(child) IS NOT DISTINCT FROM f.keys),
        CASE WHEN parent IS NOT NULL THEN cfdb._short_cuts_sql(cfdb._used_columns(f, 2, parent), f.parent_keys, true) END))
$$;

-- Row triggers, since only those also see writes made straight to a partition. They name no column
-- to PostgreSQL, so they stand in the way of no ALTER TABLE. Partitions inherit them, but the children
-- of INHERITS need their own. Only a table's owner can make them fire for replicated writes too.
CREATE OR REPLACE FUNCTION cfdb._create_triggers(f cfdb._follows, child regclass, parent regclass)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    routine text := cfdb._trigger_function(f.follow);
BEGIN
    PERFORM cfdb._alter_gently(
        cfdb._drop_triggers_sql(f.follow) || cfdb._trigger_function_sql(f, child, parent, array_agg(relation))
        || string_agg(format(
               'CREATE TRIGGER %1$I AFTER INSERT OR UPDATE OR DELETE ON %3$s
                FOR EACH ROW EXECUTE FUNCTION %4$s(%5$L, %6$L);
                CREATE TRIGGER %2$I AFTER TRUNCATE ON %3$s EXECUTE FUNCTION %4$s(%5$L, %6$L);'
               || CASE WHEN pg_has_role(relowner, 'USAGE')
                       THEN 'ALTER TABLE %3$s ENABLE ALWAYS TRIGGER %1$I, ENABLE ALWAYS TRIGGER %2$I;' ELSE '' END,
               cfdb._trigger_name(f.follow, label), cfdb._trigger_name(f.follow, label || '_truncate'),
               relation, left(routine, -2), kind, keys), ''))
    FROM (WITH RECURSIVE watched (kind, label, relation, keys) AS (
              VALUES ('parent', 'parent', parent, f.parent_keys), ('row', 'row', child, f.keys)
              UNION SELECT kind, kind || '_child', inhrelid, keys
                    FROM watched JOIN pg_inherits ON inhparent = relation JOIN pg_class ON oid = inhrelid
                    WHERE NOT relispartition AND relkind = 'r')
          TABLE watched) watched JOIN pg_class ON oid = relation;
    PERFORM cfdb._make_private('ROUTINE ' || routine, coalesce(proacl, acldefault('f', proowner)), proowner)
    FROM pg_proc WHERE oid = routine::regprocedure;
END $$;
