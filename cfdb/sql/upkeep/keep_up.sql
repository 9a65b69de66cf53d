-- What one commit does within its budget: the writers' lists, then whatever is cheap. Dear tasks are
-- paid from a credit that each commit adds to, so that the typical write stays quick.
CREATE OR REPLACE FUNCTION cfdb._keep_up() RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    writers text[] := cfdb._fold(at_commit => true);
    budget float8 := (SELECT write_budget FROM cfdb.settings);
    cheap float8 := budget / 32;
    remaining float8 := budget;
    saved float8;
    spent float8;
    writer text;
    job cfdb._queue;
BEGIN
    FOREACH writer IN ARRAY writers LOOP
        EXIT WHEN remaining < cfdb._task_overhead();
        SELECT * INTO job FROM cfdb._queue
        WHERE task = 'neighbors' AND side = 'user' AND id = writer AND work <= remaining;
        IF FOUND THEN
            remaining := remaining - cfdb._run_task(job, remaining);
        END IF;
    END LOOP;

    SELECT least(budget, credit + budget / 128) INTO saved FROM cfdb._global_totals WHERE singleton;
    LOOP
        SELECT * INTO job FROM cfdb._queue
        WHERE task IN ('refill', 'purge') AND side = 'user' AND work <= remaining LIMIT 1;
        IF FOUND THEN
            remaining := remaining - cfdb._run_task(job, remaining);
            CONTINUE;
        END IF;
        SELECT * INTO job FROM cfdb._queue WHERE work <= least(cheap, remaining) ORDER BY work LIMIT 1;
        IF FOUND THEN
            remaining := remaining - cfdb._run_task(job, least(2 * cheap, remaining));
            CONTINUE;
        END IF;
        SELECT * INTO job FROM (SELECT * FROM cfdb._queue ORDER BY queued_at LIMIT 500) oldest
        WHERE work <= remaining LIMIT 1;
        EXIT WHEN NOT FOUND OR saved < 0 OR EXISTS (SELECT FROM cfdb._live_worker);
        spent := cfdb._run_task(job, remaining);
        remaining := remaining - spent;
        saved := saved - spent;
    END LOOP;
    UPDATE cfdb._global_totals SET credit = saved WHERE singleton AND credit <> saved;
END $$;
