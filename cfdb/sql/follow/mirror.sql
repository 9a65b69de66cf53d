-- Gives these pairs the rating that their rows in all followed tables make: the sum of the counts,
-- or the latest rating, or none.
CREATE OR REPLACE FUNCTION cfdb._settle_ratings(user_ids text[], item_ids text[]) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    implicit boolean := (SELECT feedback = 'implicit' FROM cfdb.settings);
BEGIN
    WITH pairs AS (
        SELECT DISTINCT user_id COLLATE "C",
               coalesce((SELECT a.item_id FROM cfdb.item_aliases a WHERE alias = given.item_id), item_id) AS item_id
        FROM unnest(user_ids, item_ids) given (user_id, item_id)
    ), settled AS MATERIALIZED (
        SELECT pairs.*, verdict.* FROM pairs, LATERAL (
            SELECT CASE WHEN count(*) = 0 THEN NULL
                        WHEN implicit THEN least(sum(rating::numeric), @max_rating@)::float8
                        ELSE (array_agg(rating ORDER BY coalesce(rated_at, seen_at) DESC, key DESC, rating DESC))[1]
                   END AS rating,
                   max(coalesce(rated_at, seen_at)) AS rated_at
            FROM cfdb._mirror
            WHERE user_id = pairs.user_id AND state = 'used'
              AND item_id = ANY (pairs.item_id || ARRAY(SELECT alias FROM cfdb.item_aliases a
                                                        WHERE a.item_id = pairs.item_id))) verdict
    ), removed AS (
        DELETE FROM cfdb.ratings stored USING settled
        WHERE settled.rating IS NULL AND (stored.user_id, stored.item_id) = (settled.user_id, settled.item_id)
    )
    INSERT INTO cfdb.ratings AS stored (user_id, item_id, rating, rated_at)
    SELECT * FROM settled WHERE rating IS NOT NULL ORDER BY user_id, item_id
    ON CONFLICT (user_id, item_id) DO UPDATE SET rating = excluded.rating, rated_at = excluded.rated_at
    WHERE (stored.rating, stored.rated_at) <> (excluded.rating, excluded.rated_at);
END $$;

-- Gives these items the fields of their rows. One that has no row left becomes unavailable but keeps
-- its ratings, so that emptying and refilling a product table loses nothing.
CREATE OR REPLACE FUNCTION cfdb._settle_items(ids text[], arrived text[]) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    WITH settled AS MATERIALIZED (
        SELECT id, coalesce(
            (SELECT CASE WHEN is_new THEN '{"available": true}' ELSE '{}' END::jsonb
                    || coalesce(jsonb_object_agg(field.key, value ORDER BY seen_at, m.key)
                                FILTER (WHERE field.key IS NOT NULL), '{}')
             FROM cfdb._mirror m LEFT JOIN jsonb_each(fields) field ON true
             WHERE user_id = '' AND item_id = id AND state = 'used' HAVING count(*) > 0),
            '{"available": false}') AS fields
        FROM (SELECT id COLLATE "C", bool_or(is_new) AS is_new
              FROM (SELECT unnest(ids), false UNION ALL SELECT unnest(arrived), true) listed (id, is_new)
              GROUP BY 1) given
        WHERE NOT EXISTS (SELECT FROM cfdb.item_aliases WHERE alias = id)
    )
    INSERT INTO cfdb.items AS stored (item_id, title, tags, available)
    SELECT id, item.title, coalesce(item.tags, '{}'), coalesce(item.available, true)
    FROM settled, jsonb_populate_record((SELECT kept FROM cfdb.items kept WHERE item_id = id), fields) item
    ORDER BY id
    ON CONFLICT (item_id) DO UPDATE
    SET title = excluded.title, tags = excluded.tags, available = excluded.available;
END $$;

