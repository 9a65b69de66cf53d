-- The rows that add up to an item's score in `recommend` or, by rating, to `predict`. Other users
-- are named only with `neighbors`; otherwise their votes are one row. Boosts depend on the rest
-- of the list, so it takes the list's options.
CREATE OR REPLACE FUNCTION cfdb.explain(
    user_id text, item_id text, method text DEFAULT 'hybrid', neighbors boolean DEFAULT false,
    rank_by text DEFAULT 'relevance', k integer DEFAULT NULL, include_seen boolean DEFAULT false,
    tags text[] DEFAULT NULL, among text[] DEFAULT NULL, exclude text[] DEFAULT NULL,
    freshness float8 DEFAULT 0, diversity float8 DEFAULT 0
) RETURNS TABLE (kind text, via text, contribution float8)
LANGUAGE plpgsql STABLE @definer@ @by_index@ AS $$
#variable_conflict use_column
DECLARE
    v cfdb._viewpoint := cfdb._user_viewpoint(user_id, method, k);
    target text := cfdb._item(explain.item_id);
    f cfdb._filter := cfdb._filter_of(v, rank_by, include_seen, tags, among, exclude, freshness, diversity);
BEGIN
    v := CASE rank_by WHEN 'rating' THEN cfdb._blend_rating(v) ELSE cfdb._blend_relevance(v, f.among) END;
    RETURN QUERY
    WITH parts AS MATERIALIZED (
        SELECT kind, via, contribution FROM cfdb._votes(v) WHERE rank_by = 'relevance' AND item_id = target
        UNION ALL
        SELECT kind, via, contribution FROM cfdb._rating_parts(v, ARRAY[target]) WHERE rank_by = 'rating'
    ), closing AS (
        SELECT extra.*
        FROM (SELECT coalesce(sum(contribution), 0) AS total FROM parts) summed,
             LATERAL (SELECT 'clip', NULL, cfdb._clipped(v, total) - total
                      WHERE rank_by = 'rating' AND cfdb._clipped(v, total) <> total
                      UNION ALL
                      SELECT filler.* FROM cfdb._popularity(v, target),
                             LATERAL (VALUES ('popularity', NULL, share),
                                             ('filler', NULL, nullif(cfdb._filler_setback(v), 0))) filler
                      WHERE rank_by = 'relevance' AND NOT cfdb._is_personal(v, total)) extra
        UNION ALL
        SELECT boost.* FROM cfdb._boosted(v, f, 0),
               LATERAL (VALUES ('freshness', NULL, nullif(freshened - plain, 0)),
                               ('diversity', NULL, nullif(score - freshened, 0))) boost
        WHERE f.freshness + f.diversity > 0 AND item_id = target
    )
    SELECT kind, CASE WHEN kind <> 'user' OR explain.neighbors THEN via END, sum(contribution)
    FROM (SELECT * FROM parts UNION ALL SELECT * FROM closing) everything
    WHERE contribution IS NOT NULL
    GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2;
END $$;
