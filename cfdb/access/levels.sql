-- Inside a function that runs as its owner, the caller is the role that the session has set or
-- logged in as.
CREATE OR REPLACE FUNCTION cfdb._caller() RETURNS name
LANGUAGE sql STABLE AS $$ SELECT coalesce(nullif(current_setting('role'), 'none')::name, session_user) $$;

CREATE OR REPLACE FUNCTION cfdb._level_allows(routine text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pg_has_role(cfdb._caller(), current_user, 'USAGE') OR EXISTS (
        SELECT FROM cfdb.grants
        WHERE pg_has_role(cfdb._caller(), role, 'USAGE') AND cfdb._privileges(level, 'ROUTINE', routine) IS NOT NULL);
END $$;

-- Refuses a caller who can run a function without having its level. One who cannot run it has come
-- through another function, whose owner may. Upkeep at a commit is the owner's, whoever commits.
CREATE OR REPLACE FUNCTION cfdb._require_level(routine text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF cfdb._level_allows(routine)
       OR pg_trigger_depth() > 0 AND starts_with(routine, '_') AND routine <> ALL (@owners_alone@) THEN
        RETURN;
    ELSIF EXISTS (SELECT FROM pg_proc WHERE proname = routine::name AND pronamespace = '@schema@'::regnamespace
                    AND prosecdef AND has_function_privilege(cfdb._caller(), oid, 'EXECUTE')) THEN
        RAISE insufficient_privilege USING MESSAGE = format('%s has no access level for %s', cfdb._caller(), routine);
    END IF;
END $$;

-- Other callers get lists from which ratings cannot be read back.
CREATE OR REPLACE FUNCTION cfdb._may_read_ratings() RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT has_table_privilege(cfdb._caller(), 'cfdb.ratings'::regclass, 'SELECT') $$;

-- Refuses what would show ratings to a role that may not read them, unless they are its own user's.
CREATE OR REPLACE FUNCTION cfdb._require_ratings_access(what text, user_id text DEFAULT NULL) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF cfdb._may_read_ratings() THEN
        RETURN NULL;
    ELSIF (cfdb._level_allows('my_ratings') AND user_id = cfdb._own_user()) IS NOT TRUE THEN
        RAISE insufficient_privilege USING MESSAGE = what || ' reveals ratings and needs the write level';
    END IF;
    RETURN NULL;
END $$;

-- Whatever a long list lacks is what its user has seen.
CREATE OR REPLACE FUNCTION cfdb._check_depth(user_id text, depth integer, excluded integer) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN user_id IS NOT NULL AND depth + coalesce(excluded, 0) > @max_shown@ THEN
        cfdb._require_ratings_access('a list whose n, offset and exclude add up to more than @max_shown@', user_id) END
$$;

-- Whether no neighbor has more than a quarter of the vote. Otherwise the votes are one person's ratings.
CREATE OR REPLACE FUNCTION cfdb._is_crowd(similarities float8[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT 4 * max(similarity) <= sum(similarity) FROM unnest(similarities) similarity $$;
