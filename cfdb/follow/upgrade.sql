-- Brings the follows of an earlier version up to date.
DO $$
DECLARE
    f cfdb._follows;
BEGIN
    FOR f IN SELECT * FROM cfdb._follows WHERE to_regprocedure(cfdb._trigger_function(follow)) IS NOT NULL LOOP
        EXECUTE cfdb._trigger_function_sql(
            f, cfdb._followed_table(f.follow, 'row'), cfdb._followed_table(f.follow, 'parent'), ARRAY(
            SELECT part::regclass FROM cfdb._follow_parts JOIN pg_class ON oid = part
            WHERE follow = f.follow AND (is_root OR NOT relispartition)));
        CONTINUE WHEN f.layout IS NOT NULL;
        EXECUTE (SELECT coalesce(string_agg(format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', tgrelid::regclass, tgname),
                                            ';'), '')
                 FROM pg_trigger JOIN pg_class ON pg_class.oid = tgrelid
                 WHERE tgfoid = to_regprocedure(cfdb._trigger_function(f.follow)) AND tgparentid = 0 AND tgenabled = 'O'
                   AND tgrelid IN (SELECT part FROM cfdb._follow_parts) AND pg_has_role(relowner, 'USAGE'));
        UPDATE cfdb._follows SET comparisons = cfdb._comparisons(f) WHERE follow = f.follow;
        PERFORM cfdb._seal_rows(array_agg(ctid), NULL, 'forgotten') FROM cfdb._mirror
        WHERE follow = f.follow AND state = 'forgotten' AND seal IS NULL;
    END LOOP;
    FOR f IN SELECT * FROM cfdb._follows known WHERE NOT ended AND problem IS NULL AND shape = cfdb._follow_shape(known) LOOP
        PERFORM cfdb._create_reader(f);
    END LOOP;
END $$;
