-- Asks for upkeep when this transaction commits. Above READ COMMITTED the snapshot is too old to
-- refresh anything from, so the log is left for others. So it is under overload, when the worker's kernel
-- does for all writers what each would do slowly for itself.
CREATE OR REPLACE FUNCTION cfdb._keep_up_at_commit() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT cfdb._sees_latest_commits() OR current_setting('cfdb_@schema_key@.hooked', true) = 'on' THEN
        RETURN;
    END IF;
    IF NOT EXISTS (SELECT FROM cfdb._worker WHERE overloaded_until > clock_timestamp()) THEN
        PERFORM set_config('cfdb_@schema_key@.hooked', 'on', true), cfdb._fire_hook(false);
    END IF;
END $$;

-- Asks only that this transaction's followed rows be applied when it commits.
CREATE OR REPLACE FUNCTION cfdb._apply_at_commit() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('cfdb_@schema_key@.following', true) IS DISTINCT FROM 'noted' THEN
        PERFORM set_config('cfdb_@schema_key@.following', 'noted', true), cfdb._fire_hook(false);
    END IF;
END $$;

-- Adds to the number of rows that this transaction has logged, and returns it.
CREATE OR REPLACE FUNCTION cfdb._count_logged(more bigint) RETURNS bigint
LANGUAGE sql AS $$
    SELECT set_config('cfdb_@schema_key@.logged',
                      (more + coalesce(nullif(current_setting('cfdb_@schema_key@.logged', true), '')::bigint, 0))::text,
                      true)::bigint
$$;

-- The row is only there to fire the deferred trigger.
CREATE OR REPLACE FUNCTION cfdb._fire_hook(is_second boolean) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    place tid;
BEGIN
    INSERT INTO cfdb._commit_hooks VALUES (is_second) RETURNING ctid INTO place;
    DELETE FROM cfdb._commit_hooks WHERE ctid = place;
END $$;

-- Fires twice. At a real commit the second firing comes after the first has returned; under SET
-- CONSTRAINTS IMMEDIATE it is nested inside it, and the lock would be held for who knows how long.
CREATE OR REPLACE FUNCTION cfdb._on_commit() RETURNS trigger
LANGUAGE plpgsql @definer@ SET lock_timeout = 0 AS $$
DECLARE
    wrote_directly boolean := coalesce(current_setting('cfdb_@schema_key@.hooked', true) = 'on', false);
    followed boolean := coalesce(current_setting('cfdb_@schema_key@.following', true) = 'noted', false);
    step text;
BEGIN
    IF current_setting('transaction_read_only')::boolean OR NOT (wrote_directly OR followed) THEN
        RETURN NULL;
    ELSIF NOT NEW.second THEN
        PERFORM cfdb._fire_hook(true);
        RETURN NULL;
    END IF;
    IF pg_trigger_depth() = 1 AND coalesce(current_query(), '') !~* '[[:<:]]prepare[[:space:]]+transaction[[:>:]]' THEN
        PERFORM set_config('cfdb_@schema_key@.hooked', 'on', true);
        -- A failure to keep up must not undo the followed rows.
        FOREACH step IN ARRAY ARRAY['follow', 'keep up'] LOOP
            BEGIN
                PERFORM cfdb._stop_waiting(), cfdb._require_every_row();
                IF step = 'follow' THEN
                    PERFORM cfdb._apply_inbox();
                ELSE
                    PERFORM cfdb._keep_up(wrote_directly);
                END IF;
            EXCEPTION
                -- A lock timeout that fires just as the lock is granted can be reported as a cancel.
                WHEN lock_not_available OR query_canceled THEN
                    EXIT;
                WHEN OTHERS THEN
                    RAISE WARNING 'cfdb left its upkeep queued: %', SQLERRM;
                    EXIT;
            END;
        END LOOP;
    END IF;
    IF followed THEN
        -- Nothing catches a failure here, so a table that is growing must be waited for.
        SET LOCAL lock_timeout = 0;
        INSERT INTO cfdb._inbox SELECT entry.* FROM cfdb._follows f, cfdb._take_held_keys(f.follow) entry;
    END IF;
    PERFORM set_config('cfdb_@schema_key@.hooked', 'off', true), set_config('cfdb_@schema_key@.following', 'off', true);
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS on_commit ON cfdb._commit_hooks;
CREATE CONSTRAINT TRIGGER on_commit AFTER INSERT ON cfdb._commit_hooks
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION cfdb._on_commit();

CREATE OR REPLACE FUNCTION cfdb._log_notice(kind text, side text, ids text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO cfdb._notices (kind, side, id) SELECT kind, side, unnest(ids);
    IF FOUND THEN
        PERFORM cfdb._count_logged(cardinality(ids)), cfdb._keep_up_at_commit();
    END IF;
END $$;
