-- The mirror has locks of its own, so that commits apply their rows while the worker has the upkeep lock.

-- For work of any length. Commits leave their rows in the inbox meanwhile.
CREATE OR REPLACE FUNCTION cfdb._lock_mirror() RETURNS void
LANGUAGE sql AS $$ SELECT cfdb._lock_upkeep(), cfdb._wait_for_lock(4) $$;

-- Whether this commit is to apply the inbox, which it does once. Each commit's turn is short, so one that
-- has followed rows of its own waits for the others.
CREATE OR REPLACE FUNCTION cfdb._take_inbox_turn() RETURNS boolean
LANGUAGE plpgsql @by_index@ SET lock_timeout = '200ms' AS $$
DECLARE
    state text := current_setting('cfdb_@schema_key@.following', true);
BEGIN
    PERFORM set_config('cfdb_@schema_key@.following', 'applied', true);
    IF state = 'applied' OR state IS DISTINCT FROM 'noted' AND NOT EXISTS (SELECT FROM cfdb._inbox WHERE deferred = false) THEN
        RETURN false;
    ELSIF NOT pg_try_advisory_xact_lock_shared(@schema_key@, 4) THEN
        RETURN false;
    ELSIF state = 'noted' THEN
        PERFORM pg_advisory_xact_lock(@schema_key@, 5);
        RETURN true;
    END IF;
    RETURN pg_try_advisory_xact_lock(@schema_key@, 5);
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    PERFORM set_config('cfdb_@schema_key@.following', 'applied', true);
    RETURN false;
END $$;
