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
    DELETE FROM cfdb._rating_levels;
    INSERT INTO cfdb._rating_levels SELECT rating, n FROM cfdb._fresh_rating_levels;

    UPDATE cfdb._global_totals
    SET (n, total, low, high, liked_from) = (
            SELECT fresh.*, cfdb._liked_from(feedback, scale, fresh.low, fresh.high)
            FROM cfdb.settings, (
                SELECT coalesce(sum(n), 0) AS n, coalesce(sum(n * rating::numeric), 0) AS total,
                       min(rating) AS low, max(rating) AS high
                FROM cfdb._rating_levels) fresh),
        version = version + 1
    RETURNING * INTO totals;

    users := cfdb._recount_users(totals.liked_from, totals.version);
    items := cfdb._recount_items(totals.liked_from, totals.version);
    UPDATE cfdb._global_totals
    SET users = (SELECT count(*) FROM cfdb._user_totals),
        items = (SELECT count(*) FROM cfdb._item_totals);

    DELETE FROM cfdb._queue WHERE task = 'recount';
    PERFORM cfdb._queue_changed_users(users, clock_timestamp()),
            cfdb._queue_changed_items(items, clock_timestamp());
END $$;
