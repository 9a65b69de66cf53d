-- The rows that add up to an item's score in `recommend` or, by rating, to `predict`. Other users
-- are named only with `neighbors`; otherwise their votes are one row. Boosts depend on the rest
-- of the list, so it takes the list's options.
CREATE OR REPLACE FUNCTION cfdb.explain(
    user_id text, item_id text, method text DEFAULT 'hybrid', neighbors boolean DEFAULT false, @explain_options@
) RETURNS TABLE (kind text, via text, contribution float8)
LANGUAGE plpgsql STABLE @definer@ @by_index@ AS $$
#variable_conflict use_column
DECLARE
    o cfdb._options := @given_explain_options@;
    r cfdb._request;
    p cfdb._predictor;
    blend record;
    target text := cfdb._item(explain.item_id);
BEGIN
    o.method := coalesce(cfdb._check_choice(method, @methods@, 'method'), method);
    r := cfdb._user_request(cfdb._checked_id(user_id, 'user_id'), o);
    o := cfdb._hiding(r, o);
    IF rank_by = 'rating' THEN
        blend := cfdb._blend_rating(r);
        r := blend.r;
        p := blend.p;
    ELSE
        r := cfdb._for_relevance(r);
    END IF;
    RETURN QUERY
    WITH parts AS MATERIALIZED (
        SELECT r.lone_source AS kind, via, value * r.lone_weight AS contribution
        FROM cfdb._votes(r, r.lone_source) WHERE item_id = target
        UNION ALL
        SELECT * FROM cfdb._ranker_parts(r, target) WHERE r.sources IS NOT NULL
        UNION ALL
        SELECT kind, via, contribution FROM cfdb._rating_parts(r, p, ARRAY[target]) WHERE rank_by = 'rating'
    ), closing AS (
        SELECT extra.*
        FROM (SELECT coalesce(sum(contribution), 0) AS total, count(*) AS size FROM parts) summed,
             LATERAL (SELECT 'clip', NULL, cfdb._clipped(total, ARRAY[r.low, r.high]) - total
                      WHERE rank_by = 'rating' AND cfdb._clipped(total, ARRAY[r.low, r.high]) <> total
                      UNION ALL
                      SELECT filler.* FROM cfdb._popularity(r, target),
                             LATERAL (VALUES ('popularity', NULL, share),
                                             ('filler', NULL, nullif(cfdb._filler_setback(r), 0))) filler
                      WHERE rank_by = 'relevance'
                        AND CASE WHEN r.sources IS NULL THEN NOT cfdb._is_personal(r, total) ELSE size = 0 END) extra
        UNION ALL
        SELECT boost.* FROM cfdb._boosted(r, o, 0),
               LATERAL (VALUES ('freshness', NULL, nullif(freshened - plain, 0)),
                               ('diversity', NULL, nullif(score - freshened, 0))) boost
        WHERE o.freshness + o.diversity > 0 AND item_id = target
    ), unruled AS (
        SELECT * FROM parts UNION ALL SELECT * FROM closing
    )
    SELECT kind, CASE WHEN kind <> 'user' OR explain.neighbors THEN via END, sum(contribution)
    FROM (SELECT * FROM unruled
          UNION ALL SELECT * FROM cfdb._rule_parts(r, o, target, (SELECT sum(contribution) FROM unruled))) everything
    WHERE contribution IS NOT NULL
    GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2;
END $$;
