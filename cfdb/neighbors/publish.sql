-- Drops the tasks that a rebuild of every list does, and the moves that it takes in. It records
-- the holders of those users anew.
CREATE OR REPLACE FUNCTION cfdb._dequeue_@side@_lists() RETURNS void
LANGUAGE sql @by_scan@ AS $$
    DELETE FROM cfdb._queue
    WHERE task IN ('neighbors', 'refill') AND side = '@side@' OR task = 'fanout' AND side = '@other@';
    WITH moved AS (DELETE FROM cfdb._user_moves WHERE '@side@' = 'user' RETURNING user_id)
    DELETE FROM cfdb._user_holders WHERE user_id = ANY (ARRAY(TABLE moved));
$$;

CREATE OR REPLACE FUNCTION cfdb._clear_@side@_lists() RETURNS void
LANGUAGE sql @by_scan@ AS $$
    DELETE FROM cfdb._@side@_lists WHERE true;
    DELETE FROM cfdb._@side@_holders WHERE true;
    SELECT cfdb._dequeue_@side@_lists();
$$;

CREATE OR REPLACE FUNCTION cfdb._store_adjusted_@side@_norms() RETURNS void
LANGUAGE sql @by_scan@ AS $$
    UPDATE cfdb._@side@_totals totals SET adjusted_norm = fresh.norm
    FROM (SELECT r.@side@_id, sqrt(sum(cfdb._centered(r.rating, other.mean) ^ 2)) AS norm
          FROM cfdb._counted_strengths r JOIN cfdb._@other@_totals other USING (@other@_id)
          WHERE (SELECT similarity FROM cfdb.settings) = 'adjusted_cosine' AND (SELECT cfdb._has_lists('@side@'))
          GROUP BY r.@side@_id) fresh
    WHERE totals.@side@_id = fresh.@side@_id
$$;

-- Finishes lists computed from ratings read at `since`, when the totals were at `read_version`:
-- whatever has changed in the meantime is queued again.
CREATE OR REPLACE FUNCTION cfdb._publish_@side@_lists(read_version bigint, since timestamptz)
RETURNS void LANGUAGE plpgsql @by_scan@ AS $$
DECLARE
    vanished text[] := ARRAY(SELECT @side@_id FROM cfdb._@side@_lists
                             EXCEPT SELECT @side@_id FROM cfdb._@side@_totals);
BEGIN
    UPDATE cfdb._@side@_totals totals SET floor = fresh.floor, last_move = NULL
    FROM (SELECT @side@_id, stored.floor AS old, cfdb._floor(similarities, complete) AS floor
          FROM cfdb._@side@_lists FULL JOIN cfdb._@side@_totals stored USING (@side@_id)) fresh
    WHERE totals.@side@_id = fresh.@side@_id AND (fresh.floor IS DISTINCT FROM fresh.old OR last_move IS NOT NULL);
    PERFORM cfdb._store_adjusted_@side@_norms();

    PERFORM cfdb._queue_changed_@side@s(
        ARRAY(SELECT @side@_id FROM cfdb._@side@_totals WHERE version > read_version) || vanished, since);
    IF (SELECT similarity = 'adjusted_cosine' OR similarity = 'agreement' AND '@side@' = 'user'
        FROM cfdb.settings) THEN
        PERFORM cfdb._queue_@other@_fanout(
            ARRAY(SELECT @other@_id FROM cfdb._@other@_totals WHERE version > read_version), since);
    END IF;
    -- A user forgotten during the build must not come back with it, even for a moment.
    IF '@side@' = 'user' THEN
        PERFORM cfdb._purge_users(vanished, since);
    END IF;
END $$;

-- Every list by SQL alone: for a user's own agreement function, and for clients with no Python.
CREATE OR REPLACE FUNCTION cfdb._rebuild_@side@_lists() RETURNS void
LANGUAGE plpgsql @by_scan@ AS $$
BEGIN
    PERFORM cfdb._keep_user_lists(cfdb._wants_user_lists()) WHERE '@side@' = 'user';
    IF NOT cfdb._has_lists('@side@') THEN
        RETURN;
    END IF;
    PERFORM cfdb._clear_@side@_lists(), cfdb._store_adjusted_@side@_norms();
    PERFORM cfdb._refresh_@side@(id, false, 'Infinity', now())
    FROM unnest(ARRAY(SELECT @side@_id FROM cfdb._@side@_totals)) id;
    -- Each list has announced its neighbors in rows of their own; gather those.
    WITH scattered AS (DELETE FROM cfdb._@side@_holders WHERE true RETURNING *)
    INSERT INTO cfdb._@side@_holders
    SELECT @side@_id, array_agg(holders[1]) FROM scattered GROUP BY @side@_id;
END $$;
