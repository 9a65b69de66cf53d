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
    SELECT coalesce(array_agg(item_id), '{}'), coalesce(array_agg(rating), '{}'),
           array_agg(date_part('epoch', rated_at))
    INTO r.items, r.ratings, r.times
    FROM (SELECT item_id, rating, rated_at FROM cfdb.ratings WHERE user_id = asker AND (rating > 0 OR NOT r.implicit)
          ORDER BY item_id LIMIT CASE WHEN NOT for_rating THEN cfdb._most_items() + 1 END) history;
    IF cardinality(r.items) > cfdb._most_items() AND NOT for_rating THEN
        -- Nothing finds one user's latest ratings quickly, unless they are among everyone's.
        SELECT array_agg(id), array_agg(rating), array_agg(at), true INTO r.items, r.ratings, r.times, r.cut_short
        FROM (SELECT * FROM unnest(r.items[:300], r.ratings[:300], r.times[:300]) UNION (
              SELECT item_id, rating, date_part('epoch', rated_at)
              FROM (SELECT * FROM cfdb.ratings ORDER BY rated_at DESC LIMIT 2000) latest
              WHERE user_id = asker AND (rating > 0 OR NOT r.implicit) LIMIT 300)) kept (id, rating, at);
    END IF;
    r.seen := r.items;
    IF NOT for_rating AND (has_events OR o.recent <> '{}') OR has_aliases THEN
        r := cfdb._with_events(r, CASE WHEN NOT for_rating THEN asker END, CASE WHEN NOT for_rating THEN o.recent END, has_aliases);
    END IF;
    r.cut_short := r.cut_short OR has_events AND for_rating;
    RETURN cfdb._in_order(r, o, half_life);
END $$;

-- Adds the 300 latest events and the views of this visit, and resolves the aliases that plain SQL may
-- have written. A rating speaks for its pair, whatever the events say.
CREATE OR REPLACE FUNCTION cfdb._with_events(r cfdb._request, asker text, recent text[], has_aliases boolean)
RETURNS cfdb._request LANGUAGE plpgsql STABLE AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    WITH latest AS MATERIALIZED (
        SELECT *, row_number() OVER () - 1 AS back FROM (
            (SELECT id COLLATE "C" AS item_id, moment AS happened_at, (1::bigint << 62) + place AS seq, false AS is_tied,
                    coalesce(weight, 1) AS weight, 0::float8 AS purchase_weight, 0::float8 AS bought, 0::float8 AS returned,
                    hides, false AS purchase_hides
             FROM unnest(recent) WITH ORDINALITY visit (id, place) LEFT JOIN cfdb.kinds ON kind = 'view' ORDER BY place DESC)
            UNION ALL
            -- A basket has no order, and neither has data that a build found no times in.
            (SELECT item_id, happened_at, seq, basket_id IS NOT NULL OR r.built AND r.span IS NULL,
                    weight, purchase_weight, bought, returned, hides, purchase_hides
             FROM cfdb._weighed_events WHERE user_id = asker ORDER BY happened_at DESC, seq DESC LIMIT 300)) moments
    ), entries AS (
        SELECT DISTINCT ON (id) CASE WHEN has_aliases THEN cfdb._item(item_id) ELSE item_id END COLLATE "C" AS id, *
        FROM (SELECT item_id COLLATE "C", rating, at, 0::bigint AS turn, NULL::float8 AS weight, NULL::float8 AS visits, true AS hides
              FROM unnest(r.items, r.ratings, r.times) rated (item_id, rating, at)
              UNION ALL
              SELECT item_id, cfdb._implied_rating(weight, r.implicit, r.bottom, r.top), date_part('epoch', at),
                     turn / 2 * CASE turn % 2 WHEN 1 THEN -1 ELSE 1 END, weight, visits, hides
              FROM (SELECT item_id, max(happened_at) AS at, 2 * (1000000 - min(back)) + min(2 * back + is_tied::integer) % 2 AS turn,
                           sum(0.95::float8 ^ least(back, 300)) AS visits, @pair_verdict@
                    FROM latest GROUP BY item_id) pairs) parts
        ORDER BY id, weight NULLS FIRST, at DESC
    )
    SELECT coalesce(array_agg(id) FILTER (WHERE rating IS NOT NULL), '{}'),
           coalesce(array_agg(rating) FILTER (WHERE rating IS NOT NULL), '{}'),
           array_agg(at) FILTER (WHERE rating IS NOT NULL), array_agg(turn) FILTER (WHERE rating IS NOT NULL),
           array_agg(weight) FILTER (WHERE rating IS NOT NULL), array_agg(visits) FILTER (WHERE rating IS NOT NULL),
           coalesce(array_agg(id) FILTER (WHERE hides), '{}'),
           r.cut_short OR (SELECT count(*) FROM latest) - coalesce(cardinality(recent), 0) = 300
    INTO r.items, r.ratings, r.times, r.turns, r.event_weights, r.visits, r.seen, r.cut_short FROM entries;
    RETURN r;
END $$;

-- Completes the history: latest first where that matters, and faded under `half_life`. A time that is
-- far in the future counts as none, and fades nothing.
CREATE OR REPLACE FUNCTION cfdb._in_order(r cfdb._request, o cfdb._options, half_life float8)
RETURNS cfdb._request LANGUAGE plpgsql STABLE AS $$
DECLARE
    moment float8 := date_part('epoch', clock_timestamp());
    hides_all boolean := r.seen = r.items;
    latest float8;
