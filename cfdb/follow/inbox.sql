-- Applies the entries that the triggers have left in the inbox.

-- A commit applies this many entries that others have left, and five times as many of its own.
CREATE OR REPLACE FUNCTION cfdb._inbox_share() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 200 $$;

-- Removes entries from the inbox and returns them: all, or a commit's share.
CREATE OR REPLACE FUNCTION cfdb._take_entries(f cfdb._follows, wanted text, at_commit boolean)
RETURNS SETOF cfdb._inbox LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    IF at_commit THEN
        RETURN QUERY DELETE FROM cfdb._inbox WHERE ctid = ANY (ARRAY(
            (SELECT ctid FROM cfdb._inbox
             WHERE deferred = false AND follow = f.follow AND kind = wanted AND logged_at < now()
             ORDER BY logged_at LIMIT cfdb._inbox_share())
            UNION ALL
            (SELECT ctid FROM cfdb._inbox
             WHERE deferred = false AND follow = f.follow AND kind = wanted AND logged_at >= now()
             ORDER BY logged_at LIMIT 5 * cfdb._inbox_share()))) RETURNING *;
    ELSE
        RETURN QUERY DELETE FROM cfdb._inbox
        WHERE deferred IN (false, true) AND follow = f.follow AND kind = wanted RETURNING *;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cfdb._clear_entries(f cfdb._follows) RETURNS void
LANGUAGE sql AS $$ DELETE FROM cfdb._inbox WHERE deferred IN (false, true) AND follow = f.follow $$;

CREATE OR REPLACE FUNCTION cfdb._row_entry(follow integer, key jsonb, logged_at timestamptz, inserted_at timestamptz)
RETURNS cfdb._inbox LANGUAGE sql IMMUTABLE AS $$
    SELECT (follow, 'row', key, false, logged_at, inserted_at, false, NULL, NULL)::cfdb._inbox
$$;

-- The mirror's keys that the table has no more.
CREATE OR REPLACE FUNCTION cfdb._gone_keys(f cfdb._follows) RETURNS SETOF jsonb
LANGUAGE sql @by_scan@ AS $$
    SELECT key FROM cfdb._mirror WHERE follow = f.follow
    EXCEPT SELECT unnest(ARRAY[key, CASE WHEN (SELECT cfdb._has_seals(f)) THEN cfdb._sealed_key(f, key) END])
           FROM cfdb._followed_keys(f) key
$$;

-- Turns "read the whole table" into an entry for each row, and drops the rows that it has no more.
CREATE OR REPLACE FUNCTION cfdb._expand_table(f cfdb._follows, since timestamptz, at_commit boolean)
RETURNS void LANGUAGE plpgsql @by_scan@ AS $$
BEGIN
    IF at_commit AND (cfdb._is_larger(cfdb._followed_table(f.follow, 'row'), 64 * 1024)
                      OR cfdb._is_larger('cfdb._mirror', 1024 * 1024)) THEN
        INSERT INTO cfdb._inbox VALUES (f.follow, 'table', NULL, true, since);
        RETURN;
    END IF;
    UPDATE cfdb._follows SET layout = (SELECT layout FROM cfdb._follow_health WHERE follow = f.follow)
    WHERE follow = f.follow;
    -- Other options or types can give a row another rating, which must bring no one back.
    UPDATE cfdb._mirror SET sealed_value = NULL
    WHERE follow = f.follow AND seal IS NOT NULL AND key NOT IN (
        SELECT cfdb._sealed_key(f, key) FROM cfdb._inbox
        WHERE follow = f.follow AND kind = 'row' AND jsonb_typeof(key) = 'array');
    PERFORM cfdb._mend_follow(f);
    PERFORM cfdb._store_rows(f, array_agg(cfdb._row_entry(f.follow, key, since, NULL)), NULL)
    FROM cfdb._gone_keys(f) WITH ORDINALITY gone (key, place) GROUP BY place / 20000;
    INSERT INTO cfdb._inbox (follow, kind, key, logged_at) SELECT f.follow, 'row', key, since FROM cfdb._followed_keys(f) key;
END $$;

-- Turns changed parents into their rows. The mirror knows those, so the table needs no index on
-- its link; a row that the mirror lacks has an entry of its own. Only the table can find the rows that
-- are sealed, or that may spell their parent's key in another way.
CREATE OR REPLACE FUNCTION cfdb._expand_parents(f cfdb._follows, at_commit boolean) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    entries cfdb._inbox[] := ARRAY(SELECT cfdb._take_entries(f, 'parent', at_commit));
    hidden jsonb[];
