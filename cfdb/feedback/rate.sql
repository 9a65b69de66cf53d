-- How a write meets the stored rating of its pair: it is added to a count, or else the later stands.
-- One with no time always does, and one dated now beats one dated in the future. Pairs must be
-- distinct, and are written in key order, so that two batches never deadlock.
CREATE OR REPLACE FUNCTION cfdb._write_ratings(
    user_ids text[], item_ids text[], ratings float8[], times timestamptz[], adds boolean, wins_ties boolean DEFAULT true
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    -- Not now(): a long transaction's rating must beat one committed since it began.
    moment timestamptz := clock_timestamp();
BEGIN
    INSERT INTO cfdb.ratings AS stored (user_id, item_id, rating, rated_at)
    SELECT user_id COLLATE "C", item_id COLLATE "C", rating, coalesce(at, moment)
    FROM (SELECT unnest(user_ids), unnest(item_ids), unnest(ratings), unnest(times)) given (user_id, item_id, rating, at)
    ORDER BY 1, 2
    ON CONFLICT (user_id, item_id) DO UPDATE
    SET rating = excluded.rating + CASE WHEN adds THEN stored.rating ELSE 0 END,
        rated_at = greatest(excluded.rated_at, CASE WHEN adds THEN stored.rated_at END)
    WHERE adds OR excluded.rated_at > stored.rated_at OR wins_ties AND excluded.rated_at = stored.rated_at
       OR excluded.rated_at = moment
       OR stored.rated_at > moment + interval '1 minute' AND excluded.rated_at - moment BETWEEN '-1 minute' AND '1 minute';
END $$;

-- Stores ratings, all or none. Within the batch, counts add up, and of equal times the last stands.
CREATE OR REPLACE FUNCTION cfdb.rate_many(
    user_ids text[], item_ids text[], ratings float8[], times timestamptz[] DEFAULT NULL
) RETURNS void LANGUAGE plpgsql @definer@ AS $$
BEGIN
    PERFORM cfdb._check_size(cardinality(user_ids), 'the batch');
    PERFORM cfdb._write_ratings(array_agg(user_id), array_agg(item_id), array_agg(rating), array_agg(at), false)
    FROM (SELECT DISTINCT ON (user_id, item_id) user_id, item_id, rating, at
          FROM (SELECT user_id, item_id, at, place, settings,
                       CASE WHEN settings.feedback = 'implicit' THEN sum(rating) OVER (PARTITION BY user_id, item_id)
                            ELSE rating END AS rating
                FROM cfdb.settings, (
                    SELECT cfdb._checked_id(user_id, 'the user of row ' || place) COLLATE "C" AS user_id,
                           cfdb._item(item_id, 'the item of row ' || place) COLLATE "C" AS item_id,
                           cfdb._checked_rating(rating, 'the rating of row ' || place) AS rating,
                           cfdb._checked_time(at, 'the time of row ' || place) AS at, place
                    FROM unnest(user_ids, item_ids, ratings, times) WITH ORDINALITY
                         given (user_id, item_id, rating, at, place)) checked) netted
          WHERE cfdb._check_on_scale(rating, settings, 'the rating of row ' || place) IS NULL
          ORDER BY user_id, item_id, at DESC NULLS FIRST, place DESC) latest;
END $$;

-- Stores one rating. With a time, it does not replace a later one.
CREATE OR REPLACE FUNCTION cfdb.rate(
    user_id text, item_id text, rating float8, at timestamptz DEFAULT NULL
) RETURNS void LANGUAGE plpgsql @definer@ AS $$
BEGIN
    PERFORM cfdb._write_ratings(ARRAY[cfdb._checked_id(user_id, 'user_id')], ARRAY[cfdb._item(item_id)],
                                ARRAY[cfdb._checked_rating(rating, 'rating')], ARRAY[cfdb._checked_time(at, 'at')], false);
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
    at := cfdb._checked_time(at, 'at');
    IF count > 0 THEN
        PERFORM cfdb._write_ratings(ARRAY[rater], ARRAY[rated], ARRAY[count], ARRAY[at], true);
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
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM cfdb._note_removed(rater, rated);
    RETURN true;
END $$;
