-- The request of a stored user. Predictions take ratings alone.
CREATE OR REPLACE FUNCTION cfdb._user_request(asker text, o cfdb._options)
RETURNS cfdb._request LANGUAGE plpgsql STABLE AS $$
DECLARE
    r cfdb._request := cfdb._request_of(asker, o);
    for_rating boolean := o.rank_by = 'rating';
    half_life float8;
    has_aliases boolean;
    has_events boolean;
BEGIN
    SELECT s.half_life, EXISTS (SELECT FROM cfdb.item_aliases WHERE alias > ''),
           EXISTS (SELECT FROM cfdb.events WHERE user_id = asker)
    INTO half_life, has_aliases, has_events FROM cfdb.settings s;
    SELECT coalesce(array_agg(item_id), '{}'), coalesce(array_agg(rating), '{}') INTO r.items, r.ratings
    FROM (SELECT item_id, rating FROM cfdb.ratings WHERE user_id = asker AND (rating > 0 OR NOT r.implicit)
          ORDER BY item_id LIMIT CASE WHEN NOT for_rating THEN cfdb._most_items() + 1 END) history;
    IF cardinality(r.items) > cfdb._most_items() AND NOT for_rating THEN
        -- Nothing finds one user's latest ratings quickly, unless they are among everyone's.
        r.items := ARRAY(SELECT unnest(r.items[:300]) UNION (
            SELECT item_id FROM (SELECT * FROM cfdb.ratings ORDER BY rated_at DESC LIMIT 2000) latest
            WHERE user_id = asker LIMIT 300));
        r.cut_short := true;
    END IF;
    r.seen := r.items;
    IF half_life IS NOT NULL OR has_aliases OR has_events OR r.cut_short THEN
        r := cfdb._with_whole_history(r, half_life, has_aliases, has_events AND NOT for_rating);
        r.cut_short := r.cut_short OR has_events AND for_rating;
    END IF;
    RETURN cfdb._warmed(r);
END $$;

-- Adds the 300 latest events and the fading, and resolves the aliases that plain SQL may have written.
-- A rating speaks for its pair, whatever the events say. A time in the future fades nothing.
CREATE OR REPLACE FUNCTION cfdb._with_whole_history(r cfdb._request, half_life float8, has_aliases boolean, with_events boolean)
RETURNS cfdb._request LANGUAGE plpgsql STABLE AS $$
BEGIN
    WITH latest AS MATERIALIZED (
        SELECT * FROM cfdb._weighed_events WHERE with_events AND user_id = r.user_id
        ORDER BY happened_at DESC, seq DESC LIMIT 300
    ), entries AS (
        SELECT DISTINCT ON (id) CASE WHEN has_aliases THEN cfdb._item(item_id) ELSE item_id END COLLATE "C" AS id, *
        FROM (SELECT item_id, rating, rated_at AS at, true AS hides, false AS implied FROM cfdb.ratings
              WHERE user_id = r.user_id AND item_id = ANY (r.items) AND (rating > 0 OR NOT r.implicit)
              UNION ALL
              SELECT item_id, cfdb._implied_rating(weight, r.implicit, r.bottom, r.top), at, hides, true
              FROM (SELECT item_id, max(happened_at) AS at, @pair_verdict@ FROM latest GROUP BY item_id) pairs) parts
        ORDER BY id, implied, at DESC
    )
    SELECT coalesce(array_agg(id) FILTER (WHERE rating IS NOT NULL), '{}'),
           coalesce(array_agg(rating) FILTER (WHERE rating IS NOT NULL), '{}'),
           array_agg(0.5 ^ least(days / half_life, 100)) FILTER (WHERE rating IS NOT NULL AND half_life IS NOT NULL),
           coalesce(array_agg(id) FILTER (WHERE hides), '{}'), r.cut_short OR (SELECT count(*) = 300 FROM latest)
    INTO r.items, r.ratings, r.fades, r.seen, r.cut_short
    FROM (SELECT *, greatest(date_part('epoch', max(at) FILTER (WHERE at <= clock_timestamp()) OVER () - at) / 86400, 0) AS days
          FROM entries) history;
    RETURN r;
END $$;

-- For a history that was cut short, each candidate is looked up.
CREATE OR REPLACE FUNCTION cfdb._has_seen(asker text, id text) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN EXISTS (SELECT FROM cfdb.ratings, cfdb.settings
                   WHERE user_id = asker AND item_id = id AND (rating > 0 OR feedback = 'explicit'))
        OR EXISTS (SELECT FROM cfdb._event_pairs WHERE user_id = asker AND item_id = id AND hides);
END $$;

CREATE OR REPLACE FUNCTION cfdb._visitor_request(item_ids text[], given float8[], o cfdb._options)
RETURNS cfdb._request LANGUAGE plpgsql STABLE AS $$
DECLARE
    r cfdb._request := cfdb._request_of(NULL, o, (SELECT max(rating) FROM unnest(given) rating));
BEGIN
    IF cardinality(item_ids) IS DISTINCT FROM cardinality(given) THEN
        PERFORM cfdb._refuse('item_ids and ratings must be equally long');
    END IF;
    SELECT coalesce(array_agg(id), '{}'), coalesce(array_agg(rating), '{}') INTO r.items, r.ratings
    FROM (SELECT DISTINCT ON (id COLLATE "C") id, cfdb._checked_rating(rating, format('the rating of %L', id)) AS rating
          FROM cfdb.settings, unnest(cfdb._items(item_ids, 'item_ids'), given) WITH ORDINALITY entry (id, rating, place)
          WHERE cfdb._check_on_scale(rating, settings, format('the rating of %L', id)) IS NULL
          ORDER BY id COLLATE "C", place DESC) history
    WHERE rating > 0 OR NOT r.implicit;
    r.seen := r.items;
    RETURN cfdb._warmed(r);
END $$;

CREATE OR REPLACE FUNCTION cfdb._warmed(r cfdb._request) RETURNS cfdb._request
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    r.warm := CASE WHEN r.implicit THEN 0 ELSE r.neutral END < ANY (r.ratings);
    RETURN r;
END $$;
