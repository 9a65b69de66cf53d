-- Stores ratings, all or none. For each pair the latest time stands, else the last given. Rows are
-- written in key order, so two batches never deadlock each other.
CREATE OR REPLACE FUNCTION cfdb.rate_many(
    user_ids text[], item_ids text[], ratings float8[], times timestamptz[] DEFAULT NULL
) RETURNS void LANGUAGE plpgsql @definer@ AS $$
DECLARE
    -- Not now(): a long transaction's rating must beat one committed since it began.
    moment timestamptz := clock_timestamp();
BEGIN
    PERFORM cfdb._check_size(cardinality(user_ids), 'the batch');
    INSERT INTO cfdb.ratings AS stored (user_id, item_id, rating, rated_at)
    SELECT DISTINCT ON (user_id, item_id) user_id, item_id,
           CASE WHEN implicit THEN sum(rating) OVER (PARTITION BY user_id, item_id) ELSE rating END,
           rated_at
    FROM (
        SELECT cfdb._checked_id(given.user_id, 'the user of row ' || place) COLLATE "C" AS user_id,
               cfdb._item(given.item_id, 'the item of row ' || place) COLLATE "C" AS item_id,
               cfdb._checked_rating(given.rating, 'the rating of row ' || place) AS rating,
               coalesce(given.at, moment) AS rated_at, place, settings.feedback = 'implicit' AS implicit
        FROM cfdb.settings,
             unnest(user_ids, item_ids, ratings, times) WITH ORDINALITY
                 given (user_id, item_id, rating, at, place)
        WHERE cfdb._check_on_scale(given.rating, settings, 'the rating of row ' || place) IS NULL
    ) checked
    ORDER BY user_id, item_id, rated_at DESC, place DESC
    ON CONFLICT (user_id, item_id) DO UPDATE SET rating = excluded.rating, rated_at = excluded.rated_at
    WHERE excluded.rated_at >= stored.rated_at;
END $$;

-- Stores one rating, unless the pair already has a later one.
CREATE OR REPLACE FUNCTION cfdb.rate(
    user_id text, item_id text, rating float8, at timestamptz DEFAULT NULL
) RETURNS void LANGUAGE plpgsql @definer@ AS $$
BEGIN
    INSERT INTO cfdb.ratings AS stored (user_id, item_id, rating, rated_at)
    VALUES (cfdb._checked_id(user_id, 'user_id'), cfdb._item(item_id),
            cfdb._checked_rating(rating, 'rating'), coalesce(at, clock_timestamp()))
    ON CONFLICT ON CONSTRAINT ratings_pkey DO UPDATE
    SET rating = excluded.rating, rated_at = excluded.rated_at
    WHERE excluded.rated_at >= stored.rated_at;
END $$;

-- Adds to a pair's count of plays, views or purchases.
CREATE OR REPLACE FUNCTION cfdb.record(
    user_id text, item_id text, count float8 DEFAULT 1, at timestamptz DEFAULT NULL
) RETURNS void LANGUAGE plpgsql @definer@ AS $$
BEGIN
    IF (SELECT feedback FROM cfdb.settings) <> 'implicit' THEN
        PERFORM cfdb._refuse('record adds to counts, but feedback is explicit; use rate, '
                             'or configure feedback as implicit');
    END IF;
    PERFORM cfdb._check_range(count, 0, @max_rating@, 'count');
    INSERT INTO cfdb.ratings AS stored (user_id, item_id, rating, rated_at)
    VALUES (cfdb._checked_id(user_id, 'user_id'), cfdb._item(item_id), count,
            coalesce(at, clock_timestamp()))
    ON CONFLICT ON CONSTRAINT ratings_pkey DO UPDATE
    SET rating = stored.rating + excluded.rating,
        rated_at = greatest(stored.rated_at, excluded.rated_at);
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
