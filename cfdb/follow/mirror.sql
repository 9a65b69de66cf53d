-- How the rows just read differ from the mirror's rows for the same keys: each version of a row, how
-- many more of it there should be, and where the surplus ones are.
CREATE OR REPLACE FUNCTION cfdb._differences(f cfdb._follows, entries cfdb._inbox[], fresh cfdb._mirror[])
RETURNS TABLE (version cfdb._mirror, growth bigint, surplus tid[])
LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    keys jsonb[] := ARRAY(SELECT key FROM unnest(entries));
BEGIN
    fresh := cfdb._respelled(f, fresh);
    IF cfdb._has_seals(f) THEN
        fresh := cfdb._resealed(f, entries, fresh);
        keys := keys || ARRAY(SELECT cfdb._sealed_key(f, key) FROM unnest(keys) key WHERE jsonb_typeof(key) = 'array');
    END IF;
    RETURN QUERY
    SELECT (f.follow, key, parent, state, user_id, item_id, rating, rated_at, fields, max(seen_at), seal,
            sealed_value)::cfdb._mirror,
           count(*) - 2 * count(place),
           (array_agg(place ORDER BY seen_at) FILTER (WHERE place IS NOT NULL))[count(*) - count(place) + 1:]
    FROM (SELECT *, NULL::tid AS place FROM unnest(fresh)
          UNION ALL
          SELECT old.* FROM unnest(keys) asked,
               LATERAL (SELECT *, ctid FROM cfdb._mirror WHERE key = asked AND follow = f.follow OFFSET 0) old
         ) versions
    GROUP BY key, parent, state, user_id, item_id, rating, rated_at, fields, seal, sealed_value
    HAVING 2 * count(place) <> count(*);
END $$;

-- Makes `fresh` the mirror's rows for these entries, and passes on only what differs. So reading a row
-- twice, or out of order, does no harm.
CREATE OR REPLACE FUNCTION cfdb._store_rows(f cfdb._follows, entries cfdb._inbox[], fresh cfdb._mirror[])
RETURNS void LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    changed record;
    held cfdb.ratings[];
BEGIN
    PERFORM cfdb._note_spellings(f, entries, fresh);
    WITH found AS MATERIALIZED (
        SELECT (version).*, * FROM cfdb._differences(f, entries, fresh)
    ), pairs AS (
        SELECT user_id, item_id, sum(growth) AS growth, min(growth) < 0 AND max(growth) > 0 AS edited
        FROM found WHERE state = 'used' GROUP BY user_id, item_id
    )
    SELECT array_agg(user_id) AS users, array_agg(item_id) AS items,
           array_agg(item_id) FILTER (WHERE growth > 0) AS arrived,
           array_agg(user_id) FILTER (WHERE edited) AS editors, array_agg(item_id) FILTER (WHERE edited) AS edited,
           ARRAY(SELECT unnest(surplus) FROM found) AS surplus,
           ARRAY(SELECT version FROM found, generate_series(1, found.growth)) AS added
    INTO changed FROM pairs;

    IF changed.items IS NOT NULL AND NOT f.catalog THEN
        held := cfdb._hold_ratings(changed.users, changed.items);
    END IF;
    PERFORM cfdb._yield_to_notes(changed.users, changed.items);
    DELETE FROM cfdb._mirror WHERE ctid = ANY (changed.surplus);
    INSERT INTO cfdb._mirror SELECT * FROM unnest(changed.added);

    IF changed.items IS NULL THEN
        RETURN;
    ELSIF f.catalog THEN
        PERFORM cfdb._settle_items(changed.items, changed.arrived);
    ELSE
        -- An edited review beats a direct rating, though its time may be that of its first writing.
        UPDATE cfdb._direct_ratings direct SET seen_at = '-infinity'
        FROM unnest(changed.editors, changed.edited) pair (editor, item)
        WHERE user_id = editor AND item_id = cfdb._item(item) AND (SELECT feedback FROM cfdb.settings) = 'explicit';
        PERFORM cfdb._settle_ratings(changed.users, changed.items, held);
    END IF;
END $$;

-- Reads these rows again. A batch that meets a lock or a bad value is halved, to spare the other rows:
-- a locked one goes back to the inbox, and a bad one is noted as unusable.
CREATE OR REPLACE FUNCTION cfdb._mirror_rows(f cfdb._follows, entries cfdb._inbox[], patient_until timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    half integer := cardinality(entries) / 2;
BEGIN
    BEGIN
        PERFORM cfdb._store_rows(f, entries, cfdb._read_rows(f, entries));
        RETURN;
    EXCEPTION
        WHEN lock_not_available OR deadlock_detected OR unique_violation THEN
            IF half = 0 OR clock_timestamp() > patient_until THEN
                INSERT INTO cfdb._inbox SELECT * FROM unnest(entries);
                RETURN;
            END IF;
        WHEN data_exception OR raise_exception THEN
            IF half = 0 THEN
                PERFORM cfdb._store_rows(f, entries, cfdb._unreadable_rows(f, entries));
                RETURN;
            END IF;
    END;
    PERFORM cfdb._mirror_rows(f, entries[:half], patient_until);
    PERFORM cfdb._mirror_rows(f, entries[half + 1:], patient_until);
END $$;

-- What can be read of rows that raise an error: their parent, whose change may mend them, and their
-- user, who may be forgotten.
CREATE OR REPLACE FUNCTION cfdb._unreadable_rows(f cfdb._follows, entries cfdb._inbox[])
RETURNS cfdb._mirror[] LANGUAGE plpgsql AS $$
BEGIN
    f.filter := NULL;
    f.columns := f.columns - '{rating, at, title, tags, available}'::text[];
    RETURN ARRAY(SELECT (follow, key, parent, 'unusable', user_id, item_id, NULL, NULL, NULL, seen_at, NULL,
                         NULL)::cfdb._mirror
                 FROM unnest(cfdb._read_rows(f, entries)));
END $$;
