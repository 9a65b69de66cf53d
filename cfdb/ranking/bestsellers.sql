-- Items by how many users had an event of a kind on them in the latest days; with no kind, by how many
-- liked them. A guest's basket counts as one user, and a purchase that was returned as none. A count of one
-- would show one person's order to a role that may not read it.
CREATE OR REPLACE FUNCTION cfdb._bestsellers(r cfdb._request, wanted text, days float8) RETURNS cfdb._ranked[]
LANGUAGE plpgsql STABLE SET work_mem = '64MB' AS $$
DECLARE
    latest timestamptz := (cfdb._time_span()).latest;
    since timestamptz;
BEGIN
    PERFORM cfdb._check_range(days, 0.001, 100000, 'days'), cfdb._checked_id(coalesce(wanted, 'any'), 'kind');
    since := latest - days * interval '24 hours';
    RETURN ARRAY(
        SELECT (item_id, count(*), 'baseline')::cfdb._ranked
        FROM (SELECT who, item_id
              FROM (SELECT coalesce(user_id, chr(31) || coalesce(basket_id, seq::text)) AS who, item_id,
                           CASE WHEN wanted <> 'purchase' THEN 1 WHEN kind = 'return' THEN -abs(value) ELSE value END AS amount
                    FROM cfdb.events
                    WHERE wanted IS NOT NULL AND happened_at > since AND happened_at <= latest AND value <> 0
                      AND (kind = wanted OR wanted = 'purchase' AND kind = 'return')) counted
              GROUP BY who, item_id HAVING sum(amount) > 1e-9
              UNION ALL
              SELECT who, item_id
              FROM (SELECT user_id AS who, item_id, rating >= r.liked_from AS liked FROM cfdb.ratings
                    WHERE wanted IS NULL AND rated_at > since AND rated_at <= latest
                    UNION ALL
                    SELECT who, item_id, weight > 0 FROM (
                        SELECT coalesce(user_id, chr(31) || coalesce(basket_id, seq::text)) AS who, item_id, @pair_verdict@
                        FROM cfdb._weighed_events WHERE wanted IS NULL AND happened_at > since AND happened_at <= latest
                        GROUP BY 1, 2) pairs) verdicts
              GROUP BY who, item_id HAVING bool_and(liked)) fans
        WHERE who NOT IN (SELECT user_id FROM cfdb._set_aside)
        GROUP BY item_id HAVING count(*) > (SELECT CASE WHEN cfdb._may_read_ratings() THEN 0 ELSE 1 END) ORDER BY count(*) DESC, item_id);
END $$;
