-- Gives these pairs the strength that their events imply, and folds it as a rating's change would be.
-- Returns the users whose strengths changed. Needs the upkeep lock.
CREATE OR REPLACE FUNCTION cfdb._settle_pairs(user_ids text[], item_ids text[], since timestamptz) RETURNS text[]
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    changes cfdb._changes[];
BEGIN
    WITH changed AS MATERIALIZED (
        SELECT pair.*, due.rating, due.liking, stored.rating AS old_rating, stored.liking AS old_liking
        FROM (SELECT DISTINCT user_id COLLATE "C", item_id COLLATE "C"
              FROM unnest(user_ids, item_ids) given (user_id, item_id) ORDER BY 1, 2) pair
        LEFT JOIN LATERAL (SELECT rating, liking FROM cfdb._due_implied_ratings
                           WHERE user_id = pair.user_id AND item_id = pair.item_id OFFSET 0) due ON true
        LEFT JOIN LATERAL (SELECT rating, liking FROM cfdb._implied_ratings
                           WHERE user_id = pair.user_id AND item_id = pair.item_id OFFSET 0) stored ON true
        WHERE due.rating IS DISTINCT FROM stored.rating
    ), removed AS (
        DELETE FROM cfdb._implied_ratings stored USING changed
        WHERE changed.rating IS NULL AND (stored.user_id, stored.item_id) = (changed.user_id, changed.item_id)
    ), written AS (
        INSERT INTO cfdb._implied_ratings SELECT user_id, item_id, rating, liking FROM changed WHERE rating IS NOT NULL
        ON CONFLICT (user_id, item_id) DO UPDATE SET rating = excluded.rating, liking = excluded.liking
    )
    SELECT array_agg((user_id, item_id, part.rating, sign, false, since, part.liking)::cfdb._changes) INTO changes
    FROM changed, LATERAL (VALUES (old_rating, old_liking, -1), (rating, liking, 1)) part (rating, liking, sign)
    WHERE part.rating IS NOT NULL;
    RETURN CASE WHEN changes IS NULL THEN '{}' ELSE cfdb._fold_changes('', changes) END;
END $$;

-- Empties the log of events, or `most` rows of it, into the counts of kinds and the strengths of pairs.
-- Returns the users whose strengths changed.
CREATE OR REPLACE FUNCTION cfdb._fold_events(most bigint DEFAULT NULL) RETURNS text[]
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    batch record;
    settled text[];
    writers text[] := '{}';
    size bigint := coalesce(most, 100000);
    -- Writers may outpace it, and must not keep it going.
    rounds bigint := (SELECT ceil(count(*)::float8 / size) FROM (SELECT FROM cfdb._event_log WHERE user_id >= '' LIMIT most) log);
BEGIN
    FOR round IN 1 .. rounds LOOP
        WITH taken AS (
            DELETE FROM cfdb._event_log WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM cfdb._event_log WHERE user_id >= '' ORDER BY user_id LIMIT size)) RETURNING *
        ), counted AS (
            INSERT INTO cfdb._kind_totals AS known SELECT kind, sum(n) FROM taken GROUP BY kind
            ON CONFLICT (kind) DO UPDATE SET n = known.n + excluded.n
        )
        SELECT array_agg(user_id) FILTER (WHERE user_id <> '') AS users, array_agg(item_id) FILTER (WHERE user_id <> '') AS items,
               array_agg(DISTINCT user_id) FILTER (WHERE user_id <> '') AS askers, array_agg(DISTINCT item_id) AS named,
               min(logged_at) AS since
        INTO batch FROM taken;
        settled := cfdb._settle_pairs(batch.users, batch.items, batch.since);
        PERFORM cfdb._note_event_ids(ARRAY(SELECT unnest(batch.askers) EXCEPT SELECT unnest(settled)), batch.named);
        writers := writers || settled;
    END LOOP;
    RETURN writers;
END $$;

