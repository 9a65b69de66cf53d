-- The @other@s of these @side@s have new vectors too, through a mean or a weight.
CREATE OR REPLACE FUNCTION cfdb._queue_@side@_fanout(ids text[], since timestamptz) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    INSERT INTO cfdb._queue
    SELECT 'fanout', '@side@', @side@_id, since, cfdb._task_overhead() + 100 * n
    FROM cfdb._@side@_totals WHERE @side@_id = ANY (ids) AND (SELECT cfdb._has_lists('@other@'))
    ON CONFLICT DO NOTHING;
END $$;

-- The work stored here is a guess from the size of the vector. Trying the task corrects it.
CREATE OR REPLACE FUNCTION cfdb._queue_@side@s(ids text[], since timestamptz) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    INSERT INTO cfdb._queue
    SELECT 'neighbors', '@side@', id, since,
           cfdb._search_work(size.n, size.n::float8 * (totals.n + totals.implied) / greatest(totals.@other@s, 1),
                             totals.@side@s)
    FROM cfdb._global_totals totals, unnest(ids) id,
         LATERAL (SELECT coalesce((SELECT n FROM cfdb._@side@_totals WHERE @side@_id = id), 0) AS n
                  OFFSET 0) size
    WHERE totals.singleton AND ('@side@' = 'item' OR totals.has_user_lists)
    ON CONFLICT DO NOTHING;
END $$;

CREATE OR REPLACE FUNCTION cfdb._queue_changed_@side@s(ids text[], since timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cfdb._queue_@side@s(ids, since);
    IF (SELECT similarity FROM cfdb.settings) = 'adjusted_cosine' THEN
        PERFORM cfdb._queue_@side@_fanout(ids, since);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cfdb._fan_out_@side@(id text, since timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cfdb._queue_@other@s(
        ARRAY(SELECT @other@_id FROM cfdb._counted_strengths WHERE @side@_id = id), since);
END $$;

-- Creates the missing rows of rated @side@s, as old as their first rating. It never waits: an id that
-- another open transaction is writing becomes a notice and is tried again. So does one whose ratings
-- are gone since the fold, as they may be back before the next. A retry fails as a whole, so that
-- many held ids do not each cost every commit a lock timeout.
CREATE OR REPLACE FUNCTION cfdb._register_@side@s(ids text[], retry boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql @by_index@ SET lock_timeout = 0 AS $$
BEGIN
    PERFORM cfdb._stop_waiting();
    WITH missing AS MATERIALIZED (
        SELECT id, (SELECT first_rated FROM cfdb._first_rating_of_@side@(id))
        FROM unnest(ids) id
        WHERE NOT EXISTS (SELECT FROM cfdb.@side@s WHERE @side@_id = id OFFSET 0)
          AND ('@side@' = 'user' OR NOT EXISTS (SELECT FROM cfdb.item_aliases WHERE alias = id OFFSET 0))
    ), postponed AS (
        INSERT INTO cfdb._notices (kind, side, id)
        SELECT 'unregistered', '@side@', id FROM missing
        WHERE first_rated IS NULL AND EXISTS (SELECT FROM cfdb._@side@_totals WHERE @side@_id = id OFFSET 0)
    )
    INSERT INTO cfdb.@side@s (@side@_id, created_at)
    SELECT id, first_rated FROM missing WHERE first_rated IS NOT NULL
    ON CONFLICT DO NOTHING;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    IF retry OR cardinality(ids) = 1 THEN
        INSERT INTO cfdb._notices (kind, side, id) SELECT 'unregistered', '@side@', unnest(ids);
    ELSE
        PERFORM cfdb._register_@side@s(ids[:cardinality(ids) / 2]),
                cfdb._register_@side@s(ids[cardinality(ids) / 2 + 1:]);
    END IF;
END $$;
