-- Brings `_set_aside` in line with the operator's trust and the shilling defense, and moves the
-- ratings of each user whose standing changes out of, or back into, the shared totals.
CREATE OR REPLACE FUNCTION cfdb._review_standing(ids text[]) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    WITH verdicts AS MATERIALIZED (
        SELECT id, NOT coalesce(
            (SELECT trusted FROM cfdb.users WHERE user_id = id),
            NOT ((SELECT shilling_defense FROM cfdb.settings) AND EXISTS (SELECT FROM cfdb._flagged_users WHERE user_id = id)
                 OR EXISTS (SELECT FROM cfdb._user_totals WHERE user_id = id AND n > cfdb._most_items()))) AS aside
        FROM (SELECT DISTINCT unnest(ids) COLLATE "C" AS id) reviewed
    ), moved AS MATERIALIZED (
        SELECT * FROM verdicts WHERE aside <> EXISTS (SELECT FROM cfdb._set_aside WHERE user_id = id)
    ), removed AS (
        INSERT INTO cfdb._set_aside SELECT id FROM moved WHERE aside
    ), restored AS (
        DELETE FROM cfdb._set_aside WHERE user_id = ANY (ARRAY(SELECT id FROM moved WHERE NOT aside))
    )
    INSERT INTO cfdb._changes (user_id, item_id, rating, liking, sign, standing)
    SELECT id, r.item_id, r.rating, r.liking, CASE WHEN aside THEN -r.sign ELSE r.sign END, true
    FROM moved, LATERAL (SELECT * FROM cfdb._folded_ratings WHERE user_id = id OFFSET 0) r;
    IF FOUND THEN
        UPDATE cfdb._global_totals SET edition = edition + 1 WHERE singleton;
        PERFORM cfdb._fold_changes();
    END IF;
END $$;

-- Returns whether anyone's standing changed.
CREATE OR REPLACE FUNCTION cfdb._review_everyone() RETURNS boolean
LANGUAGE plpgsql @by_scan@ AS $$
DECLARE
    before text[] := ARRAY(SELECT user_id FROM cfdb._set_aside ORDER BY 1);
BEGIN
    PERFORM cfdb._review_standing(before || ARRAY(
        SELECT user_id FROM cfdb._flagged_users UNION SELECT user_id FROM cfdb.users WHERE NOT trusted
        UNION SELECT user_id FROM cfdb._user_totals WHERE n > cfdb._most_items()));
    RETURN before <> ARRAY(SELECT user_id FROM cfdb._set_aside ORDER BY 1);
END $$;

-- After a TRUNCATE nothing that was learned or cached holds.
CREATE OR REPLACE FUNCTION cfdb._start_over() RETURNS void
LANGUAGE plpgsql @by_scan@ AS $$
BEGIN
    DELETE FROM cfdb._flagged_users WHERE true;
    PERFORM cfdb._review_everyone();
    PERFORM cfdb._recount();
    PERFORM cfdb._clear_user_lists(), cfdb._clear_item_lists(), cfdb._clear_models();
    PERFORM cfdb._keep_user_lists(cfdb._wants_user_lists());
    PERFORM cfdb._publish_user_lists(0, now()), cfdb._publish_item_lists(0, now());
END $$;

CREATE OR REPLACE FUNCTION cfdb._clear_models() RETURNS void
LANGUAGE sql @by_scan@ AS $$
    @each table in learned_tables@ DELETE FROM cfdb.@table@ WHERE true; @end@
    UPDATE cfdb._global_totals SET edition = edition + 1 WHERE singleton;
$$;

CREATE OR REPLACE FUNCTION cfdb._drop_learned_rows(ids text[]) RETURNS void
LANGUAGE sql AS $$
    @each table in learned_user_tables@ DELETE FROM cfdb.@table@ WHERE user_id = ANY (ids); @end@
$$;

