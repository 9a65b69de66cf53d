-- The viewpoint of a history, with no method switched on yet.
CREATE OR REPLACE FUNCTION cfdb._viewpoint_of(
    user_id text, items text[], ratings float8[], method text, k integer
) RETURNS cfdb._viewpoint LANGUAGE plpgsql STABLE AS $$
DECLARE
    v cfdb._viewpoint;
    bottom float8;
    stored_k integer;
BEGIN
    SELECT s.feedback = 'implicit', s.damping, s.neighbor_damping, s.k, o.low, o.high, o.bottom,
           coalesce(o.mean, (o.low + o.high) / 2, 0), o.liked_from, o.users,
           cfdb._check_choice(method, '{hybrid, user, item, linear, factors, baseline}', 'method'),
           cfdb._check_range(coalesce(_viewpoint_of.k, 1), 1, s.k, 'k')
    INTO v.implicit, v.damping, v.neighbor_damping, stored_k, v.low, v.high, bottom,
         v.mean, v.liked_from, v.users
    FROM cfdb.settings s, cfdb._overview o;
    v.user_id := user_id;
    v.method := method;
    v.k := coalesce(k, stored_k);
    v.items := coalesce(items, '{}');
    v.ratings := coalesce(ratings, '{}');
    -- Liking is 1 at the top of the scale and 0 a quarter of the way up.
    v.neutral := coalesce(0.75 * bottom + 0.25 * v.high, 0);
    v.slope := coalesce(1 / nullif(v.high - v.neutral, 0), 0);
    v.warm := CASE WHEN v.implicit THEN 0 ELSE v.neutral END < ANY (v.ratings);
    RETURN v;
END $$;

CREATE OR REPLACE FUNCTION cfdb._user_viewpoint(asker text, method text, k integer)
RETURNS cfdb._viewpoint LANGUAGE plpgsql STABLE AS $$
DECLARE
    half_life float8;
    has_aliases boolean;
    implicit boolean;
    items text[];
    ratings float8[];
    fades float8[];
    v cfdb._viewpoint;
BEGIN
    SELECT s.half_life, s.feedback = 'implicit', EXISTS (SELECT FROM cfdb.item_aliases WHERE alias > ''),
           cfdb._checked_id(asker, 'user_id')
    INTO half_life, implicit, has_aliases FROM cfdb.settings s;
    IF half_life IS NULL AND NOT has_aliases THEN
        SELECT array_agg(item_id), array_agg(rating) INTO items, ratings
        FROM (SELECT item_id, rating FROM cfdb.ratings
              WHERE user_id = asker AND (rating > 0 OR NOT implicit) ORDER BY item_id) history;
    ELSE
        -- Plain SQL may have rated an alias that is not merged yet. A time in the future fades nothing.
        SELECT array_agg(id), array_agg(rating),
               array_agg(0.5 ^ least(days / half_life, 100)) FILTER (WHERE half_life IS NOT NULL)
        INTO items, ratings, fades
        FROM (SELECT DISTINCT ON (id) cfdb._item(item_id) COLLATE "C" AS id, rating,
                     greatest(date_part('epoch', max(rated_at) FILTER (WHERE rated_at <= clock_timestamp()) OVER ()
                                                 - rated_at) / 86400, 0) AS days
              FROM cfdb.ratings WHERE user_id = asker AND (rating > 0 OR NOT implicit)
              ORDER BY id, rated_at DESC) history;
    END IF;
    v := cfdb._viewpoint_of(asker, items, ratings, method, k);
    v.fades := fades;
    RETURN v;
END $$;

CREATE OR REPLACE FUNCTION cfdb._visitor_viewpoint(
    item_ids text[], given float8[], method text, k integer
) RETURNS cfdb._viewpoint LANGUAGE plpgsql STABLE AS $$
DECLARE
    items text[];
    ratings float8[];
BEGIN
    IF cardinality(item_ids) IS DISTINCT FROM cardinality(given) THEN
        PERFORM cfdb._refuse('item_ids and ratings must be equally long');
    END IF;
    SELECT array_agg(id), array_agg(rating) INTO items, ratings
    FROM (SELECT DISTINCT ON (id COLLATE "C") id,
                 cfdb._checked_rating(rating, format('the rating of %L', id)) AS rating
          FROM cfdb.settings,
               unnest(cfdb._items(item_ids, 'item_ids'), given) WITH ORDINALITY entry (id, rating, place)
          WHERE cfdb._check_on_scale(rating, settings, format('the rating of %L', id)) IS NULL
          ORDER BY id COLLATE "C", place DESC) history
    WHERE rating > 0 OR (SELECT feedback FROM cfdb.settings) = 'explicit';
    RETURN cfdb._viewpoint_of(NULL, items, ratings, method, k);
END $$;
