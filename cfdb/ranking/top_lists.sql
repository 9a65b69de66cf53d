-- A stored list is a cache of the default `recommend`. It holds while its user has not written, the
-- edition (models, settings, catalog, who is set aside) is the same, and fewer ratings have changed
-- than the share that the build found harmless. This is how many more may change; below 0, it is outdated.
CREATE OR REPLACE FUNCTION cfdb._top_list_slack(list cfdb._top_lists, totals cfdb._global_totals, harmless float8)
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN list.edition = totals.edition
                THEN floor((totals.n + totals.implied) * harmless)::bigint - (totals.writes - list.writes) ELSE -1 END
$$;

CREATE OR REPLACE VIEW cfdb._harmless_lag AS
SELECT coalesce((SELECT harmless_lag FROM cfdb._model WHERE singleton), 0.01) AS share;

-- The first `size` stored items that are still on offer; fewer if there is no usable list.
CREATE OR REPLACE FUNCTION cfdb._stored_top(asker text, size integer, o cfdb._options)
RETURNS TABLE (item_id text, score float8) LANGUAGE sql STABLE AS $$
    SELECT entry.id, entry.score
    FROM (SELECT unnest(list.items) AS id, unnest(list.scores) AS score
          FROM cfdb._top_lists list
          WHERE user_id = asker
            AND user_version = (SELECT version FROM cfdb._user_totals WHERE user_id = asker)
            -- A live list reads 300 of the events that wait for a fold.
            AND (SELECT slack >= 300 OR slack >= 0 AND NOT EXISTS (SELECT FROM cfdb._event_log WHERE user_id >= '' OFFSET greatest(slack, 0))
                 FROM cfdb._global_totals totals, cfdb._top_list_slack(list, totals, (TABLE cfdb._harmless_lag)) slack WHERE singleton)
            AND NOT EXISTS (SELECT FROM cfdb._changes WHERE user_id = asker)
            AND NOT EXISTS (SELECT FROM cfdb._event_log WHERE user_id = asker)
            AND NOT EXISTS (SELECT FROM cfdb._notices WHERE kind IN ('outdated', 'deleted', 'all_events', 'text'))) entry
    WHERE entry.id <> ALL (o.exclude || ARRAY(SELECT item_id FROM cfdb.dismissals WHERE user_id = asker))
      AND EXISTS (SELECT FROM cfdb._is_offered(entry.id, o) OFFSET 0)
    LIMIT size
$$;

-- The users whose list no longer holds, or with `exactly` is not what it would be now, the most
-- recently active first.
CREATE OR REPLACE FUNCTION cfdb._users_to_list(exactly boolean, most integer) RETURNS text[]
LANGUAGE sql STABLE @by_scan@ AS $$
    SELECT ARRAY(
        SELECT user_id FROM cfdb._global_totals totals, cfdb._user_totals rater
        LEFT JOIN cfdb._top_lists list USING (user_id)
        WHERE (list.user_version = rater.version AND cfdb._top_list_slack(list, totals, (TABLE cfdb._harmless_lag)) >= 0
               AND (NOT exactly OR list.writes = totals.writes)) IS NOT TRUE
        ORDER BY rater.version DESC, user_id LIMIT most)
$$;

-- Stores the shortlists of these users, or of all whose list is not current.
-- Returns how many lists it stored.
CREATE OR REPLACE FUNCTION cfdb.precompute(user_ids text[] DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql @definer@ @by_index@ AS $$
DECLARE
    stored bigint;
    o cfdb._options := cfdb._checked_options();
BEGIN
    PERFORM cfdb._check_size(cardinality(user_ids), 'user_ids');
    user_ids := coalesce(user_ids, cfdb._users_to_list(true, NULL));
    -- One statement, so that the stamps are those of the data that was scored. The key lock keeps a
    -- user from being forgotten in between, and does not hold up their writes.
    INSERT INTO cfdb._top_lists
    SELECT rater.user_id, rater.version, totals.edition, totals.writes,
           coalesce(best.scores, '{}'), coalesce(best.items, '{}')
    FROM cfdb._global_totals totals,
         (SELECT user_id, version FROM cfdb._user_totals WHERE user_id = ANY (user_ids)
          ORDER BY user_id) rater,
         cfdb._user_request(rater.user_id, o) r,
         LATERAL (SELECT array_agg(id) AS items, array_agg(cfdb._share(logit, log_total)) AS scores
                  FROM cfdb._shortlist(cfdb._with_ranker(r)), unnest(items, logits) entry (id, logit)
                  WHERE r.warm AND NOT (r.cut_short AND cfdb._has_seen(r.user_id, id))) best,
         LATERAL (SELECT FROM cfdb._user_totals WHERE user_id = rater.user_id FOR KEY SHARE) still_there
    WHERE totals.singleton
    ON CONFLICT (user_id) DO UPDATE
    SET user_version = excluded.user_version, edition = excluded.edition, writes = excluded.writes,
        scores = excluded.scores, items = excluded.items;
    GET DIAGNOSTICS stored = ROW_COUNT;
    RETURN stored;
END $$;

CREATE OR REPLACE FUNCTION cfdb._outdate_top_lists() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT cfdb._restoring() AND EXISTS (SELECT FROM cfdb._top_lists) THEN
        PERFORM cfdb._log_notice('outdated', 'item', '{""}');
    END IF;
END $$;
