CREATE OR REPLACE VIEW cfdb.grants AS
SELECT pg_get_userbyid(grantee)::text AS role, attname::text AS level
FROM pg_attribute, aclexplode(attacl) WHERE attrelid = 'cfdb._levels'::regclass AND grantee <> 0;

-- The privileges of a level on one object, or null.
CREATE OR REPLACE FUNCTION cfdb._privileges(level text, kind text, name text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN name = ANY (@owners_alone@) THEN NULL
        WHEN level = 'administer' AND kind = 'TABLE'
             AND name NOT IN ('_follows', '_inbox', '_mirror', '_alembic_version')
        THEN 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE'
             || CASE WHEN current_setting('server_version_num')::integer >= 170000 THEN ', MAINTAIN' ELSE '' END
        WHEN level = 'write' AND name = ANY (@writable@) THEN 'SELECT, INSERT, UPDATE, DELETE'
        WHEN level = 'administer' OR @usable@ -> level ? name
        THEN CASE kind WHEN 'ROUTINE' THEN 'EXECUTE' ELSE 'SELECT' END END
$$;

-- A view runs its functions with the reader's rights. The immutable ones only compute, so every
-- level that reads views gets them.
CREATE OR REPLACE FUNCTION cfdb._level_privileges(level text)
RETURNS TABLE (kind text, target text, privileges text) LANGUAGE sql STABLE AS $$
    SELECT kind, target, privileges
    FROM cfdb._objects() object,
         coalesce(cfdb._privileges(level, kind, name),
                  (SELECT 'EXECUTE' FROM pg_proc WHERE oid = object.oid AND kind = 'ROUTINE' AND level <> 'own'
                     AND provolatile = 'i' AND NOT prosecdef)) privileges
    WHERE privileges IS NOT NULL
$$;

CREATE OR REPLACE FUNCTION cfdb._give_level(role text, level text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (
        SELECT string_agg(format('GRANT %s ON %s %s TO %I', privileges, replace(kind, 'VIEW', 'TABLE'), target, role), ';')
        FROM cfdb._level_privileges(level));
    EXECUTE format('GRANT SELECT (%I) ON cfdb._levels TO %I', level, role);
END $$;

-- A restore without privileges gives every function to PUBLIC.
CREATE OR REPLACE FUNCTION cfdb._revoke_from_public() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (SELECT coalesce(string_agg(format('REVOKE ALL ON %s %s FROM PUBLIC CASCADE',
                                               replace(kind, 'VIEW', 'TABLE'), target), ';'), '')
             FROM cfdb._objects() WHERE 0 IN (SELECT grantee FROM aclexplode(acl)));
END $$;

-- A line for each role that holds more than its level gives.
CREATE OR REPLACE FUNCTION cfdb._access_problems() RETURNS SETOF text
LANGUAGE sql STABLE AS $$
    SELECT format('grants: %s has privileges beyond its level on %s%s; %s', coalesce(role, 'PUBLIC'),
                  array_to_string(names[:5], ', '),
                  ' and ' || nullif(greatest(cardinality(names) - 5, 0), 0) || ' more',
                  CASE WHEN role IS NULL THEN '`cfdb migrate` revokes them' ELSE '`cfdb grant` replaces them' END)
    FROM (SELECT role, array_agg(DISTINCT name) AS names
          FROM (SELECT CASE WHEN grantee <> 0 THEN pg_get_userbyid(grantee)::text END AS role, target, privilege_type
                FROM cfdb._objects(), aclexplode(acl) WHERE grantee <> owner
                EXCEPT
                SELECT role, target, string_to_table(privileges, ', ')
                FROM cfdb.grants, cfdb._level_privileges(level)) extra
          JOIN cfdb._objects() USING (target) GROUP BY role) stray
    ORDER BY role NULLS FIRST
$$;

-- Sets a role's level: own, recommend, write, administer or none. It replaces whatever the role had been
-- granted on cfdb's objects, and lasts through upgrades. Only the owner can call it.
CREATE OR REPLACE FUNCTION cfdb.grant(role text, level text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee oid := (SELECT oid FROM pg_roles WHERE rolname = role);
BEGIN
    PERFORM cfdb._check_choice(level, '{own, recommend, write, administer, none}', 'level');
    IF grantee IS NULL THEN
        PERFORM cfdb._refuse(format('there is no role %L; make it with CREATE ROLE first', role));
    ELSIF grantee = (SELECT relowner FROM pg_class WHERE oid = 'cfdb.ratings'::regclass) THEN
        PERFORM cfdb._refuse(format('%L owns cfdb and can do everything; grant levels to other roles', role));
    END IF;
    -- Two sessions that change the same privileges at once would fail. Migrations hold this lock too.
    PERFORM pg_advisory_xact_lock(@schema_key@, 0);
    PERFORM cfdb._revoke_from_public();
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
