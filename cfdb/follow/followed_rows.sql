-- Counts a user's rows in a table.
CREATE OR REPLACE FUNCTION cfdb._count_rows(tables text, condition text, id text) RETURNS bigint
LANGUAGE plpgsql STABLE SET row_security = off AS $$
DECLARE
    total bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM %s WHERE %s', tables, condition) INTO total USING id;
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
    name text;
    condition text;
    counts jsonb := '{}';
BEGIN
    FOR f IN SELECT * FROM cfdb._follows WHERE NOT catalog AND cfdb._followed_table(follow, 'row') IS NOT NULL LOOP
        table_name := cfdb._followed_table(f.follow, 'row');
        holder := cfdb._followed_table(f.follow, CASE f.columns -> 'user' ->> 0 WHEN '1' THEN 'row' ELSE 'parent' END);
        name := f.columns -> 'user' ->> 1;
        f.comparisons := cfdb._comparisons(f);
        -- Comparing in the column's own type lets an index serve.
        condition := CASE WHEN f.comparisons ? 'user'
            THEN cfdb._equals_sql(f, holder, name, cfdb._column_sql(f, 'user'), '$1')
            ELSE format('%1$s = $1::%2$s AND %1$s::text = $1', cfdb._column_sql(f, 'user'),
                        cfdb._column_type(holder, name)) END;
        BEGIN
            counts := counts || jsonb_build_object(
                table_name, cfdb._count_rows(cfdb._tables_sql(f), condition, id));
            IF holder::text <> table_name THEN
                counts := counts || jsonb_build_object(holder, cfdb._count_rows(
                    format('%s %I', holder, f.aliases[2]), condition, id));
            END IF;
        EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
            counts := counts || jsonb_build_object(table_name, NULL);
        END;
    END LOOP;
    RETURN QUERY SELECT key, value::bigint FROM jsonb_each_text(counts) WHERE value IS DISTINCT FROM '0' ORDER BY 1;
END $$;
