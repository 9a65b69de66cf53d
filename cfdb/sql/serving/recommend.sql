-- Checks the options of a list.
CREATE OR REPLACE FUNCTION cfdb._filter_of(
    v cfdb._viewpoint, rank_by text, include_seen boolean, tags text[], among text[], exclude text[],
    freshness float8, diversity float8
) RETURNS cfdb._filter LANGUAGE plpgsql STABLE AS $$
DECLARE
    f cfdb._filter := (cfdb._items(exclude, 'exclude'), tags, cfdb._items(among, 'among'),
                       freshness, diversity);
BEGIN
    SELECT coalesce(f.hidden, '{}') || CASE WHEN include_seen THEN '{}' ELSE v.items END
           || ARRAY(SELECT d.item_id FROM cfdb.dismissals d WHERE d.user_id = v.user_id),
           cfdb._check_range(freshness, 0, 1, 'freshness'), cfdb._check_range(diversity, 0, 1, 'diversity'),
           cfdb._check_choice(rank_by, '{relevance, rating}', 'rank_by'),
           cfdb._check_size(cardinality(tags), 'tags')
    INTO f.hidden;
    IF include_seen THEN
        PERFORM cfdb._require_ratings_access('include_seen', v.user_id);
    END IF;
    IF rank_by = 'rating' AND freshness + diversity > 0 THEN
        PERFORM cfdb._refuse('freshness and diversity would falsify a predicted rating; '
                             'leave them at 0 or rank by relevance');
    END IF;
    RETURN f;
END $$;

-- Checks the options, then ranks and pages. Every list comes through here.
CREATE OR REPLACE FUNCTION cfdb._page(
    v cfdb._viewpoint, n integer, rank_by text, include_seen boolean, tags text[], among text[],
    exclude text[], skip integer, freshness float8, diversity float8
) RETURNS TABLE (item_id text, score float8, source text, rank integer)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    f cfdb._filter := cfdb._filter_of(v, rank_by, include_seen, tags, among, exclude, freshness, diversity);
    best cfdb._ranked[];
BEGIN
    PERFORM cfdb._check_range(n, 0, @max_results@, 'n'), cfdb._check_range(skip, 0, @max_list@, 'offset');
    PERFORM cfdb._check_depth(v.user_id, skip + n, cardinality(exclude));
    IF rank_by = 'rating' THEN
        best := cfdb._rank_by_rating(cfdb._blend_rating(v), f, skip + n);
    ELSIF freshness + diversity = 0 THEN
        best := cfdb._rank_by_relevance(cfdb._blend_relevance(v, f.among), f, skip + n);
    ELSE
        v := cfdb._blend_relevance(v, f.among);
        best := ARRAY(SELECT (b.item_id, b.score, b.source)::cfdb._ranked FROM cfdb._boosted(v, f, skip + n) b
                      ORDER BY b.score DESC, b.item_id COLLATE "C" LIMIT skip + n);
    END IF;
    RETURN QUERY SELECT entry.item_id, entry.score, entry.source, skip + entry.ordinality::integer
                 FROM unnest(best[skip + 1:]) WITH ORDINALITY entry;
END $$;

-- The best n items for a user, best first, ties by id.
CREATE OR REPLACE FUNCTION cfdb.recommend(
    user_id text, n integer DEFAULT 10, @list_options@
) RETURNS TABLE (item_id text, score float8, source text, rank integer)
LANGUAGE plpgsql STABLE ROWS 10 @definer@ @by_index@ AS $$
DECLARE
    v cfdb._viewpoint;
    items text[];
    scores float8[];
BEGIN
    IF (method, rank_by, include_seen, freshness, diversity) = ('hybrid', 'relevance', false, 0, 0)
       AND k IS NULL AND among IS NULL AND n BETWEEN 1 AND 50 AND "offset" BETWEEN 0 AND 50 THEN
        SELECT array_agg(stored.item_id), array_agg(stored.score) INTO items, scores
        FROM cfdb._stored_top(user_id, "offset" + n, tags, cfdb._items(exclude, 'exclude')) stored;
        IF cardinality(items) = "offset" + n THEN
            FOR place IN "offset" + 1 .. "offset" + n LOOP
                item_id := items[place];
                score := scores[place];
                source := method;
                rank := place;
                RETURN NEXT;
            END LOOP;
            RETURN;
        END IF;
    END IF;
    v := cfdb._user_viewpoint(user_id, method, k);
    RETURN QUERY SELECT * FROM cfdb._page(v, n, rank_by, include_seen, tags, among, exclude, "offset",
                                          freshness, diversity);
END $$;

-- The same for a visitor or a basket. Stores nothing.
CREATE OR REPLACE FUNCTION cfdb.recommend_for(
    item_ids text[], ratings float8[], n integer DEFAULT 10, @list_options@
) RETURNS TABLE (item_id text, score float8, source text, rank integer)
LANGUAGE plpgsql STABLE ROWS 10 @definer@ @by_index@ AS $$
DECLARE
    v cfdb._viewpoint := cfdb._visitor_viewpoint(item_ids, ratings, method, k);
BEGIN
    RETURN QUERY SELECT * FROM cfdb._page(v, n, rank_by, include_seen, tags, among, exclude, "offset",
                                          freshness, diversity);
END $$;

-- The same for many users, or for everyone who has rated.
CREATE OR REPLACE FUNCTION cfdb.recommend_many(
    user_ids text[] DEFAULT NULL, n integer DEFAULT 10, @list_options@
) RETURNS TABLE (user_id text, item_id text, score float8, source text, rank integer)
LANGUAGE sql STABLE @definer@ AS $$
    SELECT cfdb._check_size(cardinality(user_ids), 'user_ids'),
           CASE WHEN user_ids IS NULL THEN cfdb._require_ratings_access('listing every user') END;
    SELECT asker, list.*
    FROM unnest(coalesce(user_ids, ARRAY(SELECT t.user_id FROM cfdb._live_user_totals t ORDER BY 1))) asker,
         cfdb.recommend(asker, n, method, rank_by, k, include_seen, tags, among, exclude, "offset",
                        freshness, diversity) list
$$;

-- What is liked lately; all-time popularity breaks ties and fills up.
CREATE OR REPLACE FUNCTION cfdb.trending(
    n integer DEFAULT 10, tags text[] DEFAULT NULL, among text[] DEFAULT NULL,
    exclude text[] DEFAULT NULL, "offset" integer DEFAULT 0
) RETURNS TABLE (item_id text, score float8, source text, rank integer)
LANGUAGE plpgsql STABLE ROWS 10 @definer@ @by_index@ AS $$
DECLARE
    v cfdb._viewpoint := cfdb._viewpoint_of(NULL, NULL, NULL, 'baseline', NULL);
BEGIN
    v.recent_weight := 100;
    RETURN QUERY SELECT * FROM cfdb._page(v, n, 'relevance', false, tags, among, exclude, "offset", 0, 0);
END $$;
