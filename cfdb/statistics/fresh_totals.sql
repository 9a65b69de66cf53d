-- What the @side@ totals should be, aggregated afresh. Grouping by rating first keeps the slow,
-- exact arithmetic off most rows.
CREATE OR REPLACE FUNCTION cfdb._fresh_@side@_totals(liked_from float8)
RETURNS TABLE (@side@_id text, n bigint, total numeric, squares numeric, likes bigint, implied bigint,
               implied_total numeric)
LANGUAGE sql STABLE AS $$
    SELECT @side@_id, sum(n)::bigint, sum(n * exact), sum(n * exact * exact),
           coalesce(sum(n) FILTER (WHERE cfdb._is_like(rating, liking, liked_from)), 0)::bigint,
           coalesce(sum(n) FILTER (WHERE liking IS NOT NULL), 0)::bigint,
           coalesce(sum(n * exact) FILTER (WHERE liking IS NOT NULL), 0)
    FROM (
        SELECT @side@_id, rating, liking, rating::numeric AS exact, sum(sign) AS n
        FROM cfdb._folded_ratings
        WHERE cfdb._counts_for('@side@', user_id IN (SELECT user_id FROM cfdb._set_aside))
        GROUP BY @side@_id, rating, liking
    ) by_rating
    GROUP BY @side@_id HAVING sum(n) > 0
$$;

-- Corrects the @side@ totals and returns each @side@ whose ratings turn out to differ.
CREATE OR REPLACE FUNCTION cfdb._recount_@side@s(liked_from float8, next_version bigint)
RETURNS text[] LANGUAGE plpgsql @by_scan@ AS $$
DECLARE
    changed text[];
BEGIN
    WITH wrong AS MATERIALIZED (
        SELECT @side@_id, fresh.n, fresh.total, fresh.squares, fresh.likes, fresh.implied, fresh.implied_total,
               (fresh.n, fresh.total, fresh.squares)
                   IS DISTINCT FROM (stored.n, stored.total, stored.squares) AS rerated
        FROM cfdb._fresh_@side@_totals(liked_from) fresh
        FULL JOIN cfdb._@side@_totals stored USING (@side@_id)
        WHERE (fresh.n, fresh.total, fresh.squares, fresh.likes, fresh.implied, fresh.implied_total)
              IS DISTINCT FROM (stored.n, stored.total, stored.squares, stored.likes, stored.implied, stored.implied_total)
    ), removed AS (
        DELETE FROM cfdb._@side@_totals
        WHERE @side@_id = ANY (ARRAY(SELECT @side@_id FROM wrong WHERE n IS NULL))
    ), corrected AS (
        INSERT INTO cfdb._@side@_totals AS stored (@side@_id, n, total, squares, likes, implied, implied_total, version, born)
        SELECT @side@_id, n, total, squares, likes, implied, implied_total,
               CASE WHEN rerated THEN next_version ELSE 0 END, next_version
        FROM wrong WHERE n IS NOT NULL
        ON CONFLICT (@side@_id) DO UPDATE
        SET n = excluded.n, total = excluded.total, squares = excluded.squares,
            likes = excluded.likes, implied = excluded.implied, implied_total = excluded.implied_total,
            version = greatest(stored.version, excluded.version)
    )
    SELECT array_agg(@side@_id) INTO changed FROM wrong WHERE rerated;
    RETURN changed;
END $$;
