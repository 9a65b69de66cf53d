-- Brings the follows of an earlier version up to date.
DO $$
DECLARE
    f cfdb._follows;
BEGIN
    FOR f IN SELECT * FROM cfdb._follows WHERE to_regprocedure(cfdb._trigger_function(follow)) IS NOT NULL LOOP
        EXECUTE cfdb._trigger_function_sql(f.follow, ARRAY(
            SELECT part::regclass FROM cfdb._follow_parts JOIN pg_class ON oid = part
            WHERE follow = f.follow AND (is_root OR NOT relispartition)));
        UPDATE cfdb._follows SET comparisons = cfdb._comparisons(f) WHERE follow = f.follow AND layout IS NULL;
        PERFORM cfdb._seal_rows(array_agg(ctid), NULL, 'forgotten') FROM cfdb._mirror
        WHERE f.layout IS NULL AND follow = f.follow AND state = 'forgotten' AND seal IS NULL;
    END LOOP;
END $$;
