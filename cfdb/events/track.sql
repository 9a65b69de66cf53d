-- Appends one event. A guest has no user. An event_id that is stored already is ignored.
CREATE OR REPLACE FUNCTION cfdb.track(
    user_id text, item_id text, kind text DEFAULT 'view', value float8 DEFAULT 1, at timestamptz DEFAULT NULL,
    basket text DEFAULT NULL, event_id text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql @definer@ AS $$
BEGIN
    INSERT INTO cfdb.events (user_id, item_id, kind, value, happened_at, basket_id, event_id)
    VALUES (user_id, cfdb._item(item_id), coalesce(kind, 'view'), coalesce(value, 1), coalesce(at, clock_timestamp()),
            basket, event_id)
    ON CONFLICT DO NOTHING;
END $$;

-- The same for many, in their order, all or none. Nulls take the defaults.
CREATE OR REPLACE FUNCTION cfdb.track_many(
    user_ids text[], item_ids text[], kinds text[] DEFAULT NULL, "values" float8[] DEFAULT NULL,
    times timestamptz[] DEFAULT NULL, baskets text[] DEFAULT NULL, event_ids text[] DEFAULT NULL
) RETURNS void LANGUAGE plpgsql @definer@ AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    IF cardinality(item_ids) <> ANY (ARRAY[cardinality(user_ids), cardinality(kinds), cardinality("values"),
                                           cardinality(times), cardinality(baskets), cardinality(event_ids)]) THEN
        PERFORM cfdb._refuse('the arrays must be equally long');
    END IF;
    INSERT INTO cfdb.events (user_id, item_id, kind, value, happened_at, basket_id, event_id)
    SELECT user_id, item_id, coalesce(kind, 'view'), coalesce(value, 1), coalesce(at, moment), basket, event_id
    FROM unnest(user_ids, cfdb._items(item_ids, 'item_ids'), kinds, "values", times, baskets, event_ids)
         given (user_id, item_id, kind, value, at, basket, event_id)
    ON CONFLICT DO NOTHING;
END $$;

CREATE OR REPLACE FUNCTION cfdb._refuse_event(e cfdb.events) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    whose text := format(' of the event on %L', left(e.item_id, 60));
BEGIN
    PERFORM cfdb._checked_id(e.item_id, 'item_id'), cfdb._checked_id(id, name || whose)
    FROM (VALUES ('user_id', e.user_id), ('kind', e.kind), ('basket_id', e.basket_id), ('event_id', e.event_id)) ids (name, id)
    WHERE id IS NOT NULL;
    PERFORM cfdb._checked_rating(e.value, 'the value' || whose), cfdb._checked_time(e.happened_at, 'the time' || whose);
    RETURN cfdb._refuse(format('the value%s is %s, too small to compute with; write 0', whose, e.value));
END $$;

-- All that writing an event does: check it, and append it to the log. Constraints would be parsed
-- anew for each statement.
CREATE OR REPLACE FUNCTION cfdb._log_events() RETURNS trigger
LANGUAGE plpgsql @definer@ AS $$
BEGIN
    IF cfdb._restoring() THEN
        RETURN NULL;
    ELSIF TG_OP = 'TRUNCATE' THEN
        PERFORM cfdb._log_notice('all_events', 'item', '{""}');
        RETURN NULL;
    END IF;
    IF TG_OP <> 'DELETE' THEN
        INSERT INTO cfdb._event_log (user_id, item_id, kind, n)
        SELECT coalesce(user_id, ''), item_id, kind, 1 FROM new_rows e
        WHERE CASE WHEN least(octet_length(user_id), octet_length(item_id), octet_length(kind), octet_length(basket_id),
                              octet_length(event_id)) > 0
                    AND greatest(octet_length(user_id), octet_length(item_id), octet_length(kind), octet_length(basket_id),
                                 octet_length(event_id)) <= @max_id_bytes@
                    AND (value = 0 OR abs(value) BETWEEN 1e-100 AND @max_rating@) AND happened_at BETWEEN @possible_times@
                   THEN true ELSE cfdb._refuse_event(ROW(e.*)) END;
    END IF;
    IF TG_OP <> 'INSERT' THEN
        INSERT INTO cfdb._event_log (user_id, item_id, kind, n)
        SELECT coalesce(user_id, ''), item_id, kind, -count(*) FROM old_rows GROUP BY 1, 2, 3;
    END IF;
    IF FOUND AND cfdb._events_are_few() THEN
        PERFORM cfdb._keep_up_at_commit();
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER log_inserts AFTER INSERT ON cfdb.events
REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION cfdb._log_events();

CREATE OR REPLACE TRIGGER log_updates AFTER UPDATE ON cfdb.events
REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION cfdb._log_events();

CREATE OR REPLACE TRIGGER log_deletes AFTER DELETE ON cfdb.events
REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION cfdb._log_events();

CREATE OR REPLACE TRIGGER log_truncate AFTER TRUNCATE ON cfdb.events EXECUTE FUNCTION cfdb._log_events();

-- A small schema's first events are folded by their own commits, so that a trial or a test needs no worker.
CREATE OR REPLACE FUNCTION cfdb._events_are_few() RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT last_value > 300 FROM cfdb.events_seq_seq) THEN
        RETURN false;
    END IF;
    RETURN NOT EXISTS (SELECT FROM cfdb._global_totals WHERE singleton AND n + implied > 10000);
END $$;
