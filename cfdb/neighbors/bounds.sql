-- Under cosine and jaccard, a new rating lowers its user's similarity to all but the item's other raters.
-- A pair that was in neither user's list was below both floors, which bounds how high it can be now.
-- So only these need be scored: the pairs that were in a list, the raters who may now reach their own
-- floor or `bar`, and users whose lists are stale. `joined` is the number of their ratings.
CREATE OR REPLACE FUNCTION cfdb._candidates_after_rating(
    self text, keys text[], ratings float8[], added text, bar float8, settings cfdb.settings,
    OUT among text[], OUT joined float8
) LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    rounding CONSTANT float8 := 1e-6;
    own record;
BEGIN
    SELECT (SELECT floor FROM cfdb._user_totals WHERE user_id = self) AS floor, count(*) AS n,
           max(rating) FILTER (WHERE key = added) AS rating, sqrt(sum(rating * rating)) AS norm,
           coalesce(sqrt(sum(rating * rating) FILTER (WHERE key <> added)), 0) AS old_norm
    INTO own FROM unnest(keys, ratings) entry (key, rating);

    SELECT array_agg(id ORDER BY id), sum((SELECT n FROM cfdb._user_totals WHERE user_id = id)) INTO among, joined
    FROM (
        SELECT user_id FROM cfdb._strengths rater, LATERAL (
            SELECT n, norm, floor, greatest(least(floor, own.floor), settings.min_similarity) + 2 * rounding AS old
            FROM cfdb._user_totals WHERE user_id = rater.user_id OFFSET 0) theirs
        WHERE item_id = added AND least(floor, bar) <= rounding + CASE settings.similarity
            WHEN 'cosine' THEN (old * (own.old_norm * norm + settings.shrinkage) + own.rating * rating)
                               / nullif(own.norm * norm + settings.shrinkage, 0)
            -- The union is as large as it was, and the overlap one larger.
            ELSE old + (1 + old) / (own.n - 1 + n + settings.shrinkage) END
        UNION SELECT unnest(neighbors) FROM cfdb._user_lists WHERE user_id = self
        UNION SELECT unnest(holders) FROM cfdb._user_holders WHERE user_id = self
        UNION SELECT unnest(holders) FROM cfdb._user_moves WHERE user_id = self
        UNION SELECT id FROM cfdb._queue WHERE task = 'neighbors' AND side = 'user'
    ) candidates (id);
END $$;

-- As `_nearest_users`, for a user whose lists were exact until they first rated `added`. Their own list
-- gives up half its slack, so that few raters can enter it. Gives nulls where that leaves under k
-- neighbors, or where the full search, which joins `joined` ratings, is as quick.
CREATE OR REPLACE FUNCTION cfdb._nearest_after_rating(
    self text, keys text[], ratings float8[], added text, joined float8, settings cfdb.settings,
    OUT neighbors text[], OUT similarities float8[], OUT takers text[], OUT offers float8[]
) LANGUAGE plpgsql STABLE @by_hash@ AS $$
DECLARE
    lowest float8 := greatest(settings.min_similarity, 1e-6);
    size integer := cfdb._capacity(settings.k);
    bar float8;
    candidates record;
BEGIN
    SELECT moved.similarities[place] INTO bar
    FROM cfdb._user_lists list, cfdb._after_moves('user', self, list.neighbors, list.similarities) moved,
         LATERAL (SELECT (settings.k + cardinality(moved.neighbors)) / 2 AS place) middle
    WHERE user_id = self AND NOT complete AND place > 1.1 * settings.k
      AND moved.similarities[place] > cfdb._floor(list.similarities, false)
      AND settings.similarity IN ('cosine', 'jaccard') AND added = ANY (keys)
      AND (SELECT cfdb._lookup_work(n) FROM cfdb._item_totals WHERE item_id = added) < joined
      AND NOT EXISTS (SELECT FROM cfdb._changes WHERE user_id > '')
      AND NOT EXISTS (SELECT FROM cfdb._queue WHERE task = 'neighbors' AND side = 'user' OFFSET 100);
    IF NOT FOUND THEN
        RETURN;
    END IF;
    candidates := cfdb._candidates_after_rating(self, keys, ratings, added, bar, settings);
    IF candidates.joined >= joined THEN
        RETURN;
    END IF;
    CASE settings.similarity
    @each measure in bounded_measures@
    WHEN '@measure@' THEN
        SELECT * INTO neighbors, similarities, takers, offers FROM cfdb._user_matches(
            self, keys, ratings, '@measure@', settings.shrinkage, false, lowest, bar, size, true, true, candidates.among);
    @end@
    END CASE;
    IF cardinality(neighbors) < settings.k THEN
        neighbors := NULL;
    END IF;
END $$;
