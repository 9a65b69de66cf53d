-- The application's views, columns, functions, keys and triggers that dropping cfdb would take along.
CREATE OR REPLACE FUNCTION cfdb._dependents() RETURNS SETOF text
LANGUAGE sql STABLE AS $$
    WITH ours AS (
        SELECT CASE kind WHEN 'ROUTINE' THEN 'pg_proc' ELSE 'pg_class' END::regclass::oid AS classid, oid
        FROM cfdb._objects()
    ), types AS (
        SELECT 'pg_type'::regclass::oid, unnest(ARRAY[oid, typarray]) FROM pg_type
        WHERE ('pg_class'::regclass::oid, typrelid) IN (TABLE ours)
    )
    SELECT DISTINCT replace(pg_describe_object(classid, objid, objsubid), 'rule _RETURN on ', '')
    FROM pg_depend link
    WHERE deptype = 'n' AND (refclassid, refobjid) IN (TABLE ours UNION ALL TABLE types)
      AND (classid, objid) NOT IN (TABLE ours)
      -- Rules, triggers and constraints belong to their table.
      AND NOT EXISTS (SELECT FROM pg_depend part
                      WHERE (part.classid, part.objid) = (link.classid, link.objid) AND part.deptype IN ('a', 'i')
                        AND (part.refclassid, part.refobjid) IN (TABLE ours))
    ORDER BY 1
$$;

-- The statements that remove all of cfdb's objects. Those on the application's tables come last, so
-- that these are not locked while a reader of cfdb's is waited for.
CREATE OR REPLACE FUNCTION cfdb._uninstall_sql() RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    dependents text := (SELECT string_agg(dependent, ', ') FROM cfdb._dependents() dependent);
BEGIN
    IF dependents IS NOT NULL THEN
        PERFORM cfdb._refuse(format('These depend on cfdb: %s. Drop them, then uninstall.', dependents));
    END IF;
    RETURN (SELECT string_agg(format('DROP %s IF EXISTS %s CASCADE;', kind, targets), '' ORDER BY kind DESC)
            FROM (SELECT kind, string_agg(target, ', ') AS targets FROM cfdb._objects() GROUP BY kind
                  UNION ALL
                  SELECT 'TYPE', string_agg('cfdb.' || name, ', ') FROM unnest(@types@) name
                  UNION ALL
                  SELECT 'FUNCTION', string_agg(oid::regprocedure::text, ', ') FROM pg_proc
                  WHERE pronamespace = '@schema@'::regnamespace AND proname ~ '^_(on_followed_write|read_followed)_[0-9]+$') kinds
            WHERE targets IS NOT NULL);
END $$;
