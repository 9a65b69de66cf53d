-- The application's row outlives `forget`, `merge_users` and `delete_item`, so the mirror must know it
-- again without naming anyone. Such a row is sealed: its key and parent become salted hashes, `seal` is
-- one of its user and item, and `sealed_value` one of its rating (null matches any). A merged user's
-- row goes on counting, for their heir. Any other is a tombstone, and holds nothing more. The seal
-- goes when the application deletes the row or changes its user, item or rating.

CREATE OR REPLACE FUNCTION cfdb._salted(f cfdb._follows, parts text[]) RETURNS text
LANGUAGE sql STABLE STRICT AS $$
    SELECT encode(substr(sha256(convert_to(f.salt::text || parts::text, 'UTF8')), 1, 18), 'base64')
$$;

-- Of the key's text, so that it outlasts a change of type.
CREATE OR REPLACE FUNCTION cfdb._sealed_key(f cfdb._follows, key jsonb) RETURNS jsonb
LANGUAGE sql STABLE STRICT AS $$
    SELECT to_jsonb(cfdb._salted(f, ARRAY(SELECT jsonb_array_elements_text(key))))
$$;

CREATE OR REPLACE FUNCTION cfdb._user_hash(f cfdb._follows, id text) RETURNS text
LANGUAGE sql STABLE AS $$ SELECT cfdb._salted(f, ARRAY[cfdb._caseless(id, f.comparisons ->> 'user')]) $$;

-- The row for `heir`, or without one its tombstone.
CREATE OR REPLACE FUNCTION cfdb._sealed(f cfdb._follows, m cfdb._mirror, heir text, tombstone text)
RETURNS cfdb._mirror LANGUAGE plpgsql STABLE @portable@ AS $$
BEGIN
    IF m.seal IS NULL THEN
        m.key := cfdb._sealed_key(f, m.key);
        m.parent := cfdb._sealed_key(f, m.parent);
        -- In one case, so that it outlasts a change to citext.
        m.seal := cfdb._salted(f, ARRAY[cfdb._caseless(m.user_id, coalesce(f.comparisons ->> 'user', 'citext')),
                                        cfdb._caseless(m.item_id, coalesce(f.comparisons ->> 'item', 'citext'))]);
        m.sealed_value := CASE WHEN m.rating IS NOT NULL
                               THEN cfdb._salted(f, ARRAY[m.seal, m.rating::text, m.fields::text]) END;
    END IF;
    m.user_id := heir;
    IF heir IS NULL THEN
        SELECT tombstone, NULL, NULL, NULL, NULL INTO m.state, m.item_id, m.rating, m.rated_at, m.fields;
        m.born := NULL;
    END IF;
    RETURN m;
END $$;

CREATE OR REPLACE FUNCTION cfdb._has_seals(f cfdb._follows) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM cfdb._mirror WHERE follow = f.follow AND seal IS NOT NULL)
        OR EXISTS (SELECT FROM cfdb._departures WHERE follow = f.follow);
END $$;

-- Seals those of the rows just read that were sealed before, or that were written before their user
-- left. Rows that are alike pair off one to one, so one more of them is a new rating.
CREATE OR REPLACE FUNCTION cfdb._resealed(f cfdb._follows, entries cfdb._inbox[], fresh cfdb._mirror[])
RETURNS cfdb._mirror[] LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    seals cfdb._mirror[] := ARRAY(
        SELECT m FROM (SELECT cfdb._sealed_key(f, key) AS key FROM unnest(entries)
                       WHERE jsonb_typeof(key) = 'array' OFFSET 0) entry, LATERAL (
            SELECT m FROM cfdb._mirror m WHERE cfdb._same_key(key, entry.key) AND follow = f.follow OFFSET 0) found);
BEGIN
    IF fresh IS NULL OR seals = '{}' AND NOT EXISTS (SELECT FROM cfdb._departures WHERE follow = f.follow) THEN
        RETURN fresh;
    END IF;
    -- Windows pair the rows, since a join of two arrays may be planned as a nested loop.
    RETURN ARRAY(
        WITH versions AS MATERIALIZED (
            SELECT m, cfdb._sealed(f, m, NULL, NULL) AS s,
                   max(inserted_at) OVER (PARTITION BY key) AS inserted_at
            FROM (SELECT m, m.key, NULL::timestamptz AS inserted_at FROM unnest(fresh) m
                  UNION ALL SELECT NULL, key, inserted_at FROM unnest(entries) WHERE inserted_at IS NOT NULL) listed
        ), compared AS (
            SELECT *, bool_or(is_old) OVER (PARTITION BY (s).key) AS was_sealed,
                   CASE WHEN bool_and((s).sealed_value IS NOT NULL) OVER (PARTITION BY (s).seal)
                        THEN (s).sealed_value END AS value
            FROM (SELECT *, false AS is_old FROM versions WHERE (m).key IS NOT NULL
                  UNION ALL SELECT s, s, NULL, true FROM unnest(seals) s) every
        ), numbered AS (
            SELECT *, row_number() OVER (PARTITION BY (s).seal, value, is_old
                                         ORDER BY was_sealed DESC, (s).key, (m).rated_at) AS nth
            FROM compared
        ), paired AS (
            SELECT *, first_value(CASE WHEN is_old THEN s END)
                          OVER (PARTITION BY (s).seal, value, nth ORDER BY is_old DESC) AS old
            FROM numbered
        )
        SELECT CASE WHEN (old).seal IS NOT NULL THEN cfdb._sealed(f, m, (old).user_id, (old).state)
                    WHEN gone.who IS NOT NULL THEN cfdb._sealed(f, m, gone.heir, 'forgotten') ELSE m END
        FROM paired LEFT JOIN LATERAL (
            SELECT who, heir FROM cfdb._departures
            WHERE follow = f.follow AND who = cfdb._user_hash(f, (m).user_id) AND logged_at >= coalesce(
                (SELECT greatest(max(seen_at), (m).seen_at) FROM cfdb._mirror
                 WHERE cfdb._indexable(key) IN (cfdb._indexable((m).key), (s).key) AND key IN ((m).key, (s).key)
                   AND follow = f.follow HAVING count(*) > 0),
                inserted_at, '-infinity')
            ORDER BY logged_at LIMIT 1) gone ON true
        WHERE NOT is_old);
END $$;

CREATE OR REPLACE FUNCTION cfdb._seal_rows(places tid[], heir text, tombstone text) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    -- A commit may have added an event that the deletion or merge could not yet see.
    WITH late AS MATERIALIZED (
        SELECT e.event_id FROM cfdb._mirror m JOIN cfdb.events e ON e.event_id = cfdb._event_id(born)
        WHERE m.ctid = ANY (places) AND CASE tombstone WHEN 'removed' THEN e.item_id = m.item_id
                                                       ELSE e.user_id = m.user_id END
    ), moved AS (
        UPDATE cfdb.events SET user_id = heir WHERE heir IS NOT NULL AND event_id = ANY (ARRAY(TABLE late))
    )
    DELETE FROM cfdb.events WHERE heir IS NULL AND event_id = ANY (ARRAY(TABLE late));
    WITH taken AS (
        DELETE FROM cfdb._mirror m WHERE ctid = ANY (places)
        RETURNING cfdb._sealed((SELECT f FROM cfdb._follows f WHERE follow = m.follow), m, heir, tombstone) AS sealed
    )
    INSERT INTO cfdb._mirror SELECT (sealed).* FROM taken;
END $$;
