-- A stored list is a cache of the default `recommend`. It holds while its user has not written, the
-- edition (models, settings, catalog, who is set aside) is the same, and fewer ratings have changed
-- than this share of all.
CREATE OR REPLACE FUNCTION cfdb._top_list_holds(list cfdb._top_lists, totals cfdb._global_totals)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT list.edition = totals.edition AND totals.writes - list.writes <= (totals.n + totals.implied) / 100
$$;

-- The first `size` stored items that are still on offer; fewer if there is no usable list.
CREATE OR REPLACE FUNCTION cfdb._stored_top(asker text, size integer, tags text[], hidden text[])
RETURNS TABLE (item_id text, score float8) LANGUAGE sql STABLE AS $$
    SELECT entry.id, entry.score
    FROM (SELECT unnest(list.items) AS id, unnest(list.scores) AS score
          FROM cfdb._top_lists list
          WHERE user_id = asker
            AND user_version = (SELECT version FROM cfdb._user_totals WHERE user_id = asker)
            AND (SELECT cfdb._top_list_holds(list, totals) FROM cfdb._global_totals totals WHERE singleton)
            AND NOT EXISTS (SELECT FROM cfdb._changes WHERE user_id = asker)
            AND NOT EXISTS (SELECT FROM cfdb._event_log WHERE user_id = asker)
            AND NOT EXISTS (SELECT FROM cfdb._notices WHERE kind IN ('outdated', 'deleted', 'all_events'))) entry
    WHERE entry.id <> ALL (hidden || ARRAY(SELECT item_id FROM cfdb.dismissals WHERE user_id = asker))
      AND (SELECT available AND (_stored_top.tags IS NULL OR items.tags && _stored_top.tags)
           FROM cfdb.items WHERE item_id = entry.id)
    LIMIT size
$$;

-- The users whose list no longer holds, or with `exactly` is not what it would be now, the most
-- recently active first.
CREATE OR REPLACE FUNCTION cfdb._users_to_list(exactly boolean, most integer) RETURNS text[]
LANGUAGE sql STABLE @by_scan@ AS $$
    SELECT ARRAY(
        SELECT user_id FROM cfdb._global_totals totals, cfdb._user_totals rater
        LEFT JOIN cfdb._top_lists list USING (user_id)
        WHERE (list.user_version = rater.version AND cfdb._top_list_holds(list, totals)
               AND (NOT exactly OR list.writes = totals.writes)) IS NOT TRUE
        ORDER BY rater.version DESC, user_id LIMIT most)
$$;

-- The personal rows down to the 50th that is on offer. Those that are not keep their places, so that
-- an item which comes back outdates no list.
CREATE OR REPLACE FUNCTION cfdb._rows_to_store(r cfdb._request, hidden text[], OUT scores float8[], OUT items text[])
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT coalesce(array_agg(score), '{}'), coalesce(array_agg(item_id), '{}') INTO scores, items
    FROM (SELECT item_id, score,
                 count(*) FILTER (WHERE EXISTS (SELECT FROM cfdb._is_offered(top.item_id, NULL) OFFSET 0))
                     OVER (ORDER BY score DESC, item_id) AS offered
          FROM (SELECT item_id, cfdb._rounded(votes) AS score FROM cfdb._vote_totals(r)
                WHERE cfdb._is_personal(r, votes) AND item_id NOT IN (SELECT unnest(hidden))
                ORDER BY score DESC, item_id LIMIT 200) top
          WHERE NOT (r.cut_short AND cfdb._has_seen(r.user_id, item_id))) counted
    WHERE offered <= 50;
END $$;

-- Stores the 50 best personal rows of these users, or of all whose list is not current.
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
    SELECT rater.user_id, rater.version, totals.edition, totals.writes, best.scores, best.items
    FROM cfdb._global_totals totals,
         (SELECT user_id, version FROM cfdb._user_totals WHERE user_id = ANY (user_ids)
          ORDER BY user_id) rater,
         cfdb._user_request(rater.user_id, o) r,
         cfdb._rows_to_store(cfdb._blend_relevance(r), r.seen) best,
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

-- Tagging an item can change any list. Whether it is on offer is checked live, except that tags, which
-- vote for items with under five ratings, gave it nothing while it was not.
CREATE OR REPLACE FUNCTION cfdb._log_new_offer() RETURNS trigger
LANGUAGE plpgsql @definer@ AS $$
BEGIN
    IF (NEW.tags, NEW.created_at) IS DISTINCT FROM (OLD.tags, OLD.created_at)
       OR NOT EXISTS (SELECT FROM cfdb._item_totals WHERE item_id = NEW.item_id AND n >= 5) THEN
        PERFORM cfdb._outdate_top_lists();
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER log_tagged_item AFTER INSERT ON cfdb.items
FOR EACH ROW WHEN (NEW.tags <> '{}') EXECUTE FUNCTION cfdb._log_new_offer();

CREATE OR REPLACE TRIGGER log_new_offer AFTER UPDATE ON cfdb.items
FOR EACH ROW WHEN (NEW.available > OLD.available AND NEW.tags <> '{}'
                   OR (NEW.tags, NEW.created_at) <> (OLD.tags, OLD.created_at))
EXECUTE FUNCTION cfdb._log_new_offer();
