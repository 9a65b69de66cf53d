-- Each follow has a trigger function of its own, because dropping that takes the triggers along,
-- even from a table that cfdb's owner does not own.
CREATE OR REPLACE FUNCTION cfdb._trigger_function(follow integer) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'cfdb._on_followed_write_' || follow || '()' $$;

CREATE OR REPLACE FUNCTION cfdb._trigger_name(follow integer, kind text) RETURNS name
LANGUAGE sql IMMUTABLE AS $$ SELECT ('cfdb_@schema_key@_' || follow::text || '_' || kind)::name $$;

-- The table of a follow's 'row' or 'parent' trigger, whatever it is called by now. Null if dropped.
CREATE OR REPLACE FUNCTION cfdb._followed_table(follow integer, kind text) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT tgrelid FROM pg_trigger
            WHERE tgname = cfdb._trigger_name(follow, kind) AND tgparentid = 0
              AND tgfoid = to_regprocedure(cfdb._trigger_function(follow)));
END $$;

-- The SQL for a row's key, as a JSON array.
CREATE OR REPLACE FUNCTION cfdb._key_sql(source text, columns text[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('jsonb_build_array(%s)', string_agg(format('%s.%I', source, name), ', '))
    FROM unnest(columns) name
$$;

-- All that the application's write does: append the row's key, which waits for no one.
CREATE OR REPLACE FUNCTION cfdb._note_write(
    follow integer, operation text, kind text, columns text[], old record, new record
) RETURNS void LANGUAGE plpgsql @portable@ AS $$
DECLARE
    old_key jsonb;
    new_key jsonb;
BEGIN
    -- A data-only dump restores cfdb's tables too, before or after this one.
    IF current_setting('check_function_bodies') = 'off' THEN
        IF cfdb._restoring() OR current_setting('row_security') = 'off'
           AND NOT EXISTS (SELECT FROM cfdb._follows) THEN
            RETURN;
        END IF;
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
    INSERT INTO cfdb._inbox (follow, kind, key)
    SELECT follow, CASE WHEN key IS NULL THEN 'table' ELSE kind END, key
    FROM (SELECT old_key WHERE operation <> 'INSERT' UNION SELECT new_key WHERE operation <> 'DELETE') keys (key);
    PERFORM cfdb._keep_up_at_commit();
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

-- Row triggers, since only those also see writes made straight to a partition. They name no column
-- to PostgreSQL, so they stand in the way of no ALTER TABLE.
CREATE OR REPLACE FUNCTION cfdb._create_triggers(f cfdb._follows, child regclass, parent regclass)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    routine text := cfdb._trigger_function(f.follow);
BEGIN
    PERFORM cfdb._alter_gently(
        cfdb._drop_triggers_sql(f.follow)
        || format($create$
               CREATE FUNCTION %s RETURNS trigger LANGUAGE plpgsql @definer@ AS 'BEGIN
                   PERFORM cfdb._note_write(%s, TG_OP, TG_ARGV[0], TG_ARGV[1]::text[], OLD, NEW);
                   RETURN NULL;
               END';$create$, routine, f.follow)
        || string_agg(format(
               'CREATE TRIGGER %1$I AFTER INSERT OR UPDATE OR DELETE ON %3$s
                FOR EACH ROW EXECUTE FUNCTION %4$s(%5$L, %6$L);
                CREATE TRIGGER %2$I AFTER TRUNCATE ON %3$s EXECUTE FUNCTION %4$s(%5$L, %6$L);',
               cfdb._trigger_name(f.follow, kind), cfdb._trigger_name(f.follow, kind || '_truncate'),
               relation, left(routine, -2), kind, keys), ''))
    FROM (VALUES ('parent', parent, f.parent_keys), ('row', child, f.keys)) watched (kind, relation, keys)
    WHERE relation IS NOT NULL;
    PERFORM cfdb._make_private('ROUTINE ' || routine, coalesce(proacl, acldefault('f', proowner)), proowner)
    FROM pg_proc WHERE oid = routine::regprocedure;
END $$;
