-- Moves one @side@'s ratings and dismissals to another. Where both have one for the same @other@,
-- counts add up, and of two ratings the later stands (at the same time, the target's).
CREATE OR REPLACE FUNCTION cfdb._move_@side@(source text, target text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    implicit boolean := (SELECT feedback = 'implicit' FROM cfdb.settings);
BEGIN
    WITH moved AS (DELETE FROM cfdb.ratings WHERE @side@_id = source RETURNING *)
    INSERT INTO cfdb.ratings AS stored (@side@_id, @other@_id, rating, rated_at)
    SELECT target, @other@_id, rating, rated_at FROM moved ORDER BY @other@_id
    ON CONFLICT (user_id, item_id) DO UPDATE
    SET rating = excluded.rating + CASE WHEN implicit THEN stored.rating ELSE 0 END,
        rated_at = greatest(stored.rated_at, excluded.rated_at)
    WHERE implicit OR excluded.rated_at > stored.rated_at;

    WITH moved AS (DELETE FROM cfdb.dismissals WHERE @side@_id = source RETURNING *)
    INSERT INTO cfdb.dismissals (@side@_id, @other@_id) SELECT target, @other@_id FROM moved
    ON CONFLICT DO NOTHING;
END $$;

-- Deletes the row of a merged @side@ without its cascade, which would also take a rating that
-- someone has committed under the old id since the move. Returns whether there was a row.
CREATE OR REPLACE FUNCTION cfdb._retire_@side@(id text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    existed boolean;
BEGIN
    PERFORM set_config('cfdb_@schema_key@.retiring', 'on', true);
    DELETE FROM cfdb.@side@s WHERE @side@_id = id;
    existed := FOUND;
    PERFORM set_config('cfdb_@schema_key@.retiring', 'off', true);
    RETURN existed;
END $$;