-- Drops the single rows that builds keep about these users.
CREATE OR REPLACE FUNCTION cfdb._drop_user_rows(ids text[]) RETURNS void
LANGUAGE sql AS $$
    SELECT cfdb._drop_learned_rows(ids);
    @each table in derived_user_tables@ DELETE FROM cfdb.@table@ WHERE user_id = ANY (ids); @end@
$$;

-- The users that those rows name.
CREATE OR REPLACE VIEW cfdb._users_with_rows AS
@each table in learned_user_tables@ SELECT user_id FROM cfdb.@table@ UNION ALL @end@
@each table in derived_user_tables@ SELECT user_id FROM cfdb.@table@ @between@ UNION ALL @end@;

-- A build stores what it read a while ago, which may name users forgotten since. One who has come
-- back under the same id was born after the model, and gets nothing from it.
CREATE OR REPLACE FUNCTION cfdb._drop_vanished_user_rows() RETURNS void
LANGUAGE sql @by_scan@ AS $$
    SELECT cfdb._drop_user_rows(ARRAY(TABLE cfdb._users_with_rows EXCEPT SELECT user_id FROM cfdb._user_totals));
    SELECT cfdb._drop_learned_rows(ARRAY(
        SELECT user_id FROM cfdb._user_totals WHERE born > (SELECT version FROM cfdb._model)));
    SELECT cfdb._review_standing(ARRAY(SELECT user_id FROM cfdb._set_aside));
$$;

-- Under `agreement` an item's weight enters the similarity of everyone who rated it.
CREATE OR REPLACE FUNCTION cfdb._reweigh_items(ids text[], since timestamptz) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    -- Stamping the item lets a running build see that it read an old weight.
    UPDATE cfdb._global_totals SET version = version + 1 WHERE singleton;
    UPDATE cfdb._item_totals SET version = (SELECT version FROM cfdb._global_totals WHERE singleton)
    WHERE item_id = ANY (ids);
    IF (SELECT similarity FROM cfdb.settings) = 'agreement' THEN
        PERFORM cfdb._queue_item_fanout(ids, since);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cfdb._apply_notice(kind text, side text, ids text[], since timestamptz)
RETURNS void LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    CASE kind
    WHEN 'truncated' THEN
        PERFORM cfdb._start_over();
    WHEN 'all_events' THEN
        PERFORM cfdb._recount_events();
    WHEN 'outdated' THEN
        UPDATE cfdb._global_totals SET edition = edition + 1 WHERE singleton;
    WHEN 'text' THEN
        PERFORM cfdb._index_text(ids);
    WHEN 'trust' THEN
        PERFORM cfdb._review_standing(ids);
    WHEN 'rowless' THEN
        PERFORM cfdb._drop_late_user_row(id) FROM unnest(ids) id;
    WHEN 'weight' THEN
        PERFORM cfdb._reweigh_items(ids, since);
    WHEN 'deleted' THEN
        -- Their events are gone, though the log may not have been folded that far.
        PERFORM cfdb._settle_pairs(array_agg(user_id), array_agg(item_id), since) FROM (
            SELECT * FROM cfdb._implied_ratings WHERE side = 'user' AND user_id = ANY (ids)
            LIMIT CASE WHEN pg_trigger_depth() > 0 THEN cfdb._count_logged(0) + cfdb._fold_share() END) gone;
        IF side = 'user' THEN
            PERFORM cfdb._drop_user_rows(ids);
            UPDATE cfdb._user_totals SET born = (SELECT version FROM cfdb._global_totals WHERE singleton)
            WHERE user_id = ANY (ids);
            -- Until the first build, stored lists hold the votes of neighbors.
            UPDATE cfdb._global_totals SET edition = edition + 1 WHERE singleton AND NOT EXISTS (TABLE cfdb._ranker);
            PERFORM cfdb._review_standing(ids);
        ELSE
            PERFORM cfdb._reweigh_items(ids, since), cfdb._index_text(ids);
        END IF;
        INSERT INTO cfdb._queue
        SELECT 'purge', side, gone, since,
               cfdb._task_overhead() + CASE WHEN side = 'user' AND has_user_lists THEN 15 * users ELSE 0 END
        FROM unnest(ids) gone, cfdb._global_totals WHERE singleton
        ON CONFLICT DO NOTHING;
    ELSE
        NULL;
    END CASE;
    -- A rating may have arrived while its user or item was being deleted or merged.
    IF kind IN ('deleted', 'unregistered') AND side = 'user' THEN
        PERFORM cfdb._register_users(ids, kind = 'unregistered');
    ELSIF kind IN ('deleted', 'unregistered', 'aliased') THEN
        PERFORM cfdb._absorb_alias(alias) FROM cfdb.item_aliases WHERE alias = ANY (ids);
        PERFORM cfdb._register_items(ids, kind = 'unregistered');
    END IF;