-- Makes `fresh` the mirror's rows for these keys, and passes on only what differs. So reading a row
-- twice, or out of order, does no harm.
CREATE OR REPLACE FUNCTION cfdb._store_rows(f cfdb._follows, keys jsonb[], fresh cfdb._mirror[])
RETURNS void LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    changed record;
BEGIN
    WITH compared AS MATERIALIZED (
        SELECT key, parent, state, user_id, item_id, rating, rated_at, fields, max(seen_at) AS seen_at,
               array_agg(place ORDER BY seen_at) FILTER (WHERE place IS NOT NULL) AS places,
               count(place) AS stored, count(*) - count(place) AS wanted
        FROM (SELECT *, NULL::tid AS place FROM unnest(fresh)
              UNION ALL
              SELECT old.* FROM unnest(keys) asked,
                   LATERAL (SELECT *, ctid FROM cfdb._mirror WHERE key = asked AND follow = f.follow OFFSET 0) old
             ) versions
        GROUP BY key, parent, state, user_id, item_id, rating, rated_at, fields
        HAVING 2 * count(place) <> count(*)
    ), removed AS (
        DELETE FROM cfdb._mirror WHERE ctid = ANY (ARRAY(SELECT unnest(places[wanted + 1:]) FROM compared))
    ), added AS (
        INSERT INTO cfdb._mirror
        SELECT f.follow, key, parent, state, user_id, item_id, rating, rated_at, fields, seen_at
        FROM compared, generate_series(stored + 1, wanted)
    )
    SELECT array_agg(user_id) AS users, array_agg(item_id) AS items,
           array_agg(item_id) FILTER (WHERE growth > 0) AS arrived
    INTO changed
    FROM (SELECT user_id, item_id, sum(wanted - stored) AS growth FROM compared WHERE state = 'used'
          GROUP BY user_id, item_id) pairs;

    IF changed.items IS NULL THEN
        RETURN;
    ELSIF f.catalog THEN
        PERFORM cfdb._settle_items(changed.items, changed.arrived);
    ELSE
        PERFORM cfdb._settle_ratings(changed.users, changed.items);
    END IF;
END $$;

-- Reads these rows again. A batch that meets a lock or a bad value is halved, to spare the other rows:
-- a locked one goes back to the inbox, and a bad one is noted as unusable.
CREATE OR REPLACE FUNCTION cfdb._mirror_rows(
    f cfdb._follows, keys jsonb[], times timestamptz[], patient_until timestamptz
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    half integer := cardinality(keys) / 2;
BEGIN
    BEGIN
        PERFORM cfdb._store_rows(f, keys, cfdb._read_rows(f, keys, times));
        RETURN;
    EXCEPTION
        WHEN lock_not_available OR deadlock_detected THEN
            IF half = 0 OR clock_timestamp() > patient_until THEN
                INSERT INTO cfdb._inbox (follow, kind, key, logged_at)
                SELECT f.follow, 'row', * FROM unnest(keys, times);
                RETURN;
            END IF;
        WHEN data_exception OR raise_exception THEN
            IF half = 0 THEN
                PERFORM cfdb._store_rows(f, keys, ARRAY[cfdb._unreadable_row(f, keys[1], times[1])]);
                RETURN;
            END IF;
    END;
    PERFORM cfdb._mirror_rows(f, keys[:half], times[:half], patient_until);
    PERFORM cfdb._mirror_rows(f, keys[half + 1:], times[half + 1:], patient_until);
END $$;

-- What can be read of a row that raises an error: its parent, whose change may mend it, and its user,
-- who may be forgotten.
CREATE OR REPLACE FUNCTION cfdb._unreadable_row(f cfdb._follows, key jsonb, seen_at timestamptz)
RETURNS cfdb._mirror LANGUAGE plpgsql AS $$
DECLARE
    unreadable cfdb._mirror;
BEGIN
    f.filter := NULL;
    f.columns := f.columns - '{rating, at, title, tags, available}'::text[];
    unreadable := (cfdb._read_rows(f, ARRAY[key], ARRAY[seen_at]))[1];
    RETURN (f.follow, key, unreadable.parent, 'unusable'::text, unreadable.user_id, unreadable.item_id,
            NULL::float8, NULL::timestamptz, NULL::jsonb, seen_at);
END $$;
