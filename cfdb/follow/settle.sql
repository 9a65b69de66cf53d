-- Turns the mirror's rows into ratings and items.

CREATE OR REPLACE VIEW cfdb._used_rows AS
SELECT follow, key, user_id, item_id, rating, rated_at, fields, seen_at FROM cfdb._mirror
WHERE state = 'used' AND born IS NULL AND follow <> ALL (ARRAY(SELECT follow FROM cfdb._follows WHERE ended));

-- What these pairs' rows and direct rating make: their sum, or the latest. `rating` is null if there
-- is none, or if the counts net out to nothing. A time in the future ranks as the time it was seen.
CREATE OR REPLACE FUNCTION cfdb._due_ratings(user_ids text[], item_ids text[]) RETURNS TABLE (
    user_id text, item_id text, rating float8, rated_at timestamptz, has_rows boolean, is_direct boolean,
    ranks_at timestamptz
) LANGUAGE plpgsql STABLE @by_index@ AS $$
#variable_conflict use_column
DECLARE
    implicit boolean := (SELECT feedback = 'implicit' FROM cfdb.settings);
BEGIN
    RETURN QUERY
    SELECT pairs.user_id, pairs.item_id,
           CASE WHEN NOT implicit THEN rating WHEN net >= 1e-100 THEN least(net, @max_rating@)::float8 END,
           rated_at, coalesce(has_rows, false), key IS NULL, ranks_at
    FROM (SELECT DISTINCT user_id COLLATE "C",
                 coalesce((SELECT a.item_id FROM cfdb.item_aliases a WHERE alias = given.item_id), item_id) AS item_id
          FROM unnest(user_ids, item_ids) given (user_id, item_id)) pairs
    LEFT JOIN LATERAL (
        SELECT *, sum(rating::numeric) OVER () AS net, bool_or(key IS NOT NULL) OVER () AS has_rows,
               least(rated_at, seen_at) AS ranks_at
        FROM (SELECT key, rating, coalesce(rated_at, seen_at) AS rated_at, seen_at FROM cfdb._used_rows
              WHERE user_id = pairs.user_id
                AND item_id = ANY (pairs.item_id || ARRAY(SELECT alias FROM cfdb.item_aliases a
                                                          WHERE a.item_id = pairs.item_id))
              UNION ALL
              SELECT NULL, rating, rated_at, seen_at FROM cfdb._direct_ratings
              WHERE user_id = pairs.user_id AND item_id = pairs.item_id) parts
        ORDER BY implicit AND rating <= 0, least(rated_at, seen_at) DESC, key IS NULL, rated_at DESC,
                 key DESC, rating DESC
        LIMIT 1) latest ON true;
END $$;

-- Most new rows only add to a count, which needs no look at the pair's other rows. Returns false, having
-- done nothing, if the result might then differ from what is due.
CREATE OR REPLACE FUNCTION cfdb._add_counts(added cfdb._mirror[]) RETURNS boolean
LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    PERFORM cfdb._write_ratings(array_agg(rater), array_agg(rated), array_agg(count), array_agg(at), true)
    FROM (SELECT user_id AS rater, item_id AS rated, sum(rating) AS count, max(coalesce(rated_at, seen_at)) AS at,
                 bool_and(rating >= 1 AND rating = trunc(rating) AND (rated_at > seen_at) IS NOT TRUE) AS is_plain
          FROM unnest(added) WHERE state = 'used' AND (SELECT feedback FROM cfdb.settings) = 'implicit'
          GROUP BY user_id, item_id) pairs
    HAVING bool_and(is_plain AND coalesce(
        (SELECT rating + count <= @max_rating@ FROM cfdb.ratings WHERE user_id = rater AND item_id = rated),
        count <= @max_rating@
        AND NOT EXISTS (SELECT FROM cfdb._mirror WHERE user_id = rater AND item_id = rated OFFSET 0)
        AND NOT EXISTS (SELECT FROM cfdb._direct_ratings WHERE user_id = rater AND item_id = rated OFFSET 0)
        AND NOT EXISTS (SELECT FROM cfdb.item_aliases WHERE alias = rated OFFSET 0)
        AND NOT EXISTS (SELECT FROM cfdb.item_aliases WHERE item_id = rated OFFSET 0)));
    RETURN FOUND;
END $$;

-- Locks and returns these pairs' ratings, before their rows change. Where one is not what is due,
-- someone has written to it directly, and that part is kept. So direct writes need not know of follows.
CREATE OR REPLACE FUNCTION cfdb._hold_ratings(user_ids text[], item_ids text[]) RETURNS cfdb.ratings[]
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    implicit boolean := (SELECT feedback = 'implicit' FROM cfdb.settings);
    held cfdb.ratings[];
