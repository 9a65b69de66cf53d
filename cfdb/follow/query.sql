-- Writes the query that reads a followed table. It is never stored as a view, so that nothing of
-- cfdb's stands in the way of changing the application's columns.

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
    SELECT ARRAY(SELECT tag #>> '{}' FROM jsonb_path_query(value, 'lax $[*][*] ? (@ != null)') tag)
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

-- The condition that a row's `columns` hold `cfdb_key`, whose parts are values of `targets`.
CREATE OR REPLACE FUNCTION cfdb._wanted_sql(f cfdb._follows, columns text[], relation regclass, targets text[])
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT string_agg(
                cfdb._equals_sql(f, relation, target, format('%I.%I', f.aliases[1], name),
                                 format('(cfdb_key ->> %s)::%s', place - 1,
                                        coalesce(cfdb._column_type(relation, target), 'text'))), ' AND ')
            FROM unnest(columns, targets) WITH ORDINALITY listed (name, target, place));
END $$;

CREATE OR REPLACE FUNCTION cfdb._any_wanted_sql(wanted text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'EXISTS (SELECT FROM unnest($1) cfdb_wanted (cfdb_key) WHERE ' || wanted || ')' $$;

CREATE OR REPLACE FUNCTION cfdb._json_sql(f cfdb._follows, role text) RETURNS text
LANGUAGE sql STABLE AS $$ SELECT 'pg_catalog.to_jsonb(' || cfdb._column_sql(f, role) || ')' $$;

-- One column that holds an object is that object.
CREATE OR REPLACE FUNCTION cfdb._as_attributes(columns jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN count(*) = 1 AND bool_and(jsonb_typeof(value) = 'object') THEN jsonb_agg(value) -> 0
                ELSE coalesce(jsonb_object_agg(key, value) FILTER (WHERE value <> 'null'), '{}') END
    FROM jsonb_each(columns)
$$;

CREATE OR REPLACE FUNCTION cfdb._as_creation(value jsonb) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN cfdb._as_moment(value) BETWEEN @possible_times@
                THEN jsonb_build_object('created_at', cfdb._as_moment(value)) ELSE '{}' END
$$;

-- An item's fields, as an object. The roles of several columns are "tags", "tags 02" and so on.
CREATE OR REPLACE FUNCTION cfdb._item_fields_sql(f cfdb._follows) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT format('(jsonb_build_object(%s)%s)', concat_ws(', ',
        '''title'', ' || cfdb._column_sql(f, 'title') || '::text',
        '''description'', ' || cfdb._column_sql(f, 'description') || '::text',
        '''available'', coalesce(cfdb._as_number(' || cfdb._json_sql(f, 'available') || ') > 0, true)',
        '''tags'', cfdb._as_tags(jsonb_build_array('
            || string_agg(cfdb._column_sql(f, key), ', ' ORDER BY key) FILTER (WHERE key ^@ 'tags') || '))',
        '''attributes'', cfdb._as_attributes(jsonb_build_object('
            || string_agg(format('%L, %s', value ->> 1, cfdb._column_sql(f, key)), ', ')
                   FILTER (WHERE key ^@ 'attributes') || '))'),
        ' || cfdb._as_creation(' || cfdb._json_sql(f, 'created_at') || ')')
    FROM jsonb_each(f.columns));
END $$;

-- Gives the `_mirror` rows of the keys in $1, seen at the times in $2. It finds them by a 'lookup' each,
-- by a 'join', by the 'place's in $3, or by a 'scan', which also finds keys that hold a null.
CREATE OR REPLACE FUNCTION cfdb._query_sql(f cfdb._follows, way text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    alias text := quote_ident(f.aliases[1]);
    key text := cfdb._key_sql(alias, f.keys);
    scale float8[] := (SELECT s.scale FROM cfdb.settings s WHERE NOT f.catalog AND f.kind IS NULL);
    -- The rows of a catalog belong to the empty user, so that one index serves both kinds.
    who text := coalesce('cfdb._as_id(' || cfdb._column_sql(f, 'user') || '::text)', $empty$''::text$empty$);
    named text := who || ' IS NOT NULL';
    fields text := 'NULL';
    kind text;
    wanted text := cfdb._wanted_sql(f, f.keys, cfdb._followed_table(f.follow, 'row'), f.keys);
BEGIN
    IF f.catalog THEN
        fields := cfdb._item_fields_sql(f);
    ELSIF f.kind IS NOT NULL THEN
        kind := coalesce('cfdb._as_id(' || cfdb._column_sql(f, 'kind') || '::text)', quote_literal(f.kind) || '::text');
        fields := format('jsonb_build_array(%s%s)', kind, ', cfdb._as_id(' || cfdb._column_sql(f, 'basket') || '::text)');
        -- A guest has no id, but a row whose parent is missing is no guest's.
        named := format('coalesce(octet_length(%s::text), 0) <= @max_id_bytes@ AND %s IS NOT NULL%s',
                        cfdb._column_sql(f, 'user'), kind, CASE WHEN f.columns -> 'user' ->> 0 = '2'
                        THEN format(' AND %I.%I IS NOT NULL', f.aliases[2], f.parent_keys[1]) END);
    END IF;
    RETURN format($query$
        SELECT array_agg((%s, key, parent,
                          CASE WHEN NOT passes THEN 'filtered'
                               WHEN named AND item_id IS NOT NULL AND rating BETWEEN %L AND %L
                                    AND (rating = 0 OR abs(rating) >= 1e-100)
                                    AND coalesce(rated_at BETWEEN @possible_times@, true)
                               THEN 'used' ELSE 'unusable' END,
                          user_id, item_id, rating, rated_at, fields, cfdb_seen_at, NULL, NULL, NULL)::cfdb._mirror)
        FROM unnest($1, $2) cfdb_asked (cfdb_key, cfdb_seen_at), %s (
              SELECT %s, %s::jsonb, (%s
                     ) IS TRUE, %s, %s, cfdb._as_id(%s::text), %s::float8, %s::timestamptz, %s::jsonb
              FROM %s WHERE %s OFFSET 0) source (key, parent, passes, named, user_id, item_id, rating, rated_at, fields)
        WHERE key = cfdb_key$query$,
        f.follow, coalesce(scale[1], -@max_rating@), coalesce(scale[2], @max_rating@),
        CASE WHEN way = 'lookup' THEN 'LATERAL' END,
        key, CASE WHEN f.links IS NULL THEN 'NULL' ELSE cfdb._key_sql(alias, f.links) END,
        coalesce(f.filter, 'true'), named, who, cfdb._column_sql(f, 'item'),
        coalesce('cfdb._as_number(' || cfdb._json_sql(f, 'rating') || ')', '1'),
        coalesce('cfdb._as_moment(' || cfdb._json_sql(f, 'at') || ')', 'NULL'),
        fields, cfdb._tables_sql(f),
        CASE way WHEN 'scan' THEN key || ' IN (SELECT unnest($1))'
                 WHEN 'place' THEN alias || '.ctid = ANY ($3)'
                 WHEN 'lookup' THEN wanted ELSE cfdb._any_wanted_sql(wanted) END);
END $$;
