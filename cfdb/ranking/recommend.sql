-- Ranks and pages. Every list that is scored live comes through here.
CREATE OR REPLACE FUNCTION cfdb._page(r cfdb._request, n integer, o cfdb._options)
RETURNS TABLE (item_id text, score float8, source text, rank integer) LANGUAGE plpgsql STABLE AS $$
DECLARE
    size integer;
    best cfdb._ranked[];
BEGIN
    PERFORM cfdb._check_range(n, 0, @max_results@, 'n');
    size := o."offset" + n;
    PERFORM cfdb._check_depth(r.user_id, size, cardinality(o.exclude));
    o := cfdb._hiding(r, o);
    IF o.rank_by = 'relevance' THEN
        r := cfdb._for_relevance(r);
    END IF;
    best := CASE WHEN (o.boost, o.pin, o.max_per) IS NULL THEN cfdb._ranking(r, o, size) ELSE cfdb._ruled(r, o, size) END;
    RETURN QUERY SELECT entry.item_id, entry.score, entry.source, o."offset" + entry.ordinality::integer
                 FROM unnest(best[o."offset" + 1:]) WITH ORDINALITY entry;
END $$;

-- A user's list: as stored if that will do, else live. With no user, a stranger's.
CREATE OR REPLACE FUNCTION cfdb._user_list(asker text, n integer, o cfdb._options)
RETURNS TABLE (item_id text, score float8, source text, rank integer) LANGUAGE plpgsql STABLE ROWS 10 AS $$
DECLARE
    items text[];
    scores float8[];
BEGIN
    IF n BETWEEN 1 AND 50 - o."offset"
       @each option in live_options@ AND o."@option.name@" IS NOT DISTINCT FROM @option.default@ @end@ THEN
        SELECT array_agg(stored.item_id), array_agg(stored.score) INTO items, scores
        FROM cfdb._stored_top(asker, o."offset" + n, o) stored;
    END IF;
    IF cardinality(items) = o."offset" + n THEN
        source := o.method;
        FOR place IN o."offset" + 1 .. o."offset" + n LOOP
            item_id := items[place];
            score := scores[place];
            rank := place;
            RETURN NEXT;
        END LOOP;
    ELSE
        RETURN QUERY SELECT * FROM cfdb._page(cfdb._user_request(asker, o), n, o);
    END IF;
END $$;

-- The best n items for a user, best first, ties by id.
CREATE OR REPLACE FUNCTION cfdb.recommend(user_id text, n integer DEFAULT 10, @list_options@)
RETURNS TABLE (item_id text, score float8, source text, rank integer)
LANGUAGE plpgsql STABLE ROWS 10 @definer@ @by_index@ AS $$
BEGIN
    RETURN QUERY SELECT * FROM cfdb._user_list(cfdb._checked_id(user_id, 'user_id'), n, @given_list_options@);
END $$;

-- The same for a visitor. Stores nothing.
CREATE OR REPLACE FUNCTION cfdb.recommend_for(item_ids text[], ratings float8[], n integer DEFAULT 10, @list_options@)
RETURNS TABLE (item_id text, score float8, source text, rank integer)
LANGUAGE plpgsql STABLE ROWS 10 @definer@ @by_index@ AS $$
DECLARE
    o cfdb._options := @given_list_options@;
BEGIN
    RETURN QUERY SELECT * FROM cfdb._page(cfdb._visitor_request(item_ids, ratings, o), n, o);
END $$;

-- These users, or everyone who has a rating or an event.
CREATE OR REPLACE FUNCTION cfdb._askers(user_ids text[]) RETURNS SETOF text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM cfdb._check_size(cardinality(user_ids), 'user_ids'),
            CASE WHEN user_ids IS NULL THEN cfdb._require_ratings_access('listing every user') END;
    RETURN QUERY SELECT cfdb._checked_id(asker, 'user_id')
    FROM unnest(coalesce(user_ids, ARRAY(SELECT user_id FROM cfdb._live_user_totals
                                         UNION SELECT user_id FROM cfdb._event_log JOIN cfdb.events USING (user_id, item_id)
                                         ORDER BY 1))) asker;
END $$;

-- `recommend` for many users.
CREATE OR REPLACE FUNCTION cfdb.recommend_many(user_ids text[] DEFAULT NULL, n integer DEFAULT 10, @list_options@)
RETURNS TABLE (user_id text, item_id text, score float8, source text, rank integer)
LANGUAGE plpgsql STABLE @definer@ @by_index@ AS $$
BEGIN
    RETURN QUERY SELECT asker, list.* FROM cfdb._askers(user_ids) asker, cfdb._user_list(asker, n, (SELECT @given_list_options@)) list;
END $$;

-- What is liked lately; all-time popularity breaks ties and fills up. With `kind` or `days`, a plain count.
CREATE OR REPLACE FUNCTION cfdb.trending(n integer DEFAULT 10, @trending_options@)
RETURNS TABLE (item_id text, score float8, source text, rank integer)
LANGUAGE plpgsql STABLE ROWS 10 @definer@ @by_index@ AS $$
DECLARE
    o cfdb._options := @given_filters@;
    r cfdb._request := cfdb._request_of(NULL, o);
BEGIN
    r.method := 'baseline';
    r.lone_source := 'trending';
    r.lone_weight := 100;
    IF kind IS NOT NULL OR days IS NOT NULL THEN
        r.listed := cfdb._bestsellers(r, kind, coalesce(days, 7));
    END IF;
    RETURN QUERY SELECT * FROM cfdb._page(r, n, o);
END $$;
