-- cfdb's own tables, views and functions, in a schema that it may share with the application.
-- Functions are known by their comment, since an application may overload a name such as `rate`.
CREATE OR REPLACE FUNCTION cfdb._objects()
RETURNS TABLE (oid oid, kind text, name text, target text, acl aclitem[], owner oid)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT oid, CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, relname, oid::regclass::text, relacl, relowner
    FROM pg_class WHERE relnamespace = '@schema@'::regnamespace AND relname = ANY (@relations@)
    UNION ALL
    SELECT oid, 'ROUTINE', regexp_replace(proname, '^_earlier_', ''), oid::regprocedure::text,
           coalesce(proacl, acldefault('f', proowner)), proowner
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

-- Beside its successor, an earlier form of a public function would make calls ambiguous. Dropping it
-- would fail the calls that have already found it, and the application's views. So it is renamed and
-- passes its arguments on, until an upgrade finds that nothing depends on it.
CREATE OR REPLACE FUNCTION cfdb._retire_routine(routine pg_proc) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF routine.proname = ANY (@public_functions@) THEN
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', routine.oid::regprocedure, '_earlier_' || routine.proname);
        EXECUTE format('CREATE OR REPLACE FUNCTION cfdb.%I(%s) RETURNS %s LANGUAGE sql %s AS %L',
                       '_earlier_' || routine.proname, pg_get_function_arguments(routine.oid),
                       pg_get_function_result(routine.oid), CASE routine.provolatile WHEN 's' THEN 'STABLE' END,
                       format('SELECT * FROM cfdb.%I(%s)', routine.proname,
                              (SELECT string_agg(format('%1$I => %1$I', name), ', ')
                               FROM unnest(routine.proargnames[:routine.pronargs]) name)));
    ELSIF NOT EXISTS (SELECT FROM pg_depend WHERE refobjid = routine.oid AND starts_with(routine.proname, '_earlier_')) THEN
        EXECUTE format('DROP ROUTINE %s', routine.oid::regprocedure);
    END IF;
END $$;

-- The last step of every install. `earlier` holds the objects that were there before it, whose
-- hand-made grants stay.
CREATE OR REPLACE FUNCTION cfdb._finish_install(earlier oid[]) RETURNS void
LANGUAGE plpgsql SET check_function_bodies = off AS $$
DECLARE
    defined oid[] := ARRAY(
        SELECT oid FROM pg_proc WHERE pronamespace = '@schema@'::regnamespace AND proname = ANY (@functions@)
          AND xmin = (SELECT xmin FROM pg_proc WHERE oid = 'cfdb._version'::regproc));
BEGIN
    PERFORM cfdb._retire_routine(pg_proc) FROM pg_proc
    WHERE oid IN (SELECT oid FROM cfdb._objects() WHERE kind = 'ROUTINE') AND oid <> ALL (defined);
    EXECUTE (SELECT string_agg(format('COMMENT ON ROUTINE %s IS ''Part of cfdb''', routine::regprocedure), ';')
             FROM unnest(defined) routine);
    PERFORM cfdb._make_private(replace(kind, 'VIEW', 'TABLE') || ' ' || target, acl, owner)
    FROM cfdb._objects() WHERE oid <> ALL (earlier);
    PERFORM cfdb._revoke_from_public();
    PERFORM cfdb._give_level(role, level) FROM cfdb.grants;
END $$;
