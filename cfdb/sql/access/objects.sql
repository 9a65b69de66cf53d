-- cfdb's own tables, views and functions, in a schema that it may share with the application.
-- Functions are known by their comment, since an application may overload a name such as `rate`.
CREATE OR REPLACE FUNCTION cfdb._objects()
RETURNS TABLE (oid oid, kind text, name text, target text, acl aclitem[], owner oid)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT oid, CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, relname, oid::regclass::text, relacl, relowner
    FROM pg_class WHERE relnamespace = '@schema@'::regnamespace AND relname = ANY (@relations@)
    UNION ALL
    SELECT oid, 'ROUTINE', proname, oid::regprocedure::text, coalesce(proacl, acldefault('f', proowner)), proowner
    FROM pg_proc
    WHERE pronamespace = '@schema@'::regnamespace
      AND (proname = ANY (@private_functions@) OR obj_description(oid, 'pg_proc') = 'Part of cfdb')
$$;

-- Takes back what a new object was born with: PUBLIC's right to execute, and default privileges.
CREATE OR REPLACE FUNCTION cfdb._make_private(object text, acl aclitem[], owner oid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    others text := (SELECT string_agg(DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, ', ')
                    FROM aclexplode(acl) WHERE grantee <> owner);
BEGIN
    IF others IS NOT NULL THEN
        EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', object, others);
    END IF;
END $$;

-- The last step of every install. `earlier` holds the objects that were there before it, whose
-- hand-made grants stay.
CREATE OR REPLACE FUNCTION cfdb._finish_install(earlier oid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    defined oid[] := ARRAY(
        SELECT oid FROM pg_proc WHERE pronamespace = '@schema@'::regnamespace AND proname = ANY (@functions@)
          AND xmin = (SELECT xmin FROM pg_proc WHERE oid = 'cfdb._version'::regproc));
    -- An old signature left beside a new one would make calls ambiguous.
    outdated text := (SELECT string_agg(target, ', ') FROM cfdb._objects()
                      WHERE kind = 'ROUTINE' AND oid <> ALL (defined));
BEGIN
    IF outdated IS NOT NULL THEN
        EXECUTE 'DROP ROUTINE ' || outdated;
    END IF;
    EXECUTE (SELECT string_agg(format('COMMENT ON ROUTINE %s IS ''Part of cfdb''', routine::regprocedure), ';')
             FROM unnest(defined) routine);
    PERFORM cfdb._make_private(replace(kind, 'VIEW', 'TABLE') || ' ' || target, acl, owner)
    FROM cfdb._objects() WHERE oid <> ALL (earlier);
    PERFORM cfdb._revoke_from_public();
    PERFORM cfdb._give_level(role, level) FROM cfdb.grants;
END $$;
