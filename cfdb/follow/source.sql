-- Writes the query that reads a followed table. It is written afresh for each use and stored nowhere,
-- so nothing of cfdb's depends on the application's columns.

CREATE OR REPLACE FUNCTION cfdb._column_type(relation regclass, name text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT format_type(atttypid, atttypmod) FROM pg_attribute
            WHERE attrelid = relation AND attname = name::name AND attnum > 0 AND NOT attisdropped);
END $$;

CREATE OR REPLACE FUNCTION cfdb._column_sql(f cfdb._follows, role text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT quote_ident(f.aliases[(f.columns -> role ->> 0)::integer]) || '.'
           || quote_ident(f.columns -> role ->> 1)
$$;

-- Values pass through JSON, so that any column type works and a bad value is a null, not an error.
CREATE OR REPLACE FUNCTION cfdb._as_id(value text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN octet_length(value) BETWEEN 1 AND @max_id_bytes@ THEN value END $$;

CREATE OR REPLACE FUNCTION cfdb._as_number(value jsonb) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN jsonb_typeof(value) = 'boolean' THEN value::boolean::integer
                WHEN jsonb_typeof(value) = 'number' THEN value::float8
                WHEN value #>> '{}' ~ '^[[:space:]]*[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)[[:space:]]*$' THEN (value #>> '{}')::float8 END
$$;

CREATE OR REPLACE FUNCTION cfdb._as_moment(value jsonb) RETURNS timestamptz
LANGUAGE sql STABLE AS $$
    SELECT CASE jsonb_typeof(value) WHEN 'number' THEN to_timestamp(value::float8)
                                    ELSE (value #>> '{}')::timestamptz END
$$;

CREATE OR REPLACE FUNCTION cfdb._as_tags(value jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT tag #>> '{}' FROM jsonb_path_query(value, 'lax $[*] ? (@ != null)') tag)
$$;

-- The FROM clause: the table, and its parent if it has one.
CREATE OR REPLACE FUNCTION cfdb._tables_sql(f cfdb._follows) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    child regclass := cfdb._followed_table(f.follow, 'row');
    parent regclass := CASE WHEN f.links IS NOT NULL THEN cfdb._followed_table(f.follow, 'parent') END;
BEGIN
    IF child IS NULL OR f.links IS NOT NULL AND parent IS NULL THEN
        RAISE undefined_table USING MESSAGE = 'the table or its parent was dropped, or lost its triggers';
    END IF;
    RETURN format('%s %I', child, f.aliases[1]) || coalesce((
        SELECT format(' LEFT JOIN %s %I ON ', parent, f.aliases[2])
               || string_agg(cfdb._equals_sql(f, parent, target, format('%I.%I', f.aliases[1], link),
                                              format('%I.%I', f.aliases[2], target)), ' AND ')
        FROM unnest(f.links, f.parent_keys) pair (link, target) HAVING count(*) > 0), '');
END $$;

-- The condition that a row's `columns` hold one of the keys in $1, which are values of `targets`.
CREATE OR REPLACE FUNCTION cfdb._wanted_sql(f cfdb._follows, columns text[], relation regclass, targets text[])
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT format('EXISTS (SELECT FROM unnest($1) cfdb_wanted (cfdb_key) WHERE %s)', string_agg(
                cfdb._equals_sql(f, relation, target, format('%I.%I', f.aliases[1], name),
                                 format('(cfdb_key ->> %s)::%s', place - 1,
                                        coalesce(cfdb._column_type(relation, target), 'text'))), ' AND '))
            FROM unnest(columns, targets) WITH ORDINALITY listed (name, target, place));
END $$;

-- Gives the `_mirror` rows of the keys in $1, seen at the times in $2. With `by_scan` it also finds
-- keys that hold a null, which no index lookup does.
CREATE OR REPLACE FUNCTION cfdb._source_sql(f cfdb._follows, by_scan boolean) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    child regclass := cfdb._followed_table(f.follow, 'row');
    alias text := quote_ident(f.aliases[1]);
    key text := cfdb._key_sql(alias, f.keys);
    settings cfdb.settings := (SELECT s FROM cfdb.settings s);
    fields text;
BEGIN
    fields := concat_ws(', ',
        '''title'', ' || cfdb._column_sql(f, 'title') || '::text',
        '''tags'', cfdb._as_tags(pg_catalog.to_jsonb(' || cfdb._column_sql(f, 'tags') || '))',
        '''available'', coalesce(cfdb._as_number(pg_catalog.to_jsonb(' || cfdb._column_sql(f, 'available')
            || ')) > 0, true)');

    RETURN format($query$
        SELECT array_agg((%s, key, parent,
                          CASE WHEN NOT passes THEN 'filtered'
                               WHEN user_id IS NOT NULL AND item_id IS NOT NULL AND rating BETWEEN %L AND %L
                                    AND (rating = 0 OR abs(rating) >= 1e-100)
                                    AND coalesce(rated_at BETWEEN @possible_times@, true)
                               THEN 'used' ELSE 'unusable' END,
                          user_id, item_id, rating, rated_at, fields, seen_at, NULL, NULL)::cfdb._mirror)
        FROM (SELECT %s, %s::jsonb, (%s
                     ) IS TRUE, %s, cfdb._as_id(%s::text), %s::float8, %s::timestamptz, %s::jsonb
              FROM %s WHERE %s OFFSET 0) source (key, parent, passes, user_id, item_id, rating, rated_at, fields)
        JOIN unnest($1, $2) asked (key, seen_at) USING (key)$query$,
        f.follow,
        coalesce(CASE WHEN NOT f.catalog THEN settings.scale[1] END, -@max_rating@),
        coalesce(CASE WHEN NOT f.catalog THEN settings.scale[2] END, @max_rating@),
        key, CASE WHEN f.links IS NULL THEN 'NULL' ELSE cfdb._key_sql(alias, f.links) END,
        coalesce(f.filter, 'true'),
        -- The rows of a catalog belong to the empty user, so that one index serves both kinds.
        coalesce('cfdb._as_id(' || cfdb._column_sql(f, 'user') || '::text)', $empty$''::text$empty$),
        cfdb._column_sql(f, 'item'),
        coalesce('cfdb._as_number(pg_catalog.to_jsonb(' || cfdb._column_sql(f, 'rating') || '))', '1'),
        coalesce('cfdb._as_moment(pg_catalog.to_jsonb(' || cfdb._column_sql(f, 'at') || '))', 'NULL'),
        CASE WHEN f.catalog THEN format('jsonb_build_object(%s)', fields) ELSE 'NULL' END,
        cfdb._tables_sql(f),
        CASE WHEN by_scan THEN key || ' IN (SELECT unnest($1))' ELSE cfdb._wanted_sql(f, f.keys, child, f.keys) END);
END $$;

-- Changes when the mirror may be wrong though no row was written: a column's type, or the scale.
CREATE OR REPLACE FUNCTION cfdb._shape(f cfdb._follows) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    tables regclass[] := ARRAY[cfdb._followed_table(f.follow, 'row'),
                               CASE WHEN f.links IS NOT NULL THEN cfdb._followed_table(f.follow, 'parent') END];
BEGIN
    RETURN (SELECT concat_ws('; ', feedback, scale,
                             ARRAY(SELECT cfdb._column_type(tables[1], name) FROM unnest(f.keys || f.links) name),
                             ARRAY(SELECT cfdb._column_type(tables[(value ->> 0)::integer], value ->> 1)
                                   FROM jsonb_each(f.columns)))
            FROM cfdb.settings);
END $$;

-- Row security raises an error here, where it would otherwise hide rows without a word.
CREATE OR REPLACE FUNCTION cfdb._read_rows(f cfdb._follows, entries cfdb._inbox[]) RETURNS cfdb._mirror[]
LANGUAGE plpgsql @by_scan@ @portable@ SET row_security = off SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keys jsonb[] := ARRAY(SELECT key FROM unnest(entries));
    times timestamptz[] := ARRAY(SELECT logged_at FROM unnest(entries));
    query text := cfdb._source_sql(f, 'null' <@ ANY (keys));
    rows cfdb._mirror[];
BEGIN
    IF f.comparisons ? 'any' AND f.filter IS NOT NULL THEN
        PERFORM set_config('search_path', cfdb._filter_path(f), true);
    END IF;
    EXECUTE query INTO rows USING keys, times;
    RETURN rows;
END $$;

-- The keys of all rows, or of these parents' rows.
CREATE OR REPLACE FUNCTION cfdb._keys(f cfdb._follows, parents jsonb[] DEFAULT NULL) RETURNS SETOF jsonb
LANGUAGE plpgsql @by_scan@ @portable@ SET row_security = off AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT DISTINCT %s FROM %s %I WHERE %s', cfdb._key_sql(quote_ident(f.aliases[1]), f.keys),
        cfdb._followed_table(f.follow, 'row'), f.aliases[1],
        CASE WHEN parents IS NULL THEN 'true'
             ELSE cfdb._wanted_sql(f, f.links, cfdb._followed_table(f.follow, 'parent'), f.parent_keys) END)
    USING parents;
END $$;

CREATE OR REPLACE FUNCTION cfdb._is_larger(relation regclass, bytes bigint) RETURNS boolean
LANGUAGE sql AS $$
    WITH RECURSIVE parts (part) AS (
        SELECT relation::oid UNION SELECT inhrelid FROM pg_inherits JOIN parts ON inhparent = part)
    SELECT sum(pg_relation_size(part)) > bytes FROM parts
$$;

-- Whether finding rows by these columns means scanning a table that is too large for a commit to scan.
CREATE OR REPLACE FUNCTION cfdb._is_slow_to_find(f cfdb._follows, columns text[], has_null boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    child regclass := cfdb._followed_table(f.follow, 'row');
BEGIN
    IF NOT has_null AND EXISTS (
        SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
        WHERE indrelid = child AND indisvalid AND indpred IS NULL AND attname = ANY (columns)
    ) THEN
        RETURN false;
    END IF;
    RETURN cfdb._is_larger(child, 256 * 1024);
END $$;
