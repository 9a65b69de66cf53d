-- Moves the logged changes into the totals and queues the neighbor work that they cause.
-- Returns the users who wrote, latest first. Needs the upkeep lock. With `before`, it takes only the
-- users who sort before that id; totals would be nonsense with half of a pair's changes.
-- Those that are `given` need not pass through the log.
CREATE OR REPLACE FUNCTION cfdb._fold_changes(before text DEFAULT NULL, given cfdb._changes[] DEFAULT NULL) RETURNS text[]
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    totals cfdb._global_totals;
    batch record;
BEGIN
    SELECT * INTO totals FROM cfdb._global_totals WHERE singleton;
    IF NOT FOUND THEN
        INSERT INTO cfdb._global_totals DEFAULT VALUES RETURNING * INTO totals;
    END IF;
    totals.version := totals.version + 1;

    WITH taken AS (
        DELETE FROM cfdb._changes WHERE before IS NULL AND user_id > '' RETURNING *
    ), some_taken AS (
        DELETE FROM cfdb._changes WHERE user_id < before RETURNING *
    ), net AS MATERIALIZED (
        -- A change of standing moves a user's ratings in or out of everyone else's totals only.
        SELECT user_id, item_id, rating, rating::numeric AS exact, logged_at, standing,
               (liking IS NOT NULL)::integer AS implied, cfdb._is_like(rating, liking, totals.liked_from) AS liked,
               CASE WHEN standing THEN 0 ELSE sign END AS own,
               CASE WHEN standing OR user_id NOT IN (SELECT user_id FROM cfdb._set_aside)
                    THEN sign ELSE 0 END AS shared
        FROM (TABLE taken UNION ALL TABLE some_taken UNION ALL SELECT * FROM unnest(given)) changes
    ), by_user AS (
        SELECT user_id, sum(own) AS n, sum(own * exact) AS total, sum(own * exact * exact) AS squares,
               sum(CASE WHEN liked THEN own ELSE 0 END) AS likes, sum(own * implied) AS implied,
               sum(CASE implied WHEN 1 THEN own * exact ELSE 0 END) AS implied_total,
               max(logged_at) AS latest
        FROM net GROUP BY user_id
    ), users AS (
        INSERT INTO cfdb._user_totals AS t (user_id, n, total, squares, likes, implied, implied_total, version, born)
        SELECT user_id, n, total, squares, likes, implied, implied_total, totals.version, totals.version FROM by_user
        ON CONFLICT (user_id) DO UPDATE
        SET n = t.n + excluded.n, total = t.total + excluded.total,
            squares = t.squares + excluded.squares, likes = t.likes + excluded.likes,
            implied = t.implied + excluded.implied, implied_total = t.implied_total + excluded.implied_total,
            version = excluded.version, adjusted_norm = NULL
        RETURNING user_id, n, born
    ), items AS (
        INSERT INTO cfdb._item_totals AS t (item_id, n, total, squares, likes, implied, implied_total, version, born)
        SELECT item_id, sum(shared), sum(shared * exact), sum(shared * exact * exact),
               sum(CASE WHEN liked THEN shared ELSE 0 END), sum(shared * implied),
               sum(CASE implied WHEN 1 THEN shared * exact ELSE 0 END),
               totals.version, totals.version
        FROM net GROUP BY item_id
        ON CONFLICT (item_id) DO UPDATE
        SET n = t.n + excluded.n, total = t.total + excluded.total,
            squares = t.squares + excluded.squares, likes = t.likes + excluded.likes,
            implied = t.implied + excluded.implied, implied_total = t.implied_total + excluded.implied_total,
            version = excluded.version, adjusted_norm = NULL
        RETURNING item_id, n, born
    ), levels AS (
        INSERT INTO cfdb._rating_levels AS t SELECT rating, sum(shared) FROM net WHERE implied = 0 GROUP BY rating
        ON CONFLICT (rating) DO UPDATE SET n = t.n + excluded.n
        RETURNING rating, n
    ), noticed AS (
        INSERT INTO cfdb._notices (kind, side, id)
        SELECT 'trust', 'user', user_id FROM users
        WHERE (n > cfdb._most_items()) <> (user_id IN (SELECT user_id FROM cfdb._set_aside))
          AND (user_id IN (SELECT user_id FROM by_user WHERE by_user.n <> 0)) IS TRUE
        UNION ALL
        SELECT 'aliased', 'item', item_id FROM items
        WHERE EXISTS (SELECT FROM cfdb.item_aliases WHERE alias = items.item_id OFFSET 0)
          AND EXISTS (SELECT FROM cfdb.ratings WHERE item_id = items.item_id OFFSET 0)
    ), overlaps_events AS MATERIALIZED (
        -- A rating takes the place of what its pair's events imply, and its removal gives that back.
        SELECT user_id, item_id FROM net
        WHERE implied = 0 AND NOT standing AND (SELECT EXISTS (SELECT FROM cfdb.events WHERE item_id > ''))
          AND EXISTS (SELECT FROM cfdb.events WHERE item_id = net.item_id AND user_id = net.user_id OFFSET 0)
    ), new_likes AS MATERIALIZED (
        -- The limit bounds the cost of a bulk write, which a build should follow.
        SELECT user_id, item_id FROM net WHERE liked AND NOT standing AND (SELECT EXISTS (SELECT FROM cfdb._clock WHERE singleton))
        GROUP BY user_id, item_id HAVING sum(shared) > 0 ORDER BY max(logged_at) DESC LIMIT 20000
    )
    SELECT count(*) AS size, sum(shared * (1 - implied)) AS n, sum(shared * implied) AS implied,
           sum(CASE implied WHEN 0 THEN shared * exact ELSE 0 END) AS total,
           ARRAY(SELECT user_id FROM overlaps_events) AS event_users,
           ARRAY(SELECT item_id FROM overlaps_events) AS event_items,
           ARRAY(SELECT user_id FROM new_likes) AS liking_users, ARRAY(SELECT item_id FROM new_likes) AS liked_items,
           min(logged_at) AS since,
           ARRAY(SELECT user_id FROM by_user ORDER BY latest DESC) AS users,
           ARRAY(SELECT item_id FROM items) AS items,
           ARRAY(SELECT user_id FROM users WHERE born = totals.version) AS new_users,
           ARRAY(SELECT item_id FROM items WHERE born = totals.version) AS new_items,
           ARRAY(SELECT user_id FROM users WHERE n = 0) AS empty_users,
           ARRAY(SELECT item_id FROM items WHERE n = 0) AS empty_items,
           ARRAY(SELECT rating FROM levels WHERE n = 0) AS empty_levels
    INTO batch FROM net;
    IF batch.size = 0 THEN
        RETURN '{}';
    END IF;

    IF batch.empty_users <> '{}' OR batch.empty_items <> '{}' OR batch.empty_levels <> '{}' THEN
        DELETE FROM cfdb._user_totals WHERE user_id = ANY (batch.empty_users);
        DELETE FROM cfdb._item_totals WHERE item_id = ANY (batch.empty_items);
        DELETE FROM cfdb._rating_levels WHERE rating = ANY (batch.empty_levels);
    END IF;

    UPDATE cfdb._global_totals
    SET n = n + batch.n, total = total + batch.total, implied = implied + batch.implied, version = totals.version,
        writes = writes + batch.size,
        users = users + cardinality(batch.new_users) - cardinality(batch.empty_users),
        items = items + cardinality(batch.new_items) - cardinality(batch.empty_items)
    WHERE singleton;

    PERFORM cfdb._queue_changed_users(batch.users, batch.since),
            cfdb._queue_changed_items(batch.items, batch.since);
    IF batch.new_users <> '{}' OR batch.new_items <> '{}' THEN
        PERFORM cfdb._register_users(batch.new_users), cfdb._register_items(batch.new_items),
                cfdb._backdate_items(batch.new_items);
    END IF;

    IF batch.liking_users <> '{}' THEN
        PERFORM cfdb._note_likes(batch.liking_users, batch.liked_items);
    END IF;
    PERFORM cfdb._rescale(10000 + batch.size);
    IF batch.event_users <> '{}' THEN
        RETURN batch.users || cfdb._settle_pairs(batch.event_users, batch.event_items, batch.since);
    END IF;
    RETURN batch.users;
END $$;
