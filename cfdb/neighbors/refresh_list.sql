-- Recomputes one @side@'s list and, with `offering`, its place in all the others. Changes nothing if
-- that takes more than `allowance`. `work` is what it takes; `spent` is what was used finding out.
-- `added` is the item of a user's one new rating, if nothing else has changed since their list was exact.
CREATE OR REPLACE FUNCTION cfdb._refresh_@side@(
    id text, offering boolean, allowance float8, since timestamptz, added text DEFAULT NULL,
    OUT work float8, OUT spent float8
) LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    settings cfdb.settings;
    capacity integer;
    keys text[];
    ratings float8[];
    joined float8;
    nearest record;
    own text[];
    is_complete boolean := false;
    losers text[] := '{}';
BEGIN
    IF NOT cfdb._has_lists('@side@') THEN
        SELECT 0, 0 INTO work, spent;
        RETURN;
    END IF;
    SELECT * INTO settings FROM cfdb.settings;
    capacity := cfdb._capacity(settings.k);
    SELECT coalesce(array_agg(@other@_id), '{}'), coalesce(array_agg(rating), '{}') INTO keys, ratings
    FROM cfdb._counted_strengths WHERE @side@_id = id;
    SELECT reach.joined, cfdb._search_work(cardinality(keys), reach.joined, totals.@side@s)
    INTO joined, work FROM cfdb._@side@_reach(keys) reach, cfdb._global_totals totals WHERE singleton;
    IF settings.similarity = 'adjusted_cosine' AND allowance < 'Infinity' THEN
        -- A queued candidate has no stored norm, so all its ratings are read.
        SELECT work + (100 + 30 * (n + implied) / greatest(@side@s, 1)) * (
            SELECT count(*) FROM (SELECT FROM cfdb._queue WHERE task = 'neighbors' AND side = '@side@'
                                  LIMIT joined) queued)
        INTO work FROM cfdb._global_totals WHERE singleton;
    END IF;
    spent := cfdb._search_work(cardinality(keys), 0, 0);
    IF work > allowance THEN
        RETURN;
    END IF;

    IF added IS NOT NULL THEN
        nearest := cfdb._nearest_after_rating(id, keys, ratings, added, joined, settings);
        own := nearest.neighbors;
    END IF;
    IF own IS NULL THEN
        -- One more than fits tells whether the list is complete.
        nearest := cfdb._nearest_@side@s(id, keys, ratings, joined, capacity + 1, offering);
        own := nearest.neighbors[:capacity];
        is_complete := cardinality(nearest.neighbors) <= capacity;
    END IF;
    spent := work;
    IF offering THEN
        losers := ARRAY(SELECT unnest(holders) FROM cfdb._@side@_holders WHERE @side@_id = id
                        UNION ALL SELECT unnest(holders) FROM cfdb._user_moves WHERE '@side@' = 'user' AND user_id = id
                        EXCEPT SELECT unnest(nearest.takers) COLLATE "C");
        work := work + cfdb._splice_work(cardinality(nearest.takers) + cardinality(losers), settings.k);
        IF work > allowance THEN
            RETURN;
        END IF;
        spent := work;
        PERFORM cfdb._offer_@side@(id, nearest.takers, nearest.offers, losers, settings.k, since);
    END IF;

    IF keys = '{}' THEN
        DELETE FROM cfdb._@side@_lists WHERE @side@_id = id;
        UPDATE cfdb._@side@_totals SET floor = NULL WHERE @side@_id = id;
        RETURN;
    END IF;
    INSERT INTO cfdb._@side@_holders
    SELECT gained, ARRAY[id] FROM (
        SELECT unnest(own) COLLATE "C"
        EXCEPT SELECT unnest(neighbors) FROM cfdb._@side@_lists WHERE @side@_id = id) new (gained);
    WITH list AS (
        INSERT INTO cfdb._@side@_lists
        VALUES (id, is_complete, nearest.similarities[:capacity], own)
        ON CONFLICT (@side@_id) DO UPDATE
        SET complete = excluded.complete, similarities = excluded.similarities,
            neighbors = excluded.neighbors
        RETURNING similarities, complete
    )
    UPDATE cfdb._@side@_totals
    SET floor = (SELECT cfdb._floor(similarities, complete) FROM list),
        last_move = (SELECT number FROM cfdb._last_move('@side@')),
        adjusted_norm = CASE settings.similarity
            WHEN 'adjusted_cosine' THEN cfdb._adjusted_@side@_norm(id) END
    WHERE @side@_id = id;
END $$;
