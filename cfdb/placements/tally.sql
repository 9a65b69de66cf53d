-- Results count users, so upkeep keeps a tally for each. Writers only log whose are out of date, and
-- `results` computes those afresh.
CREATE OR REPLACE FUNCTION cfdb._outdate_tallies() RETURNS void
LANGUAGE sql AS $$ INSERT INTO cfdb._tally_log (user_id, erased) SELECT DISTINCT user_id, true FROM cfdb._tallies $$;

CREATE OR REPLACE FUNCTION cfdb._log_impressions() RETURNS trigger
LANGUAGE plpgsql @definer@ AS $$
BEGIN
    IF cfdb._restoring() THEN
        RETURN NULL;
    ELSIF TG_OP = 'TRUNCATE' THEN
        PERFORM cfdb._outdate_tallies();
        RETURN NULL;
    END IF;
    IF TG_OP <> 'DELETE' THEN
        INSERT INTO cfdb._tally_log (user_id) SELECT DISTINCT user_id FROM new_rows WHERE user_id IS NOT NULL;
    END IF;
    IF TG_OP <> 'INSERT' THEN
        INSERT INTO cfdb._tally_log (user_id, erased) SELECT DISTINCT user_id, true FROM old_rows WHERE user_id IS NOT NULL;
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER log_inserts AFTER INSERT ON cfdb.impressions
REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION cfdb._log_impressions();

CREATE OR REPLACE TRIGGER log_updates AFTER UPDATE ON cfdb.impressions
REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION cfdb._log_impressions();

CREATE OR REPLACE TRIGGER log_deletes AFTER DELETE ON cfdb.impressions
REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION cfdb._log_impressions();

CREATE OR REPLACE TRIGGER log_truncate AFTER TRUNCATE ON cfdb.impressions EXECUTE FUNCTION cfdb._log_impressions();
CREATE OR REPLACE TRIGGER log_tallies AFTER TRUNCATE ON cfdb.events EXECUTE FUNCTION cfdb._log_impressions();

-- A user with new events is in the log of events. When that is folded they pass into this one, which
-- costs `track` nothing. One with no tally is here already, or has no impressions.
CREATE OR REPLACE FUNCTION cfdb._log_folded_events() RETURNS trigger
LANGUAGE plpgsql @definer@ @by_index@ AS $$
BEGIN
    INSERT INTO cfdb._tally_log (user_id)
    SELECT user_id FROM (SELECT DISTINCT user_id FROM old_rows) writer
    WHERE EXISTS (SELECT FROM cfdb._tallies WHERE user_id = writer.user_id OFFSET 0);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER log_tallies AFTER DELETE ON cfdb._event_log
REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION cfdb._log_folded_events();

-- A list that showed an alias gets the credit for its item's events, though none of them has moved.
CREATE OR REPLACE FUNCTION cfdb._log_aliases() RETURNS trigger
LANGUAGE plpgsql @definer@ @by_index@ AS $$
BEGIN
    INSERT INTO cfdb._tally_log (user_id)
    SELECT user_id FROM (SELECT DISTINCT user_id FROM cfdb.events WHERE item_id IN (OLD.item_id, NEW.item_id)) writer
    WHERE NOT cfdb._restoring() AND EXISTS (SELECT FROM cfdb.impressions WHERE user_id = writer.user_id OFFSET 0);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER log_tallies AFTER INSERT OR UPDATE OR DELETE ON cfdb.item_aliases
FOR EACH ROW EXECUTE FUNCTION cfdb._log_aliases();

CREATE OR REPLACE TRIGGER log_truncate AFTER TRUNCATE ON cfdb.item_aliases EXECUTE FUNCTION cfdb._log_impressions();

