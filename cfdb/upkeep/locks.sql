-- A schema's advisory locks: 0 for upgrades and grants, 1 for upkeep, 2 for builds, 3 for the worker,
-- 4 for the mirror and 5 for its inbox.

-- Only the holder of the upkeep lock changes a cache. Writers only ever try it.
CREATE OR REPLACE FUNCTION cfdb._try_upkeep_lock() RETURNS boolean
LANGUAGE sql AS $$ SELECT pg_try_advisory_xact_lock(@schema_key@, 1) $$;

-- A snapshot older than the lock would miss what its last holder wrote.
CREATE OR REPLACE FUNCTION cfdb._sees_latest_commits() RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT current_setting('transaction_isolation') IN ('read committed', 'read uncommitted')
$$;

-- A cache computed from the rows that row security shows would be wrong for everyone.
CREATE OR REPLACE FUNCTION cfdb._require_every_row() RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF row_security_active('cfdb.ratings'::regclass) OR row_security_active('cfdb.users'::regclass)
       OR row_security_active('cfdb.items'::regclass) OR row_security_active('cfdb.dismissals'::regclass)
       OR row_security_active('cfdb.events'::regclass) THEN
        RAISE insufficient_privilege USING MESSAGE = format(
            'row security can hide rows of cfdb''s tables from %s; use a role that bypasses it', current_user);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cfdb._wait_for_lock(number integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT cfdb._sees_latest_commits() THEN
        PERFORM cfdb._refuse('caches can only be rebuilt in a READ COMMITTED transaction; '
                             'make this call outside the current one');
    END IF;
    PERFORM cfdb._require_every_row(), pg_advisory_xact_lock(@schema_key@, number);
END $$;

CREATE OR REPLACE FUNCTION cfdb._lock_upkeep() RETURNS void
LANGUAGE sql AS $$ SELECT cfdb._wait_for_lock(1) $$;

-- Builds and changes of settings take turns. Take this one before the upkeep lock.
CREATE OR REPLACE FUNCTION cfdb._lock_builds() RETURNS void
LANGUAGE sql AS $$ SELECT cfdb._wait_for_lock(2) $$;

-- Makes the rest of a block give up on any lock at once, even the brief ones with which a table grows
-- or is vacuumed. Leaving the block by an error undoes this, so its handler is safe from them.
-- Declare the calling function with `SET lock_timeout`, which undoes it on return.
CREATE OR REPLACE FUNCTION cfdb._stop_waiting() RETURNS text
LANGUAGE sql AS $$ SELECT set_config('lock_timeout', '1ms', true) $$;