BEGIN
    -- Most pairs are new, and have nothing to keep.
    SELECT array_agg(rater), array_agg(rated) INTO user_ids, item_ids
    FROM (SELECT rater, coalesce((SELECT item_id FROM cfdb.item_aliases WHERE alias = given), given) AS rated
          FROM unnest(user_ids, item_ids) listed (rater, given) OFFSET 0) pairs
    WHERE EXISTS (SELECT FROM cfdb.ratings WHERE user_id = rater AND item_id = rated OFFSET 0)
       OR EXISTS (SELECT FROM cfdb._direct_ratings WHERE user_id = rater AND item_id = rated OFFSET 0);
    IF user_ids IS NULL THEN
        RETURN NULL;
    END IF;
    WITH due AS MATERIALIZED (
        SELECT due.*, (SELECT r FROM cfdb.ratings r WHERE user_id = due.user_id AND item_id = due.item_id
                       FOR UPDATE) AS stored
        FROM cfdb._due_ratings(user_ids, item_ids) due
    ), dropped AS (
        DELETE FROM cfdb._direct_ratings direct USING due
        WHERE (direct.user_id, direct.item_id) = (due.user_id, due.item_id)
          AND (stored).rating IS NULL AND due.rating IS NOT NULL
    ), kept AS (
        INSERT INTO cfdb._direct_ratings AS direct
        SELECT user_id, item_id,
               CASE WHEN implicit THEN ((stored).rating::numeric - coalesce(rating::numeric, 0))::float8
                    ELSE (stored).rating END,
               (stored).rated_at, clock_timestamp()
        FROM due
        WHERE (stored).rating IS NOT NULL
          AND ((stored).rating, (stored).rated_at) IS DISTINCT FROM (rating, rated_at)
          AND (implicit OR NOT EXISTS (
              SELECT FROM cfdb._used_rows r WHERE r.user_id = due.user_id AND r.item_id = due.item_id
                AND (r.rating, coalesce(r.rated_at, r.seen_at)) = ((stored).rating, (stored).rated_at) OFFSET 0))
        ON CONFLICT (user_id, item_id) DO UPDATE
        SET rating = CASE WHEN implicit THEN (direct.rating::numeric + excluded.rating::numeric)::float8
                          ELSE excluded.rating END,
            rated_at = excluded.rated_at, seen_at = excluded.seen_at
    )
    SELECT array_agg(stored) INTO held FROM due WHERE (stored).rating IS NOT NULL;
    RETURN held;
END $$;

-- Gives these pairs what is due. A rating that someone has added since `held` raises unique_violation.
CREATE OR REPLACE FUNCTION cfdb._settle_ratings(user_ids text[], item_ids text[], held cfdb.ratings[])
RETURNS void LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    WITH due AS MATERIALIZED (
        SELECT due.*, was.rating IS NOT NULL AS is_held,
               (due.rating, due.rated_at) IS DISTINCT FROM (was.rating, was.rated_at) AS differs
        FROM cfdb._due_ratings(user_ids, item_ids) due FULL JOIN unnest(held) was USING (user_id, item_id)
    ), alone AS (
        DELETE FROM cfdb._direct_ratings direct USING due
        WHERE NOT has_rows AND (direct.user_id, direct.item_id) = (due.user_id, due.item_id)
    ), removed AS (
        DELETE FROM cfdb.ratings stored USING due
        WHERE is_held AND due.rating IS NULL AND (stored.user_id, stored.item_id) = (due.user_id, due.item_id)
    ), changed AS (
        UPDATE cfdb.ratings stored SET rating = due.rating, rated_at = due.rated_at FROM due
        WHERE is_held AND differs AND due.rating IS NOT NULL
          AND (stored.user_id, stored.item_id) = (due.user_id, due.item_id)
    )
    INSERT INTO cfdb.ratings (user_id, item_id, rating, rated_at)
    SELECT user_id, item_id, rating, rated_at FROM due WHERE NOT is_held AND rating IS NOT NULL ORDER BY 1, 2;
END $$;

-- The fields that an item's rows give it, or null if it has no row.
CREATE OR REPLACE FUNCTION cfdb._due_fields(id text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(field.key, value ORDER BY seen_at, m.key)
                            FILTER (WHERE field.key IS NOT NULL), '{}')
            FROM cfdb._used_rows m LEFT JOIN jsonb_each(fields) field ON true
            WHERE user_id = '' AND item_id = id HAVING count(*) > 0);
END $$;

-- Gives these items the fields of their rows. One that has no row left becomes unavailable but keeps
-- its ratings, so that emptying and refilling a product table loses nothing.
CREATE OR REPLACE FUNCTION cfdb._settle_items(ids text[], arrived text[]) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    WITH settled AS MATERIALIZED (
        SELECT id, coalesce(CASE WHEN is_new THEN '{"available": true}' ELSE '{}' END::jsonb || cfdb._due_fields(id),
                            '{"available": false}') AS fields
        FROM (SELECT id COLLATE "C", bool_or(is_new) AS is_new
              FROM (SELECT unnest(ids), false UNION ALL SELECT unnest(arrived), true) listed (id, is_new)
              GROUP BY 1) given
        WHERE NOT EXISTS (SELECT FROM cfdb.item_aliases WHERE alias = id)
    )
    INSERT INTO cfdb.items AS stored (item_id, title, tags, available, description, attributes, created_at)
    SELECT id, item.title, coalesce(item.tags, '{}'), coalesce(item.available, true), item.description,
           coalesce(item.attributes, '{}'), coalesce(item.created_at, now())
    FROM settled, jsonb_populate_record((SELECT kept FROM cfdb.items kept WHERE item_id = id), fields) item
    ORDER BY id
    ON CONFLICT (item_id) DO UPDATE
    SET title = excluded.title, tags = excluded.tags, available = excluded.available,
        description = excluded.description, attributes = excluded.attributes, created_at = excluded.created_at;
END $$;
