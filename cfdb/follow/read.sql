-- Reads a followed table.

-- Changes when the mirror may be wrong though no row was written: a column's type, or the scale.
CREATE OR REPLACE FUNCTION cfdb._follow_shape(f cfdb._follows) RETURNS text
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

CREATE OR REPLACE FUNCTION cfdb._reader_name(follow integer) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'cfdb._read_followed_' || follow::text $$;

-- A comment that changes with all that the query is written from.
CREATE OR REPLACE FUNCTION cfdb._reader_stamp(f cfdb._follows) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN '-- ' || md5((f.aliases, f.keys, f.links, f.parent_keys, f.columns, f.filter, f.kind, f.shape, f.comparisons,
                         cfdb._followed_table(f.follow, 'row'), cfdb._followed_table(f.follow, 'parent'), '@digest@')::text);
END $$;

CREATE OR REPLACE FUNCTION cfdb._has_reader(f cfdb._follows) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT prosrc FROM pg_proc WHERE oid = to_regproc(cfdb._reader_name(f.follow))) ^@ cfdb._reader_stamp(f), false);
END $$;

-- Writing and planning the query would take most of a commit's time, so commits call a function that holds it.
-- Its last argument gives it the type of its result, so that it depends on none of cfdb's tables.
CREATE OR REPLACE FUNCTION cfdb._create_reader(f cfdb._follows) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        'CREATE OR REPLACE FUNCTION %s(jsonb[], timestamptz[], tid[], anyelement) RETURNS anyelement LANGUAGE plpgsql @by_index@ AS %L',
        cfdb._reader_name(f.follow), format(
            E'%s\n#variable_conflict use_column\nBEGIN IF $3 IS NULL THEN RETURN (%s); END IF; RETURN (%s); END',
            cfdb._reader_stamp(f), cfdb._query_sql(f, 'lookup'), cfdb._query_sql(f, 'place')));
    PERFORM cfdb._make_private('ROUTINE ' || oid::regprocedure, coalesce(proacl, acldefault('f', proowner)), proowner)
    FROM pg_proc WHERE oid = cfdb._reader_name(f.follow)::regproc;
END $$;

-- Row security raises an error here, where it would otherwise hide rows without a word.
CREATE OR REPLACE FUNCTION cfdb._read_rows(f cfdb._follows, entries cfdb._inbox[], places tid[] DEFAULT NULL)
RETURNS cfdb._mirror[] LANGUAGE plpgsql @portable@ SET row_security = off SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keys jsonb[];
    times timestamptz[];
    way text;
    query text;
    rows cfdb._mirror[];
BEGIN
    SELECT coalesce(array_agg(key), '{}'), array_agg(logged_at) INTO keys, times FROM unnest(entries);
    way := CASE WHEN places IS NOT NULL THEN 'place' WHEN 'null' <@ ANY (keys) THEN 'scan' ELSE 'join' END;
    IF pg_trigger_depth() = 0 OR way = 'scan' OR NOT cfdb._has_reader(f) THEN
        query := cfdb._query_sql(f, way);
    END IF;
    IF f.comparisons ? 'any' AND f.filter IS NOT NULL THEN
        PERFORM set_config('search_path', cfdb._filter_path(f), true);
    END IF;
    IF query IS NULL THEN
        EXECUTE 'SELECT ' || cfdb._reader_name(f.follow) || '($1, $2, $3, $4)' INTO rows USING keys, times, places, rows;
        RETURN rows;
    END IF;
    RETURN cfdb._run_query(query, keys, times, places);
END $$;

CREATE OR REPLACE FUNCTION cfdb._run_query(
    query text, keys jsonb[], times timestamptz[], places tid[], OUT rows cfdb._mirror[]
) LANGUAGE plpgsql @by_scan@ AS $$
BEGIN
    EXECUTE query INTO rows USING keys, times, places;
END $$;

-- The keys of all rows, or of these parents' rows.
CREATE OR REPLACE FUNCTION cfdb._followed_keys(f cfdb._follows, parents jsonb[] DEFAULT NULL) RETURNS SETOF jsonb
LANGUAGE plpgsql @by_scan@ @portable@ SET row_security = off AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT DISTINCT %s FROM %s %I WHERE %s', cfdb._key_sql(quote_ident(f.aliases[1]), f.keys),
        cfdb._followed_table(f.follow, 'row'), f.aliases[1],
        CASE WHEN parents IS NULL THEN 'true'
             ELSE cfdb._any_wanted_sql(
                 cfdb._wanted_sql(f, f.links, cfdb._followed_table(f.follow, 'parent'), f.parent_keys)) END)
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