END $$;

-- How many logged rows one commit folds beyond its own.
CREATE OR REPLACE FUNCTION cfdb._fold_share() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 1000 $$;

-- Applies everything that writers have logged, up to queueing the neighbor work. A commit takes only
-- its share, so that a backlog cannot make it slow. Returns the users who wrote, latest first.
-- Needs the upkeep lock.
CREATE OR REPLACE FUNCTION cfdb._fold(at_commit boolean DEFAULT false) RETURNS text[]
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    writers text[];
    notices cfdb._notices[];
    most bigint;
    first_left text;
BEGIN
    PERFORM cfdb._apply_inbox();
    IF NOT at_commit THEN
        PERFORM cfdb._expire_events();
        -- A pair at a time is for a log that is short beside the events themselves.
        IF EXISTS (SELECT FROM cfdb._event_log WHERE user_id >= '' OFFSET (
               SELECT 50000 + coalesce(sum(n), 0) / 4 FROM cfdb._kind_totals))
           OR EXISTS (SELECT FROM cfdb._notices WHERE kind = 'all_events') THEN
            DELETE FROM cfdb._notices WHERE kind = 'all_events';
            PERFORM cfdb._recount_events();
        END IF;
        writers := cfdb._fold_events();
        PERFORM cfdb._tally() FROM cfdb._tally_is_due;
    ELSE
        most := cfdb._count_logged(0) + cfdb._fold_share();
        IF EXISTS (SELECT FROM cfdb._event_log WHERE user_id >= '') AND cfdb._events_are_few() THEN
            writers := cfdb._fold_events(300);
        END IF;
        SELECT user_id INTO first_left FROM cfdb._changes ORDER BY user_id LIMIT 1 OFFSET most;
    END IF;
    writers := cfdb._fold_changes(first_left) || writers;
    IF first_left IS NOT NULL THEN
        RETURN writers;
    END IF;
    WITH taken AS (
        DELETE FROM cfdb._notices notice WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM cfdb._notices
            WHERE kind > '' AND (kind <> 'truncated' OR NOT EXISTS (SELECT FROM cfdb._global_totals WHERE n + implied > 10 * most))
              AND (kind <> 'all_events' OR NOT at_commit OR cfdb._events_are_few())
            LIMIT most))
        RETURNING notice)
    SELECT array_agg(notice) INTO notices FROM taken;
    IF notices IS NULL THEN
        RETURN writers;
    END IF;
    -- A notice may have committed after the first fold, together with its changes.
    writers := cfdb._fold_changes() || writers;
    PERFORM cfdb._apply_notice(kind, side, array_agg(DISTINCT id), min(logged_at))
    FROM unnest(notices) GROUP BY kind, side;
    -- Merging what was written under an alias moves events.
    IF (NOT at_commit OR cfdb._events_are_few()) AND 'aliased' IN (SELECT kind FROM unnest(notices)) THEN
        writers := cfdb._fold_events(most) || writers;
    END IF;
    RETURN cfdb._fold_changes() || writers || ARRAY(SELECT id FROM unnest(notices) WHERE kind = 'trust');
END $$;
