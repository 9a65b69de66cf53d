-- cfdb compares ids byte for byte, but a followed column may be citext or have a collation that ignores
-- case or accents. Its "comparison" is then 'citext' or the collation's name.

-- The schema of a column's type, if that is citext or a domain over it.
CREATE OR REPLACE FUNCTION cfdb._citext_schema(relation regclass, name text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (WITH RECURSIVE types AS (
                SELECT atttypid AS oid FROM pg_attribute WHERE attrelid = relation AND attname = name::name
                UNION SELECT greatest(typbasetype, typelem) FROM pg_type JOIN types USING (oid))
            SELECT typnamespace::regnamespace FROM types JOIN pg_type USING (oid) WHERE typname = 'citext');
END $$;

CREATE OR REPLACE FUNCTION cfdb._comparison(relation regclass, name text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN cfdb._citext_schema(relation, name) IS NOT NULL THEN 'citext' ELSE (
        SELECT format('%s.%I', collnamespace::regnamespace, collname)
        FROM pg_attribute JOIN pg_collation ON oid = attcollation
        WHERE attrelid = relation AND attname = name::name AND NOT collisdeterministic) END
$$;

-- Of the user and item. "link" and "any" say whether a joining column, or any at all, has one.
CREATE OR REPLACE FUNCTION cfdb._comparisons(f cfdb._follows) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    WITH tables AS (SELECT cfdb._followed_table(f.follow, 'row') AS child, cfdb._followed_table(f.follow, 'parent') AS parent)
    SELECT jsonb_object_agg(role, comparison) FROM tables, LATERAL (
        SELECT key, CASE value ->> 0 WHEN '1' THEN child ELSE parent END, value ->> 1
        FROM jsonb_each(f.columns) WHERE key IN ('user', 'item')
        UNION ALL SELECT 'link', child, unnest(f.links)
        UNION ALL SELECT 'link', parent, unnest(f.parent_keys)
        UNION ALL SELECT 'any', attrelid, attname FROM pg_attribute WHERE attrelid IN (child, parent) AND attnum > 0
    ) listed (role, relation, name), cfdb._comparison(relation, name) comparison
    WHERE comparison IS NOT NULL
$$;

-- The same text for all ids that compare as equal. A collation offers only a hash for that.
CREATE OR REPLACE FUNCTION cfdb._caseless(id text, comparison text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF comparison = 'citext' THEN
        RETURN lower(id COLLATE "default");
    ELSIF to_regcollation(comparison) IS NOT NULL THEN
        EXECUTE format('SELECT hashtextextended($1 COLLATE %s, 0)', to_regcollation(comparison)) INTO id USING id;
    END IF;
    RETURN id;
END $$;

-- The first spelling seen becomes the id. Of several at once, it is the one that cfdb knows.
CREATE OR REPLACE FUNCTION cfdb._note_spellings(f cfdb._follows, entries cfdb._inbox[], fresh cfdb._mirror[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF f.comparisons ?| '{user, item}' THEN
        INSERT INTO cfdb._spellings
        SELECT side, f.comparisons ->> side, cfdb._caseless(id, f.comparisons ->> side), id
        FROM unnest(cfdb._resealed(f, entries, fresh)) m,
             LATERAL (VALUES ('user', m.user_id), ('item', m.item_id)) ids (side, id)
        WHERE f.comparisons ? side AND id IS NOT NULL AND seal IS NULL
        ORDER BY CASE side WHEN 'user' THEN EXISTS (SELECT FROM cfdb.users WHERE user_id = id)
                           ELSE EXISTS (SELECT FROM cfdb.items WHERE item_id = id) END DESC, key
        ON CONFLICT DO NOTHING;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cfdb._spelled(side text, id text, comparison text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT known.id FROM cfdb._spellings known
                     WHERE (known.side, known.comparison) = (_spelled.side, _spelled.comparison)
                       AND folded = cfdb._caseless(_spelled.id, _spelled.comparison)), id);
END $$;

CREATE OR REPLACE FUNCTION cfdb._respelled(f cfdb._follows, fresh cfdb._mirror[]) RETURNS cfdb._mirror[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF f.comparisons ?| '{user, item}' THEN
        RETURN ARRAY(SELECT (follow, key, parent, state, cfdb._spelled('user', user_id, f.comparisons ->> 'user'),
                             cfdb._spelled('item', item_id, f.comparisons ->> 'item'), rating, rated_at, fields,
                             seen_at, seal, sealed_value, born)::cfdb._mirror FROM unnest(fresh));
    END IF;
    RETURN fresh;
END $$;

-- The other ids under which followed tables have brought this user.
CREATE OR REPLACE FUNCTION cfdb._other_spellings(id text) RETURNS SETOF text
LANGUAGE sql STABLE AS $$
    SELECT cfdb._spelled('user', id, comparisons ->> 'user') FROM cfdb._follows WHERE comparisons ? 'user'
    EXCEPT SELECT id
$$;

-- The SQL that compares two values as this column does. citext's operators are not on the search path.
CREATE OR REPLACE FUNCTION cfdb._equals_sql(f cfdb._follows, relation regclass, name text, a text, b text)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    comparison text := CASE WHEN f.comparisons ? 'any' THEN cfdb._comparison(relation, name) END;
BEGIN
    RETURN CASE WHEN comparison IS NULL THEN format('%s = %s', a, b)
                WHEN comparison = 'citext' THEN format('%s::%3$s.citext OPERATOR(%3$s.=) %2$s::%3$s.citext',
                                                       a, b, cfdb._citext_schema(relation, name))
                ELSE format('%s = %s COLLATE %s', a, b, comparison) END;
END $$;

-- The search path for a filter: with the schema of citext, if it names such a column.
CREATE OR REPLACE FUNCTION cfdb._filter_path(f cfdb._follows) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    home text := (SELECT max(cfdb._citext_schema(attrelid, attname)) FROM pg_attribute
                  WHERE attrelid IN (cfdb._followed_table(f.follow, 'row'), cfdb._followed_table(f.follow, 'parent'))
                    AND attnum > 0 AND strpos(lower(f.filter), lower(attname)) > 0);
BEGIN
    IF has_schema_privilege('public', home::regnamespace::oid, 'CREATE') THEN
        RAISE insufficient_privilege USING MESSAGE = format(
            'where compares citext, whose schema anyone can write to; run REVOKE CREATE ON SCHEMA %s FROM PUBLIC', home);
    END IF;
    RETURN concat_ws(', ', 'pg_catalog', home, 'pg_temp');
END $$;
