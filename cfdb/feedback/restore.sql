-- A data-only dump brings the totals along, ahead of the ratings, so that session's rows must not
-- be counted again. pg_dump's scripts are known by their turning check_function_bodies off.
CREATE OR REPLACE FUNCTION cfdb._note_restore() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.set_config('cfdb_@schema_key@.restoring', 'on', false);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER note_restore AFTER INSERT ON cfdb._changes FOR EACH STATEMENT
WHEN (pg_trigger_depth() = 0 AND current_setting('check_function_bodies') = 'off'
      AND current_setting('row_security') = 'off')
EXECUTE FUNCTION cfdb._note_restore();

CREATE OR REPLACE TRIGGER note_restore AFTER INSERT ON cfdb._global_totals FOR EACH STATEMENT
WHEN (pg_trigger_depth() = 0 AND current_setting('check_function_bodies') = 'off'
      AND current_setting('row_security') = 'off')
EXECUTE FUNCTION cfdb._note_restore();

-- The session may go on to other work, so the statement must also look like a dump's.
CREATE OR REPLACE FUNCTION cfdb._restoring() RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT current_setting('check_function_bodies') = 'off'
       AND current_setting('cfdb_@schema_key@.restoring', true) IS NOT DISTINCT FROM 'on'
       AND current_query() ~ '(?n)^(COPY|INSERT INTO) '
$$;
