-- Keeps the mirror, cfdb's copy of each followed row, and passes on how it changes.

-- Keys mostly rise, so a B-tree writes far fewer pages than a hash index. A long key would not fit one.
CREATE OR REPLACE FUNCTION cfdb._indexable(key jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN octet_length(key::text) < 500 THEN key ELSE jsonb_hash(key)::text::jsonb END
$$;

CREATE OR REPLACE FUNCTION cfdb._same_key(stored jsonb, wanted jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT cfdb._indexable(stored) = cfdb._indexable(wanted) AND stored = wanted $$;

-- How the rows just read differ from the mirror's rows for the same keys: each version of a row, how
-- many more of it there should be, and where the surplus ones are.
CREATE OR REPLACE FUNCTION cfdb._mirror_diff(f cfdb._follows, entries cfdb._inbox[], fresh cfdb._mirror[])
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
            sealed_value, NULL)::cfdb._mirror,
           count(*) - 2 * count(place),
           (array_agg(place ORDER BY seen_at) FILTER (WHERE place IS NOT NULL))[count(*) - count(place) + 1:]
    FROM (SELECT *, NULL::tid AS place FROM unnest(fresh)
          UNION ALL
          SELECT old.* FROM unnest(keys) asked,
               LATERAL (SELECT *, ctid FROM cfdb._mirror
                        WHERE cfdb._same_key(key, asked) AND follow = f.follow OFFSET 0) old
         ) versions
    GROUP BY key, parent, state, user_id, item_id, rating, rated_at, fields, seal, sealed_value
    HAVING 2 * count(place) <> count(*);
END $$;

-- Makes `fresh` the mirror's rows for these entries, and passes on only what differs. So reading a row
-- twice, or out of order, does no harm.
CREATE OR REPLACE FUNCTION cfdb._store_rows(f cfdb._follows, entries cfdb._inbox[], fresh cfdb._mirror[])
RETURNS void LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    surplus tid[];
    gone cfdb._mirror[];
    added cfdb._mirror[];
BEGIN
    PERFORM cfdb._note_spellings(f, entries, fresh);
    WITH found AS MATERIALIZED (SELECT * FROM cfdb._mirror_diff(f, entries, fresh))
    SELECT ARRAY(SELECT unnest(found.surplus) FROM found), ARRAY(SELECT version FROM found, generate_series(1, growth))
    INTO surplus, added;
    gone := ARRAY(SELECT m FROM cfdb._mirror m WHERE ctid = ANY (surplus));
    IF gone = '{}' AND added = '{}' THEN
        RETURN;
    ELSIF f.kind IS NOT NULL THEN
        added := cfdb._with_births(gone, added);
    END IF;
    PERFORM cfdb._swap_mirror_rows(f, surplus, gone, added);
END $$;

-- Swaps rows of the mirror, and changes the ratings, events or items with them.
CREATE OR REPLACE FUNCTION cfdb._swap_mirror_rows(f cfdb._follows, surplus tid[], gone cfdb._mirror[], added cfdb._mirror[])
RETURNS void LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    changed record;
    held cfdb.ratings[];
    settles boolean;
BEGIN
    SELECT array_agg(user_id) AS users, array_agg(item_id) AS items,
           array_agg(item_id) FILTER (WHERE growth > 0) AS arrived,
           array_agg(user_id) FILTER (WHERE edited) AS editors, array_agg(item_id) FILTER (WHERE edited) AS edited
    INTO changed
    FROM (SELECT user_id, item_id, sum(sign) AS growth, min(sign) < max(sign) AS edited
          FROM (SELECT *, -1 AS sign FROM unnest(gone) UNION ALL SELECT *, 1 FROM unnest(added)) versions
          WHERE state = 'used' AND born IS NULL GROUP BY user_id, item_id) pairs;
    settles := changed.items IS NOT NULL AND NOT f.catalog;
    IF settles AND gone = '{}' THEN
        settles := NOT cfdb._add_counts(added);
    END IF;
    IF settles THEN
        PERFORM cfdb._too_much_for_a_commit() FROM unnest(changed.users, changed.items) pair (rater, rated)
        WHERE pg_trigger_depth() > 0 AND EXISTS (
            SELECT FROM cfdb._mirror WHERE user_id = rater AND item_id = rated OFFSET cfdb._inbox_share());
        held := cfdb._hold_ratings(changed.users, changed.items);
    END IF;
    PERFORM cfdb._yield_to_notes(array_agg(user_id), array_agg(item_id)) FROM unnest(gone || added) WHERE state = 'used';
    DELETE FROM cfdb._mirror WHERE ctid = ANY (surplus);
    INSERT INTO cfdb._mirror SELECT * FROM unnest(added);

    IF settles THEN
        -- An edited review beats a direct rating, though its time may be that of its first writing.
        UPDATE cfdb._direct_ratings direct SET seen_at = '-infinity'
        FROM unnest(changed.editors, changed.edited) pair (editor, item)
        WHERE user_id = editor AND item_id = cfdb._item(item) AND (SELECT feedback FROM cfdb.settings) = 'explicit';
        PERFORM cfdb._settle_ratings(changed.users, changed.items, held);
    END IF;
    -- Following a table again can turn its ratings into events, or back.
    IF f.catalog THEN
        PERFORM cfdb._settle_items(changed.items, changed.arrived);
    ELSIF f.kind IS NOT NULL OR EXISTS (SELECT FROM unnest(gone) WHERE born IS NOT NULL) THEN
        PERFORM cfdb._settle_events(f, gone, added);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cfdb._too_much_for_a_commit() RETURNS void
LANGUAGE plpgsql AS $$ BEGIN RAISE SQLSTATE 'CF001'; END $$;

-- Reads these rows again. A batch that meets a lock, a bad value or too much work is halved, to spare the
-- other rows. A bad row is noted as unusable, and the others go back to the inbox.
CREATE OR REPLACE FUNCTION cfdb._mirror_rows(f cfdb._follows, entries cfdb._inbox[], patient_until timestamptz)
RETURNS void LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    half integer := cardinality(entries) / 2;
BEGIN
    BEGIN
        PERFORM cfdb._too_much_for_a_commit() FROM unnest(entries) entry
        WHERE pg_trigger_depth() > 0
          AND EXISTS (SELECT FROM cfdb._mirror WHERE cfdb._same_key(key, entry.key) OFFSET cfdb._inbox_share());
        PERFORM cfdb._store_rows(f, entries, cfdb._read_rows(f, entries));
        RETURN;
    EXCEPTION
        WHEN lock_not_available OR deadlock_detected OR unique_violation OR SQLSTATE 'CF001' THEN
            IF half = 0 OR clock_timestamp() > patient_until THEN
                INSERT INTO cfdb._inbox
                SELECT follow, kind, key, half = 0 AND SQLSTATE = 'CF001', logged_at, inserted_at FROM unnest(entries);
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

-- Without a primary key, a row is found by its user and item, which takes an index and reads all that
-- are alike. But no one else has seen the rows that this transaction inserted, so they can be read
-- where they lie and added. Returns false if that will not do.
CREATE OR REPLACE FUNCTION cfdb._append_rows(f cfdb._follows, entries cfdb._inbox[]) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    fresh cfdb._mirror[];
BEGIN
    fresh := cfdb._read_rows(
        f, ARRAY(SELECT cfdb._row_entry(f.follow, key, max(logged_at), NULL) FROM unnest(entries) GROUP BY key),
        ARRAY(SELECT place::tid FROM unnest(entries)));
    IF cardinality(fresh) = cardinality(entries) AND NOT EXISTS (SELECT FROM cfdb._departures WHERE follow = f.follow) THEN
        PERFORM cfdb._store_rows(f, '{}', fresh);
        RETURN true;
    END IF;
    RETURN false;
EXCEPTION WHEN lock_not_available OR deadlock_detected OR unique_violation OR data_exception OR raise_exception
               OR SQLSTATE 'CF001' THEN
    RETURN false;
END $$;

-- What can be read of rows that raise an error: their parent, whose change may mend them, and their
-- user, who may be forgotten.
CREATE OR REPLACE FUNCTION cfdb._unreadable_rows(f cfdb._follows, entries cfdb._inbox[])
RETURNS cfdb._mirror[] LANGUAGE plpgsql AS $$
BEGIN
    f.filter := NULL;
    f.kind := NULL;
    f.columns := (SELECT jsonb_object_agg(key, value) FROM jsonb_each(f.columns) WHERE key IN ('user', 'item'));
    RETURN ARRAY(SELECT (follow, key, parent, 'unusable', user_id, item_id, NULL, NULL, NULL, seen_at, NULL,
                         NULL, NULL)::cfdb._mirror
                 FROM unnest(cfdb._read_rows(f, entries)));
END $$;
