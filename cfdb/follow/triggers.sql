-- Each follow has a trigger function of its own, because dropping that takes the triggers along,
-- even from a table that cfdb's owner does not own.
CREATE OR REPLACE FUNCTION cfdb._trigger_function(follow integer) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'cfdb._on_followed_write_' || follow || '()' $$;

CREATE OR REPLACE FUNCTION cfdb._trigger_name(follow integer, kind text) RETURNS name
LANGUAGE sql IMMUTABLE AS $$ SELECT ('cfdb_@schema_key@_' || follow::text || '_' || kind)::name $$;

-- The table of a follow's 'row' or 'parent' trigger, whatever it is called by now. Null if dropped.
-- A later trigger of that name is someone else's.
CREATE OR REPLACE FUNCTION cfdb._followed_table(follow integer, kind text) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT tgrelid FROM pg_trigger
            WHERE tgname = cfdb._trigger_name(follow, kind) AND tgparentid = 0
              AND tgfoid = to_regprocedure(cfdb._trigger_function(follow)) ORDER BY oid LIMIT 1);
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
    follow integer, operation text, kind text, columns text[], old record, new record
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
    INSERT INTO cfdb._inbox (follow, kind, key, inserted_at, unattended)
    SELECT follow, CASE WHEN key IS NULL THEN 'table' ELSE kind END, key,
           CASE WHEN operation = 'INSERT' THEN clock_timestamp() END, NOT attended
    FROM (SELECT old_key WHERE operation <> 'INSERT' UNION SELECT new_key WHERE operation <> 'DELETE') keys (key);
    IF attended THEN
        PERFORM cfdb._keep_up_at_commit();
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
LANGUAGE sql IMMUTABLE AS $$ SELECT 'DROP FUNCTION IF EXISTS ' || cfdb._trigger_function(follow) || ' CASCADE;' $$;

-- Reading a row can run code of its table's owner, so the function serves only the follow's own tables,
-- whoever attaches it elsewhere. It knows them by name, and looks further only if that fails.
CREATE OR REPLACE FUNCTION cfdb._trigger_function_sql(follow integer, tables regclass[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format($create$CREATE OR REPLACE FUNCTION %s RETURNS trigger LANGUAGE plpgsql @definer@ AS %L;$create$,
        cfdb._trigger_function(follow), format($body$BEGIN
            IF coalesce(pg_partition_root(TG_RELID), TG_RELID::regclass)::text <> ALL (%2$L::text[]) THEN
                IF NOT EXISTS (SELECT FROM cfdb._follow_parts WHERE follow = %1$s AND part = TG_RELID) THEN
                    RETURN NULL;
                END IF;
            END IF;
            PERFORM cfdb._note_write(%1$s, TG_OP, TG_ARGV[0], TG_ARGV[1]::text[], OLD, NEW);
            RETURN NULL;
        END$body$, follow, ARRAY(SELECT unnest(tables)::text ORDER BY 1)))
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
        cfdb._drop_triggers_sql(f.follow) || cfdb._trigger_function_sql(f.follow, array_agg(relation))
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
