CREATE OR REPLACE VIEW cfdb.grants AS
SELECT pg_get_userbyid(grantee)::text AS role, attname::text AS level
FROM pg_attribute, aclexplode(attacl) WHERE attrelid = 'cfdb._levels'::regclass AND grantee <> 0;

-- The privileges of a level on one object, or null. Whatever is not named here is for administer.
CREATE OR REPLACE FUNCTION cfdb._privileges(level text, kind text, name text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN name IN ('follow', 'follow_items', 'unfollow', '_start_following', 'grant', '_levels') THEN NULL
        WHEN kind = 'ROUTINE' THEN CASE
            WHEN level = 'administer'
              OR name IN ('recommend', 'recommend_for', 'recommend_many', 'trending', 'predict',
                          'predict_many', 'similar_items', '_version')
              OR level = 'write' AND name IN (
                     'rate', 'rate_many', 'record', 'unrate', 'dismiss', 'put_item', 'delete_item', 'forget',
                     '_finish_forgetting', 'followed_rows', 'merge_users', 'merge_items', 'trust', 'explain',
                     'similar_users', '_followed_table')
            THEN 'EXECUTE' END
        WHEN level = 'administer' AND kind = 'TABLE'
             AND name NOT IN ('_follows', '_inbox', '_mirror', '_alembic_version')
        THEN 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE'
             || CASE WHEN current_setting('server_version_num')::integer >= 170000 THEN ', MAINTAIN' ELSE '' END
        WHEN level = 'write' AND name IN ('ratings', 'users', 'items', 'dismissals')
        THEN 'SELECT, INSERT, UPDATE, DELETE'
        WHEN level = 'administer'
          OR name IN ('items', 'item_aliases', 'item_stats', 'item_neighbors', 'global_stats', 'settings')
          OR level = 'write' AND name IN ('user_stats', 'user_neighbors', 'status', 'follows', 'unusable_rows')
        THEN 'SELECT' END
$$;

-- A view runs its functions with the reader's rights. The immutable ones only compute, so every
-- level gets them.
CREATE OR REPLACE FUNCTION cfdb._give_level(role text, level text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (
        SELECT string_agg(format('GRANT %s ON %s %s TO %I', privileges, replace(kind, 'VIEW', 'TABLE'), target, role), ';')
        FROM cfdb._objects() object,
             coalesce(cfdb._privileges(level, kind, name),
                      (SELECT 'EXECUTE' FROM pg_proc WHERE oid = object.oid AND kind = 'ROUTINE'
                         AND provolatile = 'i' AND NOT prosecdef)) privileges
        WHERE privileges IS NOT NULL);
    EXECUTE format('GRANT SELECT (%I) ON cfdb._levels TO %I', level, role);
END $$;

-- Sets a role's level: recommend, write, administer or none. It replaces whatever the role had been
-- granted on cfdb's objects, and lasts through upgrades. Only the owner can call it.
CREATE OR REPLACE FUNCTION cfdb.grant(role text, level text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee oid := (SELECT oid FROM pg_roles WHERE rolname = role);
BEGIN
    PERFORM cfdb._check_choice(level, '{recommend, write, administer, none}', 'level');
    IF grantee IS NULL THEN
        PERFORM cfdb._refuse(format('there is no role %L; make it with CREATE ROLE first', role));
    ELSIF grantee = (SELECT relowner FROM pg_class WHERE oid = 'cfdb.ratings'::regclass) THEN
        PERFORM cfdb._refuse(format('%L owns cfdb and can do everything; grant levels to other roles', role));
    END IF;
    -- Two sessions that change the same privileges at once would fail. Migrations hold this lock too.
    PERFORM pg_advisory_xact_lock(@schema_key@, 0);
    EXECUTE (SELECT string_agg(format('REVOKE ALL ON %s %s FROM %I CASCADE', replace(kind, 'VIEW', 'TABLE'), target, role), ';')
             FROM cfdb._objects());
    IF level <> 'none' THEN
        PERFORM cfdb._give_level(role, level);
    END IF;

    IF NOT has_schema_privilege('@schema@'::regnamespace::oid, 'USAGE WITH GRANT OPTION') THEN
        IF level <> 'none' AND NOT has_schema_privilege(grantee, '@schema@'::regnamespace::oid, 'USAGE') THEN
            PERFORM cfdb._refuse(format('the schema''s owner must first run GRANT USAGE ON SCHEMA @schema@ TO %I', role));
        END IF;
    ELSIF level <> 'none' THEN
        EXECUTE format('GRANT USAGE ON SCHEMA @schema@ TO %I', role);
    ELSIF NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = '@schema@'::regnamespace
                        AND relkind IN ('r', 'p', 'v', 'm', 'f') AND relname <> ALL (@relations@)) THEN
        -- Where the schema also holds the application's tables, the role may need it for those.
        EXECUTE format('REVOKE USAGE ON SCHEMA @schema@ FROM %I', role);
    END IF;
END $$;