BEGIN
    IF entries = '{}' THEN
        RETURN;
    ELSIF f.comparisons ? 'link' OR cfdb._has_seals(f) THEN
        SELECT array_agg(key) INTO hidden
        FROM (SELECT key, cfdb._sealed_key(f, key) AS sealed FROM unnest(entries) OFFSET 0) entry
        WHERE f.comparisons ? 'link' OR EXISTS (
            SELECT FROM cfdb._mirror WHERE cfdb._same_key(parent, sealed) AND follow = f.follow OFFSET 0);
    END IF;
    IF hidden IS NOT NULL AND at_commit AND cfdb._is_slow_to_find(f, f.links, false) THEN
        INSERT INTO cfdb._inbox SELECT follow, kind, key, true, logged_at FROM unnest(entries) WHERE key = ANY (hidden);
    ELSIF hidden IS NOT NULL THEN
        INSERT INTO cfdb._inbox (follow, kind, key, logged_at)
        SELECT f.follow, 'row', key, (SELECT max(logged_at) FROM unnest(entries)) FROM cfdb._followed_keys(f, hidden) key;
    END IF;
    WITH parents AS MATERIALIZED (
        SELECT key, max(logged_at) AS logged_at FROM unnest(entries) GROUP BY key
    ), children AS MATERIALIZED (
        SELECT child.key, logged_at FROM parents,
             LATERAL (SELECT key FROM cfdb._mirror
                      WHERE cfdb._same_key(parent, parents.key) AND follow = f.follow OFFSET 0) child
        LIMIT CASE WHEN at_commit THEN 5 * cfdb._inbox_share() END
    ), verdict AS (
        SELECT at_commit AND count(*) = 5 * cfdb._inbox_share() AS too_many FROM children
    )
    INSERT INTO cfdb._inbox (follow, kind, key, deferred, logged_at)
    SELECT f.follow, 'row', key, false, logged_at FROM children, verdict WHERE NOT too_many
    UNION ALL
    SELECT f.follow, 'parent', key, true, logged_at FROM parents, verdict WHERE too_many;
END $$;

CREATE OR REPLACE FUNCTION cfdb._apply_entries(f cfdb._follows, at_commit boolean) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    entries cfdb._inbox[] := ARRAY(SELECT cfdb._take_held_keys(f.follow));
    since timestamptz := (SELECT max(logged_at) FROM cfdb._take_entries(f, 'table', at_commit));
    batch record;
    own cfdb._inbox[];
BEGIN
    IF since IS NOT NULL THEN
        PERFORM cfdb._expand_table(f, since, at_commit);
    END IF;
    IF f.links IS NOT NULL THEN
        PERFORM cfdb._expand_parents(f, at_commit);
    END IF;
    IF at_commit THEN
        SELECT entries || array_agg(entry), array_agg(entry) FILTER (WHERE writer = txid_current()) INTO entries, own
        FROM cfdb._take_entries(f, 'row', true) entry;
    END IF;
    IF (CASE WHEN own IS NOT NULL THEN cfdb._append_rows(f, own) END) THEN
        entries := ARRAY(SELECT entry FROM unnest(entries) entry WHERE writer IS DISTINCT FROM txid_current());
    END IF;
    FOR batch IN
        SELECT array_agg(entry ORDER BY nth) AS entries, has_null
        FROM (SELECT cfdb._row_entry(f.follow, key, max(logged_at), max(inserted_at)) AS entry,
                     key @> 'null' AS has_null, row_number() OVER (ORDER BY key) AS nth
              FROM (SELECT * FROM unnest(entries)
                    UNION ALL SELECT * FROM cfdb._take_entries(f, 'row', false) WHERE NOT at_commit) taken
              GROUP BY key) numbered
        GROUP BY nth / 20000, has_null ORDER BY nth / 20000
    LOOP
        IF at_commit AND cfdb._is_slow_to_find(f, f.keys, batch.has_null) THEN
            INSERT INTO cfdb._inbox SELECT follow, kind, key, true, logged_at, inserted_at FROM unnest(batch.entries);
        ELSE
            PERFORM cfdb._mirror_rows(f, batch.entries,
                clock_timestamp() + CASE WHEN at_commit THEN '20 ms'::interval ELSE '1 s' END);
        END IF;
    END LOOP;
END $$;

-- Whether the table has changed in a way that fires no trigger.
CREATE OR REPLACE FUNCTION cfdb._changed_unseen(f cfdb._follows) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT f.comparisons IS DISTINCT FROM cfdb._comparisons(f)
        OR f.layout IS DISTINCT FROM (SELECT layout FROM cfdb._follow_health WHERE follow = f.follow)
