CREATE OR REPLACE FUNCTION cfdb._note_forgotten() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO cfdb._inbox (follow, kind, key)
    SELECT 0, 'forgotten', to_jsonb(NEW.id)
    WHERE NOT cfdb._restoring() AND EXISTS (SELECT FROM cfdb._follows WHERE NOT catalog);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER note_forgotten AFTER INSERT ON cfdb._events
FOR EACH ROW WHEN (NEW.kind = 'deleted' AND NEW.side = 'user') EXECUTE FUNCTION cfdb._note_forgotten();

-- Drops the rows that were written before their user was forgotten. The note stays for as long as an
-- older entry does, since applying that could bring the user back.
CREATE OR REPLACE FUNCTION cfdb._forget_mirrored() RETURNS void
LANGUAGE plpgsql @by_index@ SET lock_timeout = 0 AS $$
DECLARE
    notes tid[] := ARRAY(SELECT ctid FROM cfdb._inbox WHERE deferred = false AND follow = 0);
    dropped record;
BEGIN
    IF notes = '{}' THEN
        RETURN;
    END IF;
    PERFORM cfdb._stop_waiting();
    WITH taken AS (
        DELETE FROM cfdb._mirror USING cfdb._inbox note
        WHERE note.ctid = ANY (notes) AND user_id = note.key #>> '{}' AND seen_at <= logged_at
        RETURNING user_id, item_id, state
    )
    SELECT array_agg(user_id) AS users, array_agg(item_id) AS items INTO dropped FROM taken WHERE state = 'used';
    PERFORM cfdb._settle_ratings(dropped.users, dropped.items);
    DELETE FROM cfdb._inbox
    WHERE ctid = ANY (notes) AND logged_at < (
        SELECT coalesce(min(oldest.logged_at), 'infinity')
        FROM cfdb._follows f, unnest('{false, true}'::boolean[]) postponed, unnest('{row, parent, table}'::text[]) wanted,
             LATERAL (SELECT logged_at FROM cfdb._inbox
                      WHERE deferred = postponed AND follow = f.follow AND kind = wanted
                      ORDER BY logged_at LIMIT 1) oldest);
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    NULL;
END $$;

-- Counts a user's rows in a table. Comparing in the column's own type lets an index serve.
CREATE OR REPLACE FUNCTION cfdb._count_rows(tables text, user_column text, type text, id text) RETURNS bigint
LANGUAGE plpgsql STABLE SET row_security = off AS $$
DECLARE
    total bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM %1$s WHERE %2$s = $1::%3$s AND %2$s::text = $1', tables, user_column, type)
    INTO total USING id;
    RETURN total;
EXCEPTION WHEN data_exception THEN
    RETURN 0;  -- The column cannot hold such an id.
END $$;

-- The application's own rows that name a user, filtered out or not. To erase the person, delete them.
-- The count is null for a table that cannot be read.
CREATE OR REPLACE FUNCTION cfdb.followed_rows(user_id text) RETURNS TABLE (table_name text, row_count bigint)
LANGUAGE plpgsql STABLE @definer@ @portable@ AS $$
DECLARE
    id text := cfdb._checked_id(user_id, 'user_id');
    f cfdb._follows;
    holder regclass;
    type text;
    counts jsonb := '{}';
BEGIN
    FOR f IN SELECT * FROM cfdb._follows WHERE NOT catalog AND cfdb._followed_table(follow, 'row') IS NOT NULL LOOP
        table_name := cfdb._followed_table(f.follow, 'row');
        holder := cfdb._followed_table(f.follow, CASE f.columns -> 'user' ->> 0 WHEN '1' THEN 'row' ELSE 'parent' END);
        type := cfdb._column_type(holder, f.columns -> 'user' ->> 1);
        BEGIN
            counts := counts || jsonb_build_object(
                table_name, cfdb._count_rows(cfdb._tables_sql(f), cfdb._column_sql(f, 'user'), type, id));
            IF holder::text <> table_name THEN
                counts := counts || jsonb_build_object(holder, cfdb._count_rows(
                    format('%s %I', holder, f.aliases[2]), cfdb._column_sql(f, 'user'), type, id));
            END IF;
        EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
            counts := counts || jsonb_build_object(table_name, NULL);
        END;
    END LOOP;
    RETURN QUERY SELECT key, value::bigint FROM jsonb_each_text(counts) WHERE value IS DISTINCT FROM '0' ORDER BY 1;
END $$;
