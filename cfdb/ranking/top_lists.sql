-- A stored list is a cache of the default `recommend`. It holds while its user has not written, the
-- edition (models, settings, catalog, who is set aside) is the same, and fewer ratings have changed
-- than this share of all.
CREATE OR REPLACE FUNCTION cfdb._top_list_holds(list cfdb._top_lists, totals cfdb._global_totals)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT list.edition = totals.edition AND totals.writes - list.writes <= totals.n / 100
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
            AND NOT EXISTS (SELECT FROM cfdb._notices WHERE kind IN ('outdated', 'deleted'))) entry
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
         LATERAL (SELECT coalesce(array_agg(score), '{}') AS scores, coalesce(array_agg(item_id), '{}') AS items
                  FROM unnest(cfdb._rank_by_relevance(cfdb._blend_relevance(r), cfdb._checked_options(exclude => r.items), 50))
                  WHERE source = 'hybrid') best,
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

-- Taking an item off offer is checked live. Putting one on, or tagging it, can change any list.
CREATE OR REPLACE FUNCTION cfdb._log_new_offer() RETURNS trigger
LANGUAGE plpgsql @definer@ AS $$
BEGIN
    PERFORM cfdb._outdate_top_lists();
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER log_tagged_item AFTER INSERT ON cfdb.items
FOR EACH ROW WHEN (NEW.tags <> '{}') EXECUTE FUNCTION cfdb._log_new_offer();

CREATE OR REPLACE TRIGGER log_new_offer AFTER UPDATE ON cfdb.items
FOR EACH ROW WHEN (NEW.available > OLD.available OR (NEW.tags, NEW.created_at) <> (OLD.tags, OLD.created_at))
EXECUTE FUNCTION cfdb._log_new_offer();
