-- Runs the tasks queued up to `until`, oldest first, stopping once `max_work` is spent.
-- Needs the upkeep lock.
CREATE OR REPLACE FUNCTION cfdb._work_off(
    until timestamptz, max_work float8, OUT done bigint, OUT spent float8
) LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    job cfdb._queue;
BEGIN
    done := 0;
    spent := 0;
    WHILE spent < max_work LOOP
        SELECT * INTO job FROM cfdb._queue WHERE queued_at <= until ORDER BY queued_at LIMIT 1;
        EXIT WHEN NOT FOUND;
        spent := spent + cfdb._run_task(job, 'Infinity');
        done := done + 1;
    END LOOP;
END $$;

-- Applies pending writes by SQL alone: all of them, or about `max_work` worth.
-- Returns the number of changes still pending.
CREATE OR REPLACE FUNCTION cfdb.refresh(max_work float8 DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql @definer@ AS $$
DECLARE
    queued record;
BEGIN
    PERFORM cfdb._lock_upkeep();
    PERFORM cfdb._fold();
    -- When most lists are stale, computing each once beats splicing them into each other.
    SELECT 2 * count(*) FILTER (WHERE side = 'user') > max(users) AS most_users,
           2 * count(*) FILTER (WHERE side = 'item') > max(items) AS most_items
    INTO queued FROM cfdb._queue, cfdb._global_totals WHERE task = 'neighbors' AND max_work IS NULL;
    IF queued.most_users THEN
        PERFORM cfdb._rebuild_user_lists();
    END IF;
    IF queued.most_items THEN
        PERFORM cfdb._rebuild_item_lists();
    END IF;
    PERFORM cfdb._work_off('infinity', coalesce(max_work, 'Infinity'));
    RETURN (SELECT count(*) FROM cfdb._backlog);
END $$;

-- Removes every trace of the users forgotten so far, whatever that costs.
CREATE OR REPLACE FUNCTION cfdb._finish_forgetting() RETURNS void
LANGUAGE plpgsql @definer@ AS $$
BEGIN
    PERFORM cfdb._lock_upkeep();
    PERFORM cfdb._fold();
    PERFORM cfdb._purge_users(
        ARRAY(SELECT id FROM cfdb._queue WHERE task = 'purge' AND side = 'user'), clock_timestamp());
END $$;

-- Gives a row to any rated id that has lost it, as when triggers were switched off, and dates items.
CREATE OR REPLACE FUNCTION cfdb._register_missing() RETURNS void
LANGUAGE sql @by_scan@ AS $$
    SELECT cfdb._register_users(ARRAY(SELECT user_id FROM cfdb._user_totals
                                      EXCEPT SELECT user_id FROM cfdb.users)),
           cfdb._apply_notice('unregistered', 'item', ARRAY(
               SELECT item_id FROM cfdb._item_totals
               UNION SELECT item_id FROM cfdb._strengths JOIN cfdb._set_aside USING (user_id)
               EXCEPT SELECT item_id FROM cfdb.items), now());
    DELETE FROM cfdb._undated_items undated
    WHERE NOT EXISTS (SELECT FROM cfdb.items WHERE item_id = undated.item_id AND created_at = assumed_at);
    SELECT cfdb._backdate_items(ARRAY(
        SELECT DISTINCT item_id FROM cfdb._moments JOIN cfdb._undated_items USING (item_id) WHERE at < assumed_at));
$$;
