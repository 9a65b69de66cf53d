CREATE TYPE cfdb._ranked AS (item_id text, score float8, source text);

-- Who is asking, and what the sources and the ranker need to know about the data.
CREATE TYPE cfdb._request AS (
    user_id text,            -- null for a visitor
    method text,
    k integer,
    among text[],
    list text,               -- whose weights the ranker takes
    items text[],            -- the history, an entry for each item; for the ranker, latest first
    ratings float8[],        -- with those that events imply
    times float8[],          -- in epoch seconds
    turns bigint[],          -- orders events of one time; negative for those that share their step
    steps integer[],         -- with ties, see _latest
    ties integer[],
    event_weights float8[],  -- null for a rating
    visits float8[],         -- the item's events, each counting 0.95 of the next
    seen text[],             -- the items that it hides
    hidden text[],           -- the same, unless include_seen is on
    has_visit boolean,       -- whether the caller gave `recent`
    with_repeats boolean,    -- include_seen
    cut_short boolean,       -- whether it hides more than those
    fades float8[],          -- each rating's weight under half_life; null for all 1
    warm boolean,            -- whether the history holds a like
    neighbors text[],        -- found only where they are used
    similarities float8[],
    implicit boolean,
    mean float8,
    low float8,
    high float8,
    bottom float8,           -- the ends of the scale that liking is measured on
    top float8,
    neutral float8,          -- with slope, the line from rating to liking
    slope float8,
    liked_from float8,
    users float8,
    with_unfolded boolean,   -- whether these figures and popularity count the changes not yet folded
    lone_source text,        -- for a list by one source alone
    lone_weight float8,
    listed cfdb._ranked[],   -- before any filter: a whole list that needs no ranking, or else
    log_total float8,        -- the ranker's shortlist, with these two; see _with_shortlist
    lowest_logit float8,
    built boolean,           -- whether there is a learned ranker
    span float8,             -- these four are _clock; without one, `now` is the clock's time
    now float8,
    tick float8,
    active_since float8,
    sources text[],          -- the rest is set by _with_ranker
    weights float8[],
    proposed text[],
    terms text[],
    term_weights float8[],
    all_terms jsonb,
    unindexed text[],
    arrival text,
    usual_rating float8,
    predictor cfdb._predictor,
    unfolded_items text[],
    unfolded_heat float8[]
);

-- A request with no history yet. Where there is no scale, as with events alone, it ends at `top`.
CREATE OR REPLACE FUNCTION cfdb._request_of(user_id text, o cfdb._options, top float8 DEFAULT NULL)
RETURNS cfdb._request LANGUAGE plpgsql STABLE AS $$
DECLARE
    r cfdb._request;
BEGIN
    SELECT s.feedback = 'implicit', coalesce(o.k, s.k), seen.low, seen.high, seen.bottom, seen.high,
           coalesce(seen.mean, (seen.low + seen.high) / 2, 0), seen.liked_from, seen.users, seen.with_unfolded,
           cfdb._check_range(coalesce(o.k, 1), 1, s.k, 'k')
    INTO r.implicit, r.k, r.low, r.high, r.bottom, r.top, r.mean, r.liked_from, r.users, r.with_unfolded
    FROM cfdb.settings s, cfdb._overviews seen WHERE exact = (o.rank_by = 'rating' OR o.method = 'baseline');
    IF (r.bottom < r.top) IS NOT TRUE THEN
        r.top := coalesce(CASE WHEN top > 0 THEN top END, greatest(r.top + 4, 5));
        r.bottom := coalesce(r.high, r.top / 5);
    END IF;
    r.user_id := user_id;
    r.method := o.method;
    r.among := o.among;
    r.list := 'recommend';
    IF o.method = 'hybrid' AND o.rank_by = 'relevance' THEN
        SELECT EXISTS (SELECT FROM cfdb._ranker WHERE list = 'recommend'), span, coalesce(latest, date_part('epoch', clock_timestamp())), tick, active_since
        INTO r.built, r.span, r.now, r.tick, r.active_since
        FROM (SELECT) always LEFT JOIN cfdb._clock ON singleton;
    END IF;
    r.items := '{}';
    r.ratings := '{}';
    r.seen := '{}';
    r.hidden := '{}';
    r.has_visit := coalesce(o.recent <> '{}', false);
    r.cut_short := false;
    r.warm := false;
    -- Liking is 1 at the top of the scale and 0 a quarter of the way up.
    r.neutral := 0.75 * r.bottom + 0.25 * r.top;
    r.slope := 1 / (r.top - r.neutral);
    RETURN r;
END $$;

-- Adds to `exclude` what the asker has seen or dismissed.
CREATE OR REPLACE FUNCTION cfdb._hiding(r cfdb._request, o cfdb._options) RETURNS cfdb._options
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF o.include_seen AND r.user_id IS NOT NULL THEN
        PERFORM cfdb._require_ratings_access('include_seen', r.user_id);
    END IF;
    o.exclude := o.exclude || r.hidden || ARRAY(SELECT item_id FROM cfdb.dismissals WHERE user_id = r.user_id);
    o.unseen_by := CASE WHEN r.cut_short AND NOT o.include_seen THEN r.user_id END;
    RETURN o;
END $$;

-- Adds the asker's neighbors. A blend has other sources, so it does not wait for a long search.
CREATE OR REPLACE FUNCTION cfdb._with_neighbors(r cfdb._request) RETURNS cfdb._request
LANGUAGE plpgsql STABLE AS $$
DECLARE
    nearest record;
BEGIN
    -- Two made-up histories can differ by one neighbor, whose ratings the two lists would give away.
    IF r.items <> '{}' AND (r.user_id IS NOT NULL AND NOT r.has_visit OR cfdb._may_read_ratings()) THEN
        nearest := cfdb._current_user_neighbors(r.user_id, r.items, r.ratings, r.k,
                                              CASE r.method WHEN 'hybrid' THEN 5000::float8 ELSE 'Infinity' END, 1e6);
        IF cfdb._may_read_ratings() OR cfdb._is_crowd(nearest.similarities) THEN
            r.neighbors := nearest.neighbors;
            r.similarities := nearest.similarities;
        END IF;
    END IF;
    RETURN r;
END $$;
