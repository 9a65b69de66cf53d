-- Puts a changed @side@ at its new place in the lists of `takers`, and takes it out of those of
-- `losers`. A list holds every pair that ranks at or above its last entry (every positive pair if it
-- is `complete`), so it stays exact. One that falls below k is queued to be refilled. Most user
-- lists are left as they are; see moves.sql.
CREATE OR REPLACE FUNCTION cfdb._offer_@side@(
    self text, takers text[], offers float8[], losers text[], k integer, since timestamptz
) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    capacity integer := cfdb._capacity(k);
    spared text[] := '{}';
BEGIN
    -- With no takers the user may be forgotten, and must leave no trace.
    IF '@side@' = 'user' AND takers <> '{}' AND losers <> '{}' THEN
        spared := ARRAY(
            SELECT user_id FROM cfdb._user_lists list
            WHERE user_id = ANY (losers) AND CASE WHEN self = ANY (neighbors) THEN k <= cardinality(
                array_remove((cfdb._after_moves('user', user_id, neighbors, similarities)).neighbors, self)) END);
    END IF;
    WITH spliced AS (
        UPDATE cfdb._@side@_lists list
        SET (neighbors, similarities, complete) = (
            SELECT CASE WHEN offer IS NULL THEN ids
                        ELSE (ids[:above] || self || ids[above + 1:])[:capacity] END,
                   CASE WHEN offer IS NULL THEN scores
                        ELSE (scores[:above] || offer || scores[above + 1:])[:capacity] END,
                   list.complete AND (offer IS NULL OR cardinality(ids) < capacity)
            FROM cfdb._after_moves('@side@', target.id, list.neighbors, list.similarities) moved,
                 LATERAL (SELECT coalesce(array_position(moved.neighbors, self), capacity + 1) AS place
                          OFFSET 0) old,
                 LATERAL (SELECT moved.neighbors[:place - 1] || moved.neighbors[place + 1:] AS ids,
                                 moved.similarities[:place - 1] || moved.similarities[place + 1:] AS scores
                          OFFSET 0) rest,
                 LATERAL (SELECT coalesce((
                              SELECT min(i) - 1 FROM (
                                  SELECT i FROM (SELECT generate_subscripts(scores, 1) AS i) places
                                  WHERE scores[i] < offer OR scores[i] = offer AND ids[i] > self
                                  LIMIT 1) first_below), cardinality(ids)) AS above
                          OFFSET 0) new)
        FROM unnest(takers || losers, offers) target (id, offer)
        WHERE list.@side@_id = target.id
          AND CASE WHEN offer IS NULL THEN self = ANY (list.neighbors) AND target.id <> ALL (spared)
                   ELSE '@side@' = 'item' OR self <> ALL (list.neighbors) END
        RETURNING list.@side@_id AS id, cfdb._floor(list.similarities, list.complete) AS floor,
                  cardinality(list.neighbors) < k AND NOT list.complete AS short
    ), floors AS (
        UPDATE cfdb._@side@_totals totals SET floor = spliced.floor, last_move = latest.number
        FROM spliced, cfdb._last_move('@side@') latest
        WHERE totals.@side@_id = spliced.id AND (totals.floor, last_move) IS DISTINCT FROM (spliced.floor, latest.number)
    )
    INSERT INTO cfdb._queue SELECT 'refill', '@side@', id, since, cfdb._task_overhead()
    FROM spliced WHERE short ON CONFLICT DO NOTHING;

    DELETE FROM cfdb._@side@_holders WHERE @side@_id = self;
    IF '@side@' = 'item' THEN
        INSERT INTO cfdb._item_holders SELECT self, takers WHERE takers <> '{}';
    ELSE
        DELETE FROM cfdb._user_moves WHERE user_id = self;
        INSERT INTO cfdb._user_moves (user_id, similarities, holders)
        SELECT self, offers || array_fill(0::float8, ARRAY[cardinality(spared)]), takers || spared WHERE takers <> '{}';
    END IF;
END $$;
