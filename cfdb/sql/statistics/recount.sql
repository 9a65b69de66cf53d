CREATE OR REPLACE VIEW cfdb._fresh_rating_levels AS
SELECT rating, sum(sign) AS n FROM cfdb._folded_ratings
WHERE user_id NOT IN (SELECT user_id FROM cfdb._set_aside)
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
        items = (SELECT count(*) FROM cfdb._item_totals)
    WHERE singleton;
    PERFORM cfdb._backdate_items(items);

    DELETE FROM cfdb._queue WHERE task = 'recount';
    PERFORM cfdb._queue_changed_users(users, clock_timestamp()),
            cfdb._queue_changed_items(items, clock_timestamp());
END $$;
