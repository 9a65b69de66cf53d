-- Moves one @side@'s feedback to another. Of two ratings at the same time, the target's stands.
CREATE OR REPLACE FUNCTION cfdb._move_@side@(source text, target text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    moved record;
BEGIN
    WITH taken AS (DELETE FROM cfdb.ratings WHERE @side@_id = source RETURNING *)
    SELECT array_agg(target) AS @side@s, array_agg(@other@_id) AS @other@s, array_agg(rating) AS ratings,
           array_agg(rated_at) AS times
    INTO moved FROM taken;
    PERFORM cfdb._write_ratings(moved.users, moved.items, moved.ratings, moved.times, feedback = 'implicit', false)
    FROM cfdb.settings;

    -- A table with a column for it keeps a hash of the id that each row was written under.
    @each table in other_feedback_tables@
    WITH taken AS (DELETE FROM cfdb.@table@ was WHERE @side@_id = source RETURNING was)
    INSERT INTO cfdb.@table@ SELECT renamed.* FROM taken, jsonb_populate_record(was, jsonb_build_object(
        '@side@_id', target,
        'first_@side@_hash', coalesce(to_jsonb(was) ->> 'first_@side@_hash', sha256(convert_to(source, 'UTF8'))::text))) renamed
    ON CONFLICT DO NOTHING;
    @end@
    @each table in shown_tables@ UPDATE cfdb.@table@ SET user_id = target WHERE '@side@' = 'user' AND user_id = source; @end@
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
