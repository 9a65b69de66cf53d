-- Stores ratings, all or none. For each pair a write with no time stands, else the latest time, else
-- the last given; counts add up. Rows are written in key order, so two batches never deadlock.
CREATE OR REPLACE FUNCTION cfdb.rate_many(
    user_ids text[], item_ids text[], ratings float8[], times timestamptz[] DEFAULT NULL
) RETURNS void LANGUAGE plpgsql @definer@ AS $$
DECLARE
    -- Not now(): a long transaction's rating must beat one committed since it began.
    moment timestamptz := clock_timestamp();
    settings cfdb.settings := (SELECT s FROM cfdb.settings s);
    implicit boolean := settings.feedback = 'implicit';
BEGIN
    PERFORM cfdb._check_size(cardinality(user_ids), 'the batch');
    WITH checked AS (
        SELECT cfdb._checked_id(given.user_id, 'the user of row ' || place) COLLATE "C" AS user_id,
               cfdb._item(given.item_id, 'the item of row ' || place) COLLATE "C" AS item_id,
               cfdb._checked_rating(given.rating, 'the rating of row ' || place) AS rating,
               cfdb._checked_time(at, 'the time of row ' || place) AS at, place
        FROM unnest(user_ids, item_ids, ratings, times) WITH ORDINALITY given (user_id, item_id, rating, at, place)
    ), netted AS (
        SELECT user_id, item_id, at, place,
               CASE WHEN implicit THEN sum(rating) OVER (PARTITION BY user_id, item_id) ELSE rating END AS rating
        FROM checked
    )
    INSERT INTO cfdb.ratings AS stored (user_id, item_id, rating, rated_at)
    SELECT DISTINCT ON (user_id, item_id) user_id, item_id, rating, coalesce(at, moment) FROM netted
    WHERE cfdb._check_on_scale(rating, settings, 'the rating of row ' || place) IS NULL
    ORDER BY user_id, item_id, at DESC NULLS FIRST, place DESC
    ON CONFLICT (user_id, item_id) DO UPDATE SET rating = excluded.rating, rated_at = excluded.rated_at
    WHERE excluded.rated_at >= stored.rated_at OR excluded.rated_at = moment;
END $$;

-- Stores one rating. With a time, it does not replace a later one.
CREATE OR REPLACE FUNCTION cfdb.rate(
    user_id text, item_id text, rating float8, at timestamptz DEFAULT NULL
) RETURNS void LANGUAGE plpgsql @definer@ AS $$
BEGIN
    INSERT INTO cfdb.ratings AS stored (user_id, item_id, rating, rated_at)
    VALUES (cfdb._checked_id(user_id, 'user_id'), cfdb._item(item_id),
            cfdb._checked_rating(rating, 'rating'), coalesce(cfdb._checked_time(at, 'at'), clock_timestamp()))
    ON CONFLICT ON CONSTRAINT ratings_pkey DO UPDATE
    SET rating = excluded.rating, rated_at = excluded.rated_at
    WHERE at IS NULL OR excluded.rated_at >= stored.rated_at;
END $$;

-- Adds to a pair's count of plays, views or purchases. A negative count, such as a return, takes
-- from it, and a pair with nothing left is removed.
CREATE OR REPLACE FUNCTION cfdb.record(
    user_id text, item_id text, count float8 DEFAULT 1, at timestamptz DEFAULT NULL
) RETURNS void LANGUAGE plpgsql @definer@ AS $$
DECLARE
    rater text := cfdb._checked_id(user_id, 'user_id');
    rated text := cfdb._item(item_id);
    remaining float8;
BEGIN
    IF (SELECT feedback FROM cfdb.settings) <> 'implicit' THEN
        PERFORM cfdb._refuse('record adds to counts, but feedback is explicit; use rate, '
                             'or configure feedback as implicit');
    END IF;
    count := cfdb._checked_rating(count, 'count');
    at := coalesce(cfdb._checked_time(at, 'at'), clock_timestamp());
    IF count > 0 THEN
        INSERT INTO cfdb.ratings AS stored (user_id, item_id, rating, rated_at) VALUES (rater, rated, count, at)
        ON CONFLICT ON CONSTRAINT ratings_pkey DO UPDATE
        SET rating = stored.rating + excluded.rating, rated_at = greatest(stored.rated_at, excluded.rated_at);
    ELSIF count < 0 THEN
        -- In decimal, so that 0.1 and 0.2 less 0.3 leave nothing.
        UPDATE cfdb.ratings r SET rating = greatest(rating::numeric + count::numeric, 0)
        WHERE (r.user_id, r.item_id) = (rater, rated) RETURNING rating INTO remaining;
        PERFORM cfdb.unrate(rater, rated) WHERE remaining = 0;
    END IF;
END $$;

-- Removes a rating. Returns whether there was one.
CREATE OR REPLACE FUNCTION cfdb.unrate(user_id text, item_id text) RETURNS boolean
LANGUAGE plpgsql @definer@ AS $$
DECLARE
    rater text := cfdb._checked_id(user_id, 'user_id');
    rated text := cfdb._item(item_id);
BEGIN
    DELETE FROM cfdb.ratings r WHERE r.user_id = rater
      AND r.item_id = ANY (rated || ARRAY(SELECT alias FROM cfdb.item_aliases a WHERE a.item_id = rated));
    RETURN FOUND;
END $$;
