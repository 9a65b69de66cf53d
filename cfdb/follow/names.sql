-- Resolves the tables and columns that `follow` is given.

-- Finds a table on the caller's search path, by its exact name or else as SQL spells it.
CREATE OR REPLACE FUNCTION cfdb._find_table(name text) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(to_regclass(quote_ident(name)), to_regclass(name));
EXCEPTION WHEN invalid_name OR syntax_error OR feature_not_supported THEN
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION cfdb._checked_table(name text) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
DECLARE
    relation regclass := cfdb._find_table(name);
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = relation AND relkind IN ('r', 'p') AND relpersistence <> 't'
                     AND NOT (relnamespace = '@schema@'::regnamespace AND relname = ANY (@relations@))) THEN
        PERFORM cfdb._refuse(format('%L is not one of the application''s tables; check its name and schema. '
                                    'Views and temporary tables cannot be followed', name));
    END IF;
    RETURN relation;
END $$;

-- A column as [1 for the table or 2 for its parent, name], or null. The table's own comes first;
-- "parent.name" chooses the other.
CREATE OR REPLACE FUNCTION cfdb._column_named(tables regclass[], name text) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_array(place, attname)
    FROM unnest(tables) WITH ORDINALITY listed (relation, place)
    JOIN pg_class ON oid = relation JOIN pg_attribute ON attrelid = relation
    WHERE attnum > 0 AND NOT attisdropped AND name IN (attname::text, relname || '.' || attname)
    ORDER BY place LIMIT 1
$$;

CREATE OR REPLACE FUNCTION cfdb._find_column(tables regclass[], name text, role text) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        cfdb._column_named(tables, name),
        to_jsonb(cfdb._refuse(format(
            '%s must name a column of %s (%s), not %L', role, array_to_string(tables, ' or '),
            (SELECT string_agg(attname, ', ' ORDER BY attrelid, attnum) FROM pg_attribute
             WHERE attrelid = ANY (tables) AND attnum > 0 AND NOT attisdropped), name))))
$$;

-- The kind of all rows, or the empty string if `kind` means a column. Single quotes mean that it does not.
CREATE OR REPLACE FUNCTION cfdb._constant_kind(tables regclass[], kind text) RETURNS text
LANGUAGE sql STABLE STRICT AS $$
    SELECT CASE WHEN cfdb._column_named(tables, kind) IS NOT NULL
                     OR EXISTS (SELECT FROM pg_class WHERE oid = ANY (tables) AND kind ^@ (relname || '.')) THEN ''
                ELSE cfdb._checked_id(coalesce(substring(kind FROM '^''(.*)''$'), kind), 'kind') END
$$;

-- One name, or a list with or without an array's braces, as {"role": name, "role 02": name, ...}.
CREATE OR REPLACE FUNCTION cfdb._several_columns(relation regclass, names text, role text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(concat(role, to_char(nullif(place, 1), '00')), name), '{}')
            FROM unnest(CASE WHEN cfdb._column_named(ARRAY[relation], names) IS NOT NULL THEN ARRAY[names]
                             ELSE ('{' || btrim(names, '{}') || '}')::text[] END) WITH ORDINALITY listed (name, place));
EXCEPTION WHEN invalid_text_representation THEN
    RETURN jsonb_build_object(role, names);  -- `_find_column` refuses it.
END $$;

CREATE OR REPLACE FUNCTION cfdb._column_names(relation regclass, numbers smallint[]) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg(attname::text ORDER BY array_position(numbers, attnum)) FROM pg_attribute
    WHERE attrelid = relation AND attnum = ANY (numbers)
$$;

CREATE OR REPLACE FUNCTION cfdb._primary_key(relation regclass) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT cfdb._column_names(relation, conkey) FROM pg_constraint WHERE conrelid = relation AND contype = 'p'
$$;

-- The columns that join a table to its parent: a foreign key, or else `link` and the primary key.
CREATE OR REPLACE FUNCTION cfdb._find_link(
    child regclass, parent regclass, link text, OUT links text[], OUT parent_keys text[]
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    candidates bigint;
BEGIN
    SELECT *, count(*) OVER () INTO links, parent_keys, candidates
    FROM (SELECT DISTINCT cfdb._column_names(child, conkey) AS names, cfdb._column_names(parent, confkey)
          FROM pg_constraint WHERE contype = 'f' AND conrelid = child AND confrelid = parent) keys
    WHERE link IS NULL OR link = ANY (names);
    IF candidates = 1 THEN
        RETURN;
    ELSIF link IS NULL THEN
        PERFORM cfdb._refuse(format('%s has %s foreign keys to %s; name the joining column as via_column',
                                    child, coalesce(candidates, 0), parent));
    END IF;
    links := ARRAY[cfdb._find_column(ARRAY[child], link, 'via_column') ->> 1];
    parent_keys := cfdb._primary_key(parent);
    IF cardinality(parent_keys) IS DISTINCT FROM 1 THEN
        PERFORM cfdb._refuse(format('%s has no primary key of one column for via_column to match; '
                                    'add one, or a foreign key', parent));
    END IF;
END $$;
