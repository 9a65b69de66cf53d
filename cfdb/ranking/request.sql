-- Who is asking, and what the sources and the ranker need to know about the data.
CREATE TYPE cfdb._request AS (
    user_id text,            -- null for a visitor
    method text,
    k integer,
    among text[],
    items text[],            -- the history, in id order
    ratings float8[],
    fades float8[],          -- each rating's weight under half_life; null for all 1
    warm boolean,            -- whether the history holds a like
    neighbors text[],        -- found only where they are used
    similarities float8[],
    implicit boolean,
    mean float8,
    low float8,
    high float8,
    neutral float8,          -- with slope, the line from rating to liking
    slope float8,
    liked_from float8,
    users float8,
    weights jsonb            -- by source; one that is not named does not run
);

CREATE OR REPLACE FUNCTION cfdb._request_of(user_id text, items text[], ratings float8[], o cfdb._options)
RETURNS cfdb._request LANGUAGE plpgsql STABLE AS $$
DECLARE
    r cfdb._request;
    bottom float8;
BEGIN
    SELECT s.feedback = 'implicit', coalesce(o.k, s.k), seen.low, seen.high, seen.bottom,
           coalesce(seen.mean, (seen.low + seen.high) / 2, 0), seen.liked_from, seen.users,
           cfdb._check_range(coalesce(o.k, 1), 1, s.k, 'k')
    INTO r.implicit, r.k, r.low, r.high, bottom, r.mean, r.liked_from, r.users
    FROM cfdb.settings s, cfdb._overview seen;
    r.user_id := user_id;
    r.method := o.method;
    r.among := o.among;
    r.items := coalesce(items, '{}');
    r.ratings := coalesce(ratings, '{}');
    -- Liking is 1 at the top of the scale and 0 a quarter of the way up.
    r.neutral := coalesce(0.75 * bottom + 0.25 * r.high, 0);
    r.slope := coalesce(1 / nullif(r.high - r.neutral, 0), 0);
    r.warm := CASE WHEN r.implicit THEN 0 ELSE r.neutral END < ANY (r.ratings);
    RETURN r;
END $$;

CREATE OR REPLACE FUNCTION cfdb._user_request(asker text, o cfdb._options)
RETURNS cfdb._request LANGUAGE plpgsql STABLE AS $$
DECLARE
    half_life float8;
    has_aliases boolean;
    implicit boolean;
    items text[];
    ratings float8[];
    fades float8[];
    r cfdb._request;
BEGIN
    SELECT s.half_life, s.feedback = 'implicit', EXISTS (SELECT FROM cfdb.item_aliases WHERE alias > '')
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
    r := cfdb._request_of(asker, items, ratings, o);
    r.fades := fades;
    RETURN r;
END $$;

CREATE OR REPLACE FUNCTION cfdb._visitor_request(item_ids text[], given float8[], o cfdb._options)
RETURNS cfdb._request LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF cardinality(item_ids) IS DISTINCT FROM cardinality(given) THEN
        PERFORM cfdb._refuse('item_ids and ratings must be equally long');
    END IF;
    RETURN (
        SELECT cfdb._request_of(NULL, array_agg(id), array_agg(rating), o)
        FROM (SELECT DISTINCT ON (id COLLATE "C") id, feedback,
                     cfdb._checked_rating(rating, format('the rating of %L', id)) AS rating
              FROM cfdb.settings,
                   unnest(cfdb._items(item_ids, 'item_ids'), given) WITH ORDINALITY entry (id, rating, place)
              WHERE cfdb._check_on_scale(rating, settings, format('the rating of %L', id)) IS NULL
              ORDER BY id COLLATE "C", place DESC) history
        WHERE rating > 0 OR feedback = 'explicit');
END $$;

-- Adds to `exclude` what the asker has seen or dismissed.
CREATE OR REPLACE FUNCTION cfdb._hiding(r cfdb._request, o cfdb._options) RETURNS cfdb._options
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF o.include_seen AND r.user_id IS NOT NULL THEN
        PERFORM cfdb._require_ratings_access('include_seen', r.user_id);
    END IF;
    o.exclude := o.exclude || CASE WHEN o.include_seen THEN '{}' ELSE r.items END
                 || ARRAY(SELECT item_id FROM cfdb.dismissals WHERE user_id = r.user_id);
    RETURN o;
END $$;

-- Adds the asker's neighbors. A blend has other sources, so it does not wait for a long search.
CREATE OR REPLACE FUNCTION cfdb._with_neighbors(r cfdb._request) RETURNS cfdb._request
LANGUAGE plpgsql STABLE AS $$
DECLARE
    nearest record;
BEGIN
    -- Two made-up histories can differ by one neighbor, whose ratings the two lists would give away.
    IF r.items <> '{}' AND (r.user_id IS NOT NULL OR cfdb._may_read_ratings()) THEN
        nearest := cfdb._current_user_neighbors(r.user_id, r.items, r.ratings, r.k,
                                              CASE r.method WHEN 'hybrid' THEN 1e6::float8 ELSE 'Infinity' END);
        IF cfdb._may_read_ratings() OR cfdb._is_crowd(nearest.similarities) THEN
            r.neighbors := nearest.neighbors;
            r.similarities := nearest.similarities;
        END IF;
    END IF;
    RETURN r;
END $$;

-- The 300 entries of the history with the strongest liking either way, which bounds a source's cost.
CREATE OR REPLACE FUNCTION cfdb._strongest(r cfdb._request, among text[])
RETURNS TABLE (id text, liking float8) LANGUAGE sql STABLE AS $$
    SELECT * FROM (SELECT id, cfdb._liking(rating, r.implicit, r.neutral, r.slope) * coalesce(fade, 1) AS liking
                   FROM unnest(r.items, r.ratings, r.fades) entry (id, rating, fade)
                   WHERE among IS NULL OR id = ANY (among) OFFSET 0) history
    ORDER BY abs(liking) DESC, id COLLATE "C" LIMIT 300
$$;
