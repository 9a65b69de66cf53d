-- Forgetting, merging and deleting leave a note in the inbox, and upkeep seals the rows (seals.sql).

-- Says that the user whose deletion is logged next lives on under this id.
CREATE OR REPLACE FUNCTION cfdb._name_heir(id text) RETURNS void
LANGUAGE sql AS $$ SELECT set_config('cfdb_@schema_key@.heir', id, true) $$;

-- A new id is a merge. TRUNCATE is a fresh start, after which a build brings the followed rows back.
CREATE OR REPLACE FUNCTION cfdb._note_merge_or_truncate() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' THEN
        PERFORM pg_catalog.set_config('cfdb_@schema_key@.heir', NEW.user_id, true);
    ELSE
        PERFORM pg_catalog.set_config('cfdb_@schema_key@.truncating_' || TG_TABLE_NAME, (TG_WHEN = 'BEFORE')::text, true);
    END IF;
    RETURN NULL;
END $$;

-- Triggers fire by name: these come before and after those of feedback/cascade.sql.
CREATE OR REPLACE TRIGGER announce_new_id AFTER UPDATE ON cfdb.users
FOR EACH ROW WHEN (NEW.user_id <> OLD.user_id) EXECUTE FUNCTION cfdb._note_merge_or_truncate();
CREATE OR REPLACE TRIGGER announce_truncate BEFORE TRUNCATE ON cfdb.users EXECUTE FUNCTION cfdb._note_merge_or_truncate();
CREATE OR REPLACE TRIGGER announce_truncate BEFORE TRUNCATE ON cfdb.items EXECUTE FUNCTION cfdb._note_merge_or_truncate();
CREATE OR REPLACE TRIGGER end_truncate AFTER TRUNCATE ON cfdb.users EXECUTE FUNCTION cfdb._note_merge_or_truncate();
CREATE OR REPLACE TRIGGER end_truncate AFTER TRUNCATE ON cfdb.items EXECUTE FUNCTION cfdb._note_merge_or_truncate();

CREATE OR REPLACE FUNCTION cfdb._note_forgotten() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    heir text := nullif(current_setting('cfdb_@schema_key@.heir', true), '');
BEGIN
    PERFORM cfdb._name_heir('');
    IF cfdb._restoring() OR current_setting('cfdb_@schema_key@.truncating_' || NEW.side || 's', true) = 'true'
       OR NOT EXISTS (SELECT FROM cfdb._follows) THEN
        RETURN NULL;
    ELSIF NEW.side = 'user' THEN
        INSERT INTO cfdb._inbox (follow, kind, key) VALUES (0, 'forgotten', jsonb_build_array(NEW.id, heir));
        PERFORM cfdb.forget(id) FROM cfdb._other_spellings(NEW.id) id WHERE heir IS NULL;
    ELSIF NOT EXISTS (SELECT FROM cfdb.item_aliases WHERE alias = NEW.id) THEN
        PERFORM cfdb._note_removed(NULL, NEW.id);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER note_forgotten AFTER INSERT ON cfdb._notices
FOR EACH ROW WHEN (NEW.kind = 'deleted') EXECUTE FUNCTION cfdb._note_forgotten();

-- Says that a rating, or with no user all of an item's, was removed on purpose and is to stay so.
-- Finding an item's rows takes a scan, which a commit does only while the mirror is small.
CREATE OR REPLACE FUNCTION cfdb._note_removed(user_id text, item_id text) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO cfdb._inbox (follow, kind, key, deferred)
    SELECT 0, 'removed', jsonb_build_array(user_id, item_id),
           user_id IS NULL AND cfdb._is_larger('cfdb._mirror', 8 * 1024 * 1024)
    WHERE EXISTS (SELECT FROM cfdb._follows)
$$;

-- Until its note is applied, a rating that is gone would pass for one lost by accident.
CREATE OR REPLACE FUNCTION cfdb._yield_to_notes(user_ids text[], item_ids text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM cfdb._inbox WHERE deferred IN (false, true) AND follow = 0
                 AND coalesce(key ->> 0 = ANY (user_ids), key ->> 1 = ANY (item_ids))) THEN
        RAISE lock_not_available;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cfdb._seal_user(id text, heir text, moment timestamptz) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
#variable_conflict use_variable
DECLARE
    rows record;
    late tid[];
