-- The users whose stored tallies differ from what is due, though no log says so.
CREATE OR REPLACE FUNCTION cfdb._wrong_tallies() RETURNS SETOF text
LANGUAGE sql STABLE @by_scan@ AS $$
    SELECT user_id
    FROM cfdb._due_tallies(ARRAY(SELECT DISTINCT user_id FROM cfdb.impressions WHERE user_id IS NOT NULL)) due
    FULL JOIN cfdb._tallies stored USING (user_id, placement, experiment, kind)
    WHERE (due.variant, due.n, due.first_at) IS DISTINCT FROM (stored.variant, stored.n, stored.first_at)
       OR abs(due.value - stored.value) > 1e-9 * greatest(abs(due.value), 1)
    EXCEPT SELECT user_id FROM cfdb._tally_log
    EXCEPT SELECT user_id FROM cfdb._event_log
$$;

-- Has the next fold tally them again.
CREATE OR REPLACE FUNCTION cfdb._repair_tallies() RETURNS void
LANGUAGE sql AS $$ INSERT INTO cfdb._tally_log (user_id, erased) SELECT cfdb._wrong_tallies(), true $$;