-- Events that imply no rating, such as a guest's, still name users and items, and can hide an item.
CREATE OR REPLACE FUNCTION cfdb._note_event_ids(user_ids text[], item_ids text[]) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    PERFORM cfdb._register_users(user_ids), cfdb._register_items(item_ids);
    INSERT INTO cfdb._notices (kind, side, id)
    SELECT 'aliased', 'item', alias FROM cfdb.item_aliases
    WHERE alias = ANY (item_ids) AND EXISTS (SELECT FROM cfdb.events WHERE item_id = alias OFFSET 0);
    -- A new version outdates their stored lists.
    WITH stamped AS (
        UPDATE cfdb._user_totals totals SET version = (SELECT version + 1 FROM cfdb._global_totals WHERE singleton)
        WHERE user_id = ANY (user_ids) RETURNING 1
    )
    UPDATE cfdb._global_totals SET version = version + 1 WHERE singleton AND EXISTS (TABLE stamped);
END $$;

-- The pairs whose stored strength is not the due one, with the due one.
CREATE OR REPLACE VIEW cfdb._wrong_implied_ratings AS
SELECT user_id, item_id, due.rating, due.liking
FROM cfdb._due_implied_ratings due FULL JOIN cfdb._implied_ratings stored USING (user_id, item_id)
WHERE (abs(due.rating - stored.rating) <= 1e-9 * abs(due.rating) AND abs(due.liking - stored.liking) <= 1e-9) IS NOT TRUE;

-- Derives everything afresh from the events, in bulk, and then all totals. Needs the upkeep lock.
CREATE OR REPLACE FUNCTION cfdb._recount_events() RETURNS void
LANGUAGE plpgsql @by_scan@ AS $$
DECLARE
    changed bigint;
BEGIN
    PERFORM cfdb._recount_kinds();
    WITH wrong AS MATERIALIZED (
        TABLE cfdb._wrong_implied_ratings
    ), removed AS (
        DELETE FROM cfdb._implied_ratings stored USING wrong
        WHERE wrong.rating IS NULL AND (stored.user_id, stored.item_id) = (wrong.user_id, wrong.item_id)
    ), written AS (
        INSERT INTO cfdb._implied_ratings SELECT * FROM wrong WHERE rating IS NOT NULL ORDER BY user_id, item_id
        ON CONFLICT (user_id, item_id) DO UPDATE SET rating = excluded.rating, liking = excluded.liking
    )
    SELECT count(*) INTO changed FROM wrong;
    PERFORM cfdb._recount_strengths(changed);
    PERFORM cfdb._note_event_ids(
        ARRAY(SELECT user_id FROM cfdb.events WHERE user_id IS NOT NULL EXCEPT SELECT user_id FROM cfdb.users),
        ARRAY(SELECT item_id FROM cfdb.events EXCEPT SELECT item_id FROM cfdb.items));
END $$;

-- The strengths of a first large load, whose table is empty and has no indexes yet. Returns their number.
CREATE OR REPLACE FUNCTION cfdb._store_first_strengths() RETURNS bigint
LANGUAGE sql @by_scan@ AS $$
    WITH written AS (
        INSERT INTO cfdb._implied_ratings SELECT * FROM cfdb._due_implied_ratings ORDER BY user_id, item_id RETURNING 1)
    SELECT count(*) FROM written
$$;

CREATE OR REPLACE FUNCTION cfdb._recount_kinds() RETURNS void
LANGUAGE plpgsql @by_scan@ AS $$
BEGIN
    DELETE FROM cfdb._kind_totals WHERE true;
    -- One statement, so that it takes from the log exactly the events that it counts.
    WITH taken AS (DELETE FROM cfdb._event_log WHERE true)
    INSERT INTO cfdb._kind_totals SELECT kind, count(*) FROM cfdb.events GROUP BY kind;
END $$;

-- Brings all totals in line with strengths that were written in bulk.
CREATE OR REPLACE FUNCTION cfdb._recount_strengths(changed bigint) RETURNS void
LANGUAGE plpgsql @by_scan@ AS $$
BEGIN
    PERFORM cfdb._recount();
    UPDATE cfdb._global_totals SET writes = writes + changed, edition = edition + 1 WHERE singleton;
END $$;

CREATE OR REPLACE VIEW cfdb._retention AS
SELECT now() - least(event_retention, 700000) * interval '24 hours' AS kept_from FROM cfdb.settings;

-- Events that someone is writing are left for the next time.
CREATE OR REPLACE FUNCTION cfdb._expire_events() RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    IF EXISTS (SELECT FROM cfdb.events WHERE happened_at < (TABLE cfdb._retention)) THEN
        DELETE FROM cfdb.events WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM cfdb.events WHERE happened_at < (TABLE cfdb._retention) FOR UPDATE SKIP LOCKED));
    END IF;
END $$;