$$;

-- Brings one follow up to date. If its table cannot be read any more, `status` says why and the
-- entries are dropped; once it can, all of it is read again. So it is after a change that fires no
-- trigger, which commits do not spend time looking for.
CREATE OR REPLACE FUNCTION cfdb._catch_up_follow(f cfdb._follows, at_commit boolean) RETURNS void
LANGUAGE plpgsql @by_index@ SET lock_timeout = 0 AS $$
DECLARE
    current_shape text;
    reread boolean;
    departed timestamptz;
    message text;
BEGIN
    PERFORM cfdb._stop_waiting();
    current_shape := cfdb._follow_shape(f);
    IF current_shape IS DISTINCT FROM f.shape OR f.problem IS NOT NULL THEN
        PERFORM cfdb._clear_entries(f);
        reread := true;
    ELSIF NOT at_commit THEN
        reread := cfdb._changed_unseen(f);
    END IF;
    IF reread THEN
        UPDATE cfdb._follows SET shape = current_shape, comparisons = cfdb._comparisons(f), problem = NULL
        WHERE follow = f.follow RETURNING * INTO f;
        PERFORM cfdb._read_rows(f, '{}');
        INSERT INTO cfdb._inbox (follow, kind) VALUES (f.follow, 'table');
    END IF;
    IF NOT (at_commit OR cfdb._has_reader(f)) THEN
        PERFORM cfdb._create_reader(f);
    END IF;
    PERFORM cfdb._apply_entries(f, at_commit);
    SELECT max(logged_at) INTO departed FROM cfdb._departures WHERE follow = f.follow;
    IF departed IS NOT NULL THEN
        DELETE FROM cfdb._departures WHERE follow = f.follow
          AND NOT (SELECT cfdb._is_behind(known, departed) FROM cfdb._follows known WHERE follow = f.follow);
    END IF;
EXCEPTION
    WHEN lock_not_available OR deadlock_detected THEN
        NULL;
    WHEN OTHERS THEN
        message := SQLERRM;
        PERFORM cfdb._clear_entries(f);
        UPDATE cfdb._follows SET problem = message WHERE follow = f.follow AND problem IS DISTINCT FROM message;
END $$;

-- Applies what followed tables have logged. It runs as the owner, who wrote the filters, whoever
-- calls it. Outside a commit it needs the upkeep lock.
CREATE OR REPLACE FUNCTION cfdb._apply_inbox() RETURNS void
LANGUAGE plpgsql @definer@ @by_index@ AS $$
DECLARE
    at_commit boolean := pg_trigger_depth() > 0;
    f cfdb._follows;
BEGIN
    IF at_commit THEN
        IF NOT cfdb._take_inbox_turn() THEN
            RETURN;
        END IF;
    ELSE
        UPDATE cfdb._follows SET expired_before = kept_from FROM cfdb._retention, cfdb.settings
        WHERE kind IS NOT NULL AND event_retention IS NOT NULL AND kept_from > coalesce(expired_before, '-infinity');
        -- The lock would keep commits from applying their rows for as long as the caller's other work takes.
        IF NOT EXISTS (SELECT FROM cfdb._inbox WHERE deferred IN (false, true)) AND NOT EXISTS (
            SELECT FROM cfdb._follows known
            WHERE NOT ended AND (problem IS NOT NULL OR shape IS DISTINCT FROM cfdb._follow_shape(known)
                                 OR cfdb._changed_unseen(known) OR NOT cfdb._has_reader(known)
                                 OR follow IN (SELECT follow FROM cfdb._departures))
        ) THEN
            RETURN;
        END IF;
        PERFORM cfdb._lock_mirror();
    END IF;
    PERFORM cfdb._apply_notes(at_commit);
    FOR f IN
        SELECT * FROM cfdb._follows known
        WHERE NOT ended AND (NOT at_commit OR EXISTS (
            SELECT FROM cfdb._inbox WHERE deferred = false AND follow = known.follow OFFSET 0)
            OR current_setting('cfdb_@schema_key@.held_' || follow, true) <> '')
        ORDER BY follow
    LOOP
        PERFORM cfdb._catch_up_follow(f, at_commit);
    END LOOP;
    -- Restoring the schema without its data leaves triggers that belong to no follow.
    IF NOT at_commit THEN
        DELETE FROM cfdb._inbox
        WHERE deferred IN (false, true) AND follow <> ALL (0 || ARRAY(SELECT follow FROM cfdb._follows));
    END IF;
END $$;
