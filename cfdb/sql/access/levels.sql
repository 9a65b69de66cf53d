-- Refuses an option that would show ratings to a role that may not read them. Inside a function
-- that runs as its owner, the caller is the role that the session has set or logged in as.
CREATE OR REPLACE FUNCTION cfdb._require_ratings_access(what text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT has_table_privilege(coalesce(nullif(current_setting('role'), 'none'), session_user),
                               'cfdb.ratings', 'SELECT') THEN
        RAISE insufficient_privilege USING MESSAGE = what || ' reveals ratings and needs the write level';
    END IF;
    RETURN NULL;
END $$;