-- A user counts under the variant that they saw first. An event is attributed, once, to each experiment
-- that showed them its item within the window before it. Only their last 200 lists are searched,
-- which caps what a robot costs.
CREATE OR REPLACE FUNCTION cfdb._due_tallies(user_ids text[]) RETURNS SETOF cfdb._tallies
LANGUAGE plpgsql STABLE @by_index@ AS $$
BEGIN
    RETURN QUERY
    SELECT asker, placement, experiment, tally.kind, seen.variant, tally.n, tally.value, tally.first_at
    FROM (SELECT DISTINCT unnest(user_ids) COLLATE "C" AS asker ORDER BY 1) askers,
    LATERAL (
        SELECT placement, experiment, (array_agg(variant ORDER BY shown_at))[1] AS variant, count(*) AS n,
               min(shown_at) AS first_at, max(shown_at) AS last_at
        FROM cfdb.impressions WHERE user_id = asker GROUP BY placement, experiment) seen,
    LATERAL (
        SELECT window_hours * interval '1 hour' AS lasts FROM cfdb.experiments e
        WHERE (e.placement, e.experiment) = (seen.placement, seen.experiment) OFFSET 0) attribution,
    LATERAL (
        SELECT '' AS kind, seen.n, 0::float8 AS value, seen.first_at
        UNION ALL
        SELECT kind, count(*) FILTER (WHERE value > 0), sum(value), min(happened_at) FILTER (WHERE value > 0)
        FROM cfdb.events event
        WHERE user_id = asker AND happened_at BETWEEN seen.first_at AND seen.last_at + lasts
          AND EXISTS (
              SELECT FROM (SELECT * FROM cfdb.impressions
                           WHERE user_id = asker AND shown_at BETWEEN happened_at - lasts AND happened_at
                           ORDER BY shown_at DESC LIMIT 200) list
              WHERE (list.placement, list.experiment) = (seen.placement, seen.experiment)
                AND (event.item_id = ANY (item_ids)
                     OR item_ids && ARRAY(SELECT alias FROM cfdb.item_aliases WHERE item_id = event.item_id)) OFFSET 0)
        GROUP BY kind HAVING bool_or(value > 0)) tally;
END $$;

-- One experiment's tallies of impressions and of one kind of event, exactly.
CREATE OR REPLACE FUNCTION cfdb._live_tallies(name text, number integer, wanted text) RETURNS SETOF cfdb._tallies
LANGUAGE sql STABLE AS $$
    WITH outdated (ids) AS MATERIALIZED (
        SELECT ARRAY(SELECT user_id FROM cfdb._tally_log UNION SELECT user_id FROM cfdb._event_log)
    )
    SELECT * FROM (SELECT * FROM cfdb._tallies WHERE (user_id IN (SELECT unnest(ids) FROM outdated)) IS NOT TRUE
                   UNION ALL
                   SELECT * FROM cfdb._due_tallies((TABLE outdated))) tallies
    WHERE placement = name AND experiment = number AND kind IN ('', wanted)
$$;

CREATE OR REPLACE VIEW cfdb._impression_retention AS
SELECT now() - kept AS kept_from, least(kept / 100, '1 minute') AS grace
FROM (SELECT least(impression_retention, 700000) * interval '24 hours' AS kept FROM cfdb.settings) setting;

-- Has a row when there is enough to do. A busy user is then tallied once a minute, and not with each list.
CREATE OR REPLACE VIEW cfdb._tally_is_due AS
SELECT WHERE EXISTS (SELECT FROM cfdb._tally_log WHERE erased OR logged_at < now() - interval '1 minute')
          OR EXISTS (SELECT FROM cfdb._tally_log OFFSET 2000)
          OR (SELECT min(shown_at) FROM cfdb.impressions) < (SELECT kept_from - grace FROM cfdb._impression_retention);

-- Deletes expired impressions, and brings the tallies up to date. Needs the upkeep lock.
CREATE OR REPLACE FUNCTION cfdb._tally() RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    outdated text[];
BEGIN
    DELETE FROM cfdb.impressions WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM cfdb.impressions WHERE shown_at < (SELECT kept_from FROM cfdb._impression_retention)
        FOR UPDATE SKIP LOCKED));
    WITH taken AS (DELETE FROM cfdb._tally_log WHERE true RETURNING user_id)
    SELECT array_agg(DISTINCT user_id) INTO outdated FROM taken;
    DELETE FROM cfdb._tallies WHERE user_id = ANY (outdated);
    INSERT INTO cfdb._tallies SELECT * FROM cfdb._due_tallies(outdated);
END $$;
