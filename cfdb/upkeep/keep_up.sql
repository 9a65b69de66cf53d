-- The most work of a task that any commit does, unless it is the writer's own. Costlier ones wait for
-- a refresh, so that the typical write stays quick.
CREATE OR REPLACE FUNCTION cfdb._cheap_work(budget float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT least(budget, greatest(budget / 32, 2 * cfdb._task_overhead())) $$;

-- A commit of followed rows does no neighbor work, unless the data is tiny. Reads add up the log, so
-- where there is no worker it folds the log once that is long.
CREATE OR REPLACE FUNCTION cfdb._keep_up(wrote_directly boolean) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    IF wrote_directly OR cfdb._count_logged(0) <= 300 AND cfdb._events_are_few()
                         AND NOT EXISTS (SELECT FROM cfdb._global_totals WHERE singleton AND n + implied > 300) THEN
        PERFORM cfdb._spend_budget() WHERE cfdb._try_upkeep_lock();
    ELSIF NOT EXISTS (SELECT FROM cfdb._live_worker) AND EXISTS (SELECT FROM cfdb._changes WHERE user_id > '' OFFSET 200) THEN
        PERFORM cfdb._fold(at_commit => true) WHERE cfdb._try_upkeep_lock();
    END IF;
END $$;

-- What one commit does within its budget: the writers' lists, then whatever is cheap.
CREATE OR REPLACE FUNCTION cfdb._spend_budget() RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    lone record;
    writers text[];
    budget float8 := (SELECT write_budget FROM cfdb.settings);
    cheap float8 := cfdb._cheap_work(budget);
    remaining float8 := budget;
    writer text;
    job cfdb._queue;
BEGIN
    -- Most commits bring one new rating, after which a smaller search will do; see neighbors/bounds.sql.
    SELECT user_id, item_id, writes INTO lone FROM cfdb._changes, cfdb._global_totals
    WHERE singleton AND user_id > '' AND sign = 1 AND NOT standing
      AND NOT EXISTS (SELECT FROM cfdb._changes WHERE user_id > '' OFFSET 1)
      AND NOT EXISTS (SELECT FROM cfdb._queue WHERE task = 'neighbors' AND side = 'user' AND id = user_id OFFSET 0);
    writers := cfdb._fold(at_commit => true);
    FOREACH writer IN ARRAY writers LOOP
        EXIT WHEN remaining < cfdb._task_overhead();
        SELECT * INTO job FROM cfdb._queue
        WHERE task = 'neighbors' AND side = 'user' AND id = writer AND work <= remaining;
        IF FOUND THEN
            remaining := remaining - cfdb._run_task(job, remaining, (
                SELECT lone.item_id FROM cfdb._global_totals
                WHERE singleton AND writes = lone.writes + 1 AND writer = lone.user_id));
        END IF;
    END LOOP;

    LOOP
        SELECT * INTO job FROM cfdb._queue
        WHERE task IN ('refill', 'purge') AND side = 'user' AND work <= remaining LIMIT 1;
        IF FOUND THEN
            remaining := remaining - cfdb._run_task(job, remaining);
            CONTINUE;
        END IF;
        SELECT * INTO job FROM cfdb._queue WHERE work <= least(cheap, remaining) ORDER BY work LIMIT 1;
        EXIT WHEN NOT FOUND;
        remaining := remaining - cfdb._run_task(job, least(2 * cheap, remaining));
    END LOOP;
END $$;
