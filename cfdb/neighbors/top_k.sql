-- Deleted @side@s whom lists may still name. They are served to no one.
CREATE OR REPLACE VIEW cfdb._deleted_@side@s AS
SELECT id FROM (
    SELECT id FROM cfdb._notices WHERE kind = 'deleted' AND side = '@side@'
    UNION ALL
    SELECT id FROM cfdb._queue WHERE task = 'purge' AND side = '@side@'
) tombstones;

-- The k best neighbors of a @side@ or of a bare vector: from the cache where that is current,
-- else computed now if it takes no more than `allowance`, else as last cached. With nothing cached,
-- it may take `first_allowance`.
CREATE OR REPLACE FUNCTION cfdb._current_@side@_neighbors(
    self text, keys text[], ratings float8[], k integer, allowance float8, first_allowance float8 DEFAULT 0,
    OUT neighbors text[], OUT similarities float8[]
) LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    stale boolean;
    joined float8;
BEGIN
    SELECT moved.neighbors[:k], moved.similarities[:k],
           EXISTS (SELECT FROM cfdb._changes WHERE @side@_id = self)
           OR '@side@' = 'user' AND EXISTS (SELECT FROM cfdb._event_log WHERE user_id = self)
           OR EXISTS (SELECT FROM cfdb._queue
                      WHERE task IN ('neighbors', 'refill') AND side = '@side@' AND id = self)
    INTO neighbors, similarities, stale
    FROM (SELECT) always LEFT JOIN cfdb._@side@_lists list ON @side@_id = self,
         cfdb._after_moves('@side@', self, list.neighbors, list.similarities) moved;
    IF stale OR neighbors IS NULL THEN
        IF NOT stale AND NOT cfdb._has_lists('@side@') THEN
            -- The answer is to be that of a stored list, which is of the whole history.
            IF EXISTS (SELECT FROM cfdb._counted_strengths WHERE user_id = self) THEN
                keys := NULL;
                allowance := 'Infinity';
            END IF;
        END IF;
        IF keys IS NULL THEN
            SELECT coalesce(array_agg(@other@_id), '{}'), array_agg(rating) INTO keys, ratings
            FROM cfdb._strengths
            WHERE @side@_id = self
              AND cfdb._counts_for('@side@', user_id IN (SELECT user_id FROM cfdb._set_aside));
        END IF;
        SELECT reach.joined INTO joined FROM cfdb._@side@_reach(keys) reach;
        IF joined <= allowance OR neighbors IS NULL AND joined <= first_allowance THEN
            SELECT live.neighbors, live.similarities INTO neighbors, similarities
            FROM cfdb._nearest_@side@s(self, keys, ratings, joined, k, false) live;
        END IF;
    END IF;
END $$;
