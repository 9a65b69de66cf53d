-- Ratings have no foreign keys, which would make writers wait behind deletes. Triggers cascade.
CREATE OR REPLACE FUNCTION cfdb._cascade_@side@_delete(ids text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF '@side@' = 'item' AND EXISTS (SELECT FROM cfdb.item_aliases WHERE item_id = ANY (ids)) THEN
        WITH dropped AS (DELETE FROM cfdb.item_aliases WHERE item_id = ANY (ids) RETURNING alias)
        SELECT ids || array_agg(alias) INTO ids FROM dropped;
    END IF;
    @each table in feedback_tables@ DELETE FROM cfdb.@table@ WHERE @side@_id = ANY (ids); @end@
    @each table in shown_tables@ DELETE FROM cfdb.@table@ WHERE '@side@' = 'user' AND user_id = ANY (ids); @end@
    PERFORM cfdb._log_notice('deleted', '@side@', ids);
END $$;

CREATE OR REPLACE FUNCTION cfdb._cascade_@side@s() RETURNS trigger
LANGUAGE plpgsql @definer@ AS $$
BEGIN
    IF TG_OP = 'UPDATE' THEN
        PERFORM cfdb._move_@side@(OLD.@side@_id, NEW.@side@_id),
                cfdb._log_notice('deleted', '@side@', ARRAY[OLD.@side@_id]);
        IF '@side@' = 'item' THEN
            UPDATE cfdb.item_aliases SET item_id = NEW.@side@_id WHERE item_id = OLD.@side@_id;
        END IF;
    ELSIF TG_OP = 'TRUNCATE' THEN
        PERFORM cfdb._cascade_@side@_delete(ARRAY(
            SELECT @side@_id FROM cfdb._@side@_lists
            @each table in feedback_tables@ UNION SELECT @side@_id FROM cfdb.@table@ WHERE @side@_id IS NOT NULL @end@
            @each table in shown_tables@ UNION SELECT user_id FROM cfdb.@table@ WHERE '@side@' = 'user' AND user_id IS NOT NULL @end@
            UNION SELECT user_id FROM cfdb._set_aside WHERE '@side@' = 'user'
            UNION SELECT item_id FROM cfdb.item_aliases WHERE '@side@' = 'item'));
        PERFORM cfdb._log_notice('truncated', 'item', '{""}');
    ELSIF EXISTS (SELECT FROM old_rows)
          AND current_setting('cfdb_@schema_key@.retiring', true) IS DISTINCT FROM 'on' THEN
        PERFORM cfdb._cascade_@side@_delete(ARRAY(SELECT @side@_id FROM old_rows));
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER cascade_deletes AFTER DELETE ON cfdb.@side@s
REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION cfdb._cascade_@side@s();

CREATE OR REPLACE TRIGGER cascade_new_id AFTER UPDATE ON cfdb.@side@s
FOR EACH ROW WHEN (NEW.@side@_id <> OLD.@side@_id) EXECUTE FUNCTION cfdb._cascade_@side@s();

CREATE OR REPLACE TRIGGER cascade_truncate AFTER TRUNCATE ON cfdb.@side@s
FOR EACH STATEMENT EXECUTE FUNCTION cfdb._cascade_@side@s();
