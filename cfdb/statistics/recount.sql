CREATE OR REPLACE VIEW cfdb._fresh_rating_levels AS
SELECT rating, sum(sign) AS n FROM cfdb._folded_ratings
WHERE liking IS NULL AND user_id NOT IN (SELECT user_id FROM cfdb._set_aside)
GROUP BY rating HAVING sum(sign) > 0;

-- Replaces all totals with fresh aggregates and queues whatever that changes. Needs the upkeep lock.
CREATE OR REPLACE FUNCTION cfdb._recount() RETURNS void
LANGUAGE plpgsql @by_scan@ AS $$
DECLARE
    totals cfdb._global_totals;
    users text[];
    items text[];
BEGIN
    INSERT INTO cfdb._global_totals DEFAULT VALUES ON CONFLICT DO NOTHING;
    DELETE FROM cfdb._rating_levels WHERE true;
    INSERT INTO cfdb._rating_levels SELECT rating, n FROM cfdb._fresh_rating_levels;

    UPDATE cfdb._global_totals
    SET (n, total) = (SELECT coalesce(sum(n), 0), coalesce(sum(n * rating::numeric), 0) FROM cfdb._rating_levels),
        (low, high, liked_from) = (SELECT observed[1], observed[2],
                                          cfdb._liked_from(feedback, scale, observed[1], observed[2])
                                   FROM cfdb.settings, cfdb._observed_range(false) observed),
        version = version + 1
    WHERE singleton
    RETURNING * INTO totals;

    users := cfdb._recount_users(totals.liked_from, totals.version);
    items := cfdb._recount_items(totals.liked_from, totals.version);
    UPDATE cfdb._global_totals
    SET users = (SELECT count(*) FROM cfdb._user_totals),
        items = (SELECT count(*) FROM cfdb._item_totals),
        implied = (SELECT coalesce(sum(implied), 0) FROM cfdb._item_totals)
    WHERE singleton;
    PERFORM cfdb._backdate_items(items);

    DELETE FROM cfdb._queue WHERE task = 'recount';
    -- A first load need not queue lists that its build will not store.
    PERFORM cfdb._keep_user_lists(false) WHERE NOT EXISTS (TABLE cfdb._user_lists) AND NOT cfdb._wants_user_lists();
    PERFORM cfdb._queue_changed_users(users, clock_timestamp()),
            cfdb._queue_changed_items(items, clock_timestamp());
    PERFORM cfdb._review_standing(ARRAY(SELECT user_id FROM cfdb._user_totals WHERE n > cfdb._most_items()));
END $$;

-- Stores the observed scale. If that moves what counts as a like, the likes are counted again: now
-- if there are at most `most` ratings, else as a queued task. Needs the upkeep lock.
CREATE OR REPLACE FUNCTION cfdb._rescale(most float8) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    observed float8[] := cfdb._observed_range(false);
    totals cfdb._global_totals := (SELECT t FROM cfdb._global_totals t WHERE singleton);
    liked_now float8 := (SELECT cfdb._liked_from(feedback, scale, observed[1], observed[2]) FROM cfdb.settings);
BEGIN
    IF observed IS DISTINCT FROM ARRAY[totals.low, totals.high] THEN
        UPDATE cfdb._global_totals SET low = observed[1], high = observed[2] WHERE singleton;
    END IF;
    IF liked_now IS NOT DISTINCT FROM totals.liked_from THEN
        RETURN;
    -- The levels say whether any rating is affected, except for those of users set aside.
    ELSIF NOT EXISTS (SELECT FROM cfdb._rating_levels
                      WHERE rating >= least(liked_now, totals.liked_from)
                        AND rating < greatest(liked_now, coalesce(totals.liked_from, 'Infinity'))
                      UNION ALL SELECT FROM cfdb._set_aside) THEN
        UPDATE cfdb._global_totals SET liked_from = liked_now WHERE singleton;
    ELSIF totals.n + totals.implied <= most THEN
        PERFORM cfdb._recount();
    ELSE
        INSERT INTO cfdb._queue VALUES ('recount', 'item', '', clock_timestamp(), 6 * (totals.n + totals.implied))
        ON CONFLICT DO NOTHING;
    END IF;
END $$;