BEGIN
    SELECT array_agg(ctid) AS places, array_agg(user_id) AS users, array_agg(item_id) AS items INTO rows
    FROM cfdb._mirror WHERE user_id = id AND seen_at <= moment;
    -- Upkeep may have added a rating that the deletion could not yet see.
    late := ARRAY(SELECT r.ctid FROM cfdb._due_ratings(rows.users, rows.items) due
                  JOIN cfdb.ratings r USING (user_id, item_id, rating, rated_at));
    IF heir IS NULL THEN
        DELETE FROM cfdb.ratings WHERE ctid = ANY (late);
    ELSIF late <> '{}' THEN
        PERFORM cfdb._move_user(id, heir);
    END IF;
    PERFORM cfdb._seal_rows(rows.places, heir, 'forgotten');
    WITH moved AS (DELETE FROM cfdb._direct_ratings WHERE user_id = id RETURNING *)
    INSERT INTO cfdb._direct_ratings SELECT heir, item_id, rating, rated_at, seen_at FROM moved WHERE heir IS NOT NULL
    ON CONFLICT DO NOTHING;
    DELETE FROM cfdb._spellings known USING cfdb._follows f
    WHERE side = 'user' AND comparison = f.comparisons ->> 'user'
      AND folded = cfdb._caseless(id, f.comparisons ->> 'user') AND known.id = id;
    UPDATE cfdb._departures gone SET heir = heir WHERE gone.heir = id;
END $$;

-- Whether rows written up to this moment may not have reached the mirror yet.
CREATE OR REPLACE FUNCTION cfdb._is_behind(f cfdb._follows, moment timestamptz) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT f.problem IS NOT NULL OR EXISTS (
        SELECT FROM cfdb._inbox WHERE deferred IN (false, true) AND follow = f.follow
          AND kind IN ('row', 'parent', 'table') AND (logged_at <= moment OR kind = 'table')
    ) OR EXISTS (SELECT FROM cfdb._follow_health
                 WHERE follow = f.follow AND (blind_spot IS NOT NULL OR layout IS DISTINCT FROM f.layout))
$$;

CREATE OR REPLACE FUNCTION cfdb._apply_notes(at_commit boolean) RETURNS void
LANGUAGE plpgsql @by_index@ SET lock_timeout = 0 AS $$
DECLARE
    notes cfdb._inbox[];
    note cfdb._inbox;
    behind cfdb._follows[];
BEGIN
    IF NOT EXISTS (SELECT FROM cfdb._inbox WHERE deferred IN (false, NOT at_commit) AND follow = 0) THEN
        RETURN;
    END IF;
    PERFORM cfdb._stop_waiting();
    WITH taken AS (
        DELETE FROM cfdb._inbox entry WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM cfdb._inbox WHERE deferred IN (false, NOT at_commit) AND follow = 0
            ORDER BY logged_at LIMIT CASE WHEN at_commit THEN cfdb._inbox_share() END)) RETURNING entry
    )
    SELECT array_agg(entry ORDER BY (entry).logged_at) INTO notes FROM taken;
    behind := ARRAY(SELECT f FROM cfdb._follows f
                    WHERE NOT catalog AND NOT ended AND cfdb._is_behind(f, (notes[cardinality(notes)]).logged_at));
    FOREACH note IN ARRAY notes LOOP
        IF note.kind = 'forgotten' THEN
            PERFORM cfdb._seal_user(note.key ->> 0, note.key ->> 1, note.logged_at);
            INSERT INTO cfdb._departures
            SELECT follow, cfdb._user_hash(f, note.key ->> 0), note.logged_at, note.key ->> 1 FROM unnest(behind) f
            ON CONFLICT DO NOTHING;
        ELSIF note.key ->> 0 IS NOT NULL THEN
            PERFORM cfdb._seal_rows(array_agg(ctid), NULL, 'removed') FROM cfdb._mirror
            WHERE user_id = note.key ->> 0 AND seen_at <= note.logged_at AND born IS NULL
              AND note.key ->> 1 IN (item_id, (SELECT a.item_id FROM cfdb.item_aliases a WHERE alias = _mirror.item_id));
            DELETE FROM cfdb._direct_ratings WHERE user_id = note.key ->> 0 AND item_id = note.key ->> 1;
        END IF;
    END LOOP;
    PERFORM cfdb._seal_items(array_agg(key ->> 1), array_agg(logged_at))
    FROM unnest(notes) WHERE key ->> 0 IS NULL HAVING count(*) > 0;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    NULL;
END $$;

CREATE OR REPLACE FUNCTION cfdb._seal_items(ids text[], moments timestamptz[]) RETURNS void
LANGUAGE sql @by_scan@ AS $$
    SELECT cfdb._seal_rows(array_agg(m.ctid), NULL, 'removed')
    FROM cfdb._mirror m JOIN unnest(ids, moments) gone (id, moment) ON item_id = id AND seen_at <= moment;
    DELETE FROM cfdb._direct_ratings WHERE item_id = ANY (ids);
$$;