BEGIN
    r.warm := CASE WHEN r.implicit THEN 0 ELSE r.neutral END < ANY (r.ratings);
    IF r.method = 'hybrid' AND o.rank_by = 'relevance' AND r.items <> '{}' THEN
        SELECT array_agg(id), array_agg(rating), array_agg(at), array_agg(turn), array_agg(weight), array_agg(visits)
        INTO r.items, r.ratings, r.times, r.turns, r.event_weights, r.visits
        FROM (SELECT * FROM (SELECT unnest(r.items) AS id, unnest(r.ratings) AS rating, unnest(r.times) AS at, unnest(r.turns) AS turn,
                                    unnest(r.event_weights) AS weight, unnest(r.visits) AS visits) entry
              ORDER BY CASE WHEN at < moment + 86400 THEN -at END, abs(coalesce(turn, 0)) DESC, rating DESC, id COLLATE "C") sorted;
        SELECT array_agg(step::integer), array_agg(tied::integer) INTO r.steps, r.ties
        FROM (SELECT rank() OVER moments - 1 AS step, count(*) OVER (moments RANGE CURRENT ROW) AS tied
              FROM (SELECT unnest(r.times[:100]) AS at, unnest(r.turns[:100]) AS turn) entry
              WINDOW moments AS (ORDER BY CASE WHEN at < moment + 86400 THEN -at END, greatest(turn, 0) DESC)) placed;
    END IF;
    r.seen := CASE WHEN hides_all THEN r.items ELSE r.seen END;
    r.hidden := CASE WHEN o.include_seen THEN '{}' ELSE r.seen END;
    r.with_repeats := o.include_seen;
    IF half_life IS NOT NULL THEN
        latest := (SELECT max(at) FROM unnest(r.times) at WHERE at <= moment);
        r.fades := ARRAY(SELECT 0.5 ^ least(greatest(latest - at, 0) / 86400 / half_life, 100) FROM unnest(r.times) at);
    END IF;
    RETURN r;
END $$;

-- The latest `size` entries of the history, up to 100. `liking` is never below 0, and `step` counts the
-- entries that came later. Entries of one moment, such as a basket, share a step and some of their weight.
CREATE OR REPLACE FUNCTION cfdb._latest(r cfdb._request, size integer)
RETURNS TABLE (id text, liking float8, step integer, place integer, share float8, at float8) LANGUAGE sql STABLE AS $$
    SELECT id, greatest(cfdb._liking(rating, implicit, neutral, slope), 0) * coalesce(fade, 1), step, step + tied / 2, 1 / sqrt(tied), at
    FROM (SELECT unnest(r.items[:size]) AS id, unnest(r.ratings[:size]) AS rating, unnest(r.fades[:size]) AS fade,
                 unnest(r.steps[:size]) AS step, unnest(r.ties[:size]) AS tied, unnest(r.times[:size]) AS at,
                 (SELECT r.implicit), (SELECT r.neutral), (SELECT r.slope)) entry
    OFFSET 0
$$;

-- How many of an entry's strongest links are read: `most` for the latest, half as many for every `halving`
-- places further back, down to `fewest`. Entries of one moment are all at its middle. Without times, all get most.
CREATE OR REPLACE FUNCTION cfdb._taper(r cfdb._request, place integer, most integer, halving integer, fewest integer)
RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN r.span IS NULL THEN most ELSE greatest(most >> least(coalesce(place, 100) / halving, 30), fewest) END
$$;

-- For a history that was cut short, each candidate is looked up.
CREATE OR REPLACE FUNCTION cfdb._has_seen(asker text, id text) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN EXISTS (SELECT FROM cfdb.ratings, cfdb.settings
                   WHERE user_id = asker AND item_id = id AND (rating > 0 OR feedback = 'explicit'))
        OR EXISTS (SELECT FROM cfdb._event_pairs WHERE user_id = asker AND item_id = id AND hides);
END $$;

-- The items count as rated just now, in their order.
CREATE OR REPLACE FUNCTION cfdb._visitor_request(item_ids text[], given float8[], o cfdb._options)
RETURNS cfdb._request LANGUAGE plpgsql STABLE AS $$
DECLARE
    r cfdb._request := cfdb._request_of(NULL, o, (SELECT max(rating) FROM unnest(given) rating));
    start float8 := date_part('epoch', clock_timestamp()) - 0.001 * cardinality(item_ids);
BEGIN
    IF cardinality(item_ids) IS DISTINCT FROM cardinality(given) THEN
        PERFORM cfdb._refuse('item_ids and ratings must be equally long');
    END IF;
    SELECT coalesce(array_agg(id), '{}'), coalesce(array_agg(rating), '{}'), array_agg(start + 0.001 * place)
    INTO r.items, r.ratings, r.times
    FROM (SELECT DISTINCT ON (id COLLATE "C") id, cfdb._checked_rating(rating, format('the rating of %L', id)) AS rating, place
          FROM cfdb.settings, unnest(cfdb._items(item_ids, 'item_ids'), given) WITH ORDINALITY entry (id, rating, place)
          WHERE cfdb._check_on_scale(rating, settings, format('the rating of %L', id)) IS NULL
          ORDER BY id COLLATE "C", place DESC) history
    WHERE rating > 0 OR NOT r.implicit;
    r.seen := r.items;
    IF o.recent <> '{}' AND o.rank_by <> 'rating' THEN
        r := cfdb._with_events(r, NULL, o.recent, false);
    END IF;
    RETURN cfdb._in_order(r, o, NULL);
END $$;
