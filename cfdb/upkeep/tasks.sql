-- Takes forgotten users out of every list, and out of the rows that say which lists hold whom.
CREATE OR REPLACE FUNCTION cfdb._purge_users(ids text[], since timestamptz) RETURNS void
LANGUAGE plpgsql @by_scan@ AS $$
BEGIN
    IF ids = '{}' THEN
        RETURN;
    END IF;
    -- One who has rated again since is a new person, whose rows are in use.
    PERFORM cfdb._refresh_user(id, true, 'Infinity', since) FROM unnest(ids) id;
    DELETE FROM cfdb._queue WHERE side = 'user' AND id = ANY (ids) AND task <> 'fanout';
    ids := ARRAY(SELECT unnest(ids) EXCEPT SELECT user_id FROM cfdb._user_lists WHERE user_id = ANY (ids)
                 EXCEPT SELECT user_id FROM cfdb._user_totals WHERE user_id = ANY (ids) AND NOT cfdb._has_lists('user'));
    DELETE FROM cfdb._queue WHERE task = 'fanout' AND side = 'user' AND id = ANY (ids);
    UPDATE cfdb._user_holders SET holders = ARRAY(SELECT unnest(holders) EXCEPT SELECT unnest(ids))
    WHERE holders && ids;
    UPDATE cfdb._user_moves SET (holders, similarities) = (
        SELECT coalesce(array_agg(id), '{}'), coalesce(array_agg(score), '{}')
        FROM unnest(holders, similarities) entry (id, score) WHERE id <> ALL (ids))
    WHERE holders && ids;
END $$;

-- Does one queued task if `allowance` covers it, else records what it needs. Returns the work spent.
-- `added` is for `_refresh_user`.
CREATE OR REPLACE FUNCTION cfdb._run_task(job cfdb._queue, allowance float8, added text DEFAULT NULL) RETURNS float8
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    work_needed float8 := job.work;
    spent float8 := job.work;
BEGIN
    IF job.task = 'recount' THEN
        PERFORM cfdb._recount();
    ELSIF job.task = 'fanout' AND job.side = 'user' THEN
        PERFORM cfdb._fan_out_user(job.id, job.queued_at);
    ELSIF job.task = 'fanout' THEN
        PERFORM cfdb._fan_out_item(job.id, job.queued_at);
    ELSIF job.side = 'user' THEN
        SELECT * INTO work_needed, spent
        FROM cfdb._refresh_user(job.id, job.task <> 'refill', allowance, job.queued_at, added);
    ELSE
        SELECT * INTO work_needed, spent
        FROM cfdb._refresh_item(job.id, job.task <> 'refill', allowance, job.queued_at);
    END IF;

    IF work_needed > allowance THEN
        UPDATE cfdb._queue SET work = work_needed WHERE (task, side, id) = (job.task, job.side, job.id);
        RETURN spent;
    END IF;
    IF job.task = 'purge' AND job.side = 'user' THEN
        PERFORM cfdb._purge_users(ARRAY[job.id], job.queued_at);
        spent := spent + job.work;
    END IF;
    DELETE FROM cfdb._queue
    WHERE task IN (job.task, CASE job.task WHEN 'neighbors' THEN 'refill' END)
      AND side = job.side AND id = job.id;
    RETURN spent;
END $$;
