-- Each vote's part in the logits of the `targets`.
CREATE OR REPLACE FUNCTION cfdb._vote_terms(r cfdb._request, targets text[])
RETURNS TABLE (item_id text, kind text, via text, term float8) LANGUAGE plpgsql STABLE @by_index@ SET enable_hashjoin = on AS $$
#variable_conflict use_column
DECLARE
    w float8[] := r.weights;
    owned text[] := ARRAY(SELECT item_id FROM cfdb._repeats_votes(r) WHERE 'repeats' = ANY (r.sources));
BEGIN
    @each source in voters@
    IF @source.is_on@ THEN
        RETURN QUERY
        WITH part AS MATERIALIZED (
            SELECT * FROM cfdb._@source.name@_votes(r) vote (item_id, via, @source.vote_names@)
            WHERE (item_id IN (SELECT unnest(targets))) IS TRUE)
        SELECT item_id, '@source.kind@', via, @source.vote_share@
        FROM (SELECT item_id AS id, item_id = ANY (owned) AS is_own, @source.vote_sums@ FROM part GROUP BY item_id) v
        JOIN part ON item_id = id;
    END IF;
    @end@
END $$;

-- The ranker's rows. A score is exp(sum of terms) / total, so `prior` is that of
-- an item of which nothing is known, and the terms share the rest in proportion. No rows for filler.
CREATE OR REPLACE FUNCTION cfdb._ranker_parts(r cfdb._request, target text)
RETURNS TABLE (kind text, via text, contribution float8) LANGUAGE plpgsql STABLE @by_index@ AS $$
#variable_conflict use_column
DECLARE
    w float8[] := r.weights;
    short record := cfdb._shortlist(r);
    o cfdb._options := cfdb._checked_options(exclude => '{}');
    is_own boolean := 'repeats' = ANY (r.sources) AND target IN (SELECT item_id FROM cfdb._repeats_votes(r));
    score float8;
BEGIN
    o.among := ARRAY[target];
    o.unfiltered := true;
    score := CASE WHEN target = ANY (short.items) THEN cfdb._share(short.logits[array_position(short.items, target)], short.log_total)
                  ELSE (cfdb._rank_the_rest(r, o, 1, short.logits[cardinality(short.logits)], short.log_total))[1].score END;
    RETURN QUERY
    WITH terms AS MATERIALIZED (
        SELECT kind, via, term FROM cfdb._vote_terms(r, o.among) WHERE score IS NOT NULL
        @each source in lookups@
        UNION ALL
        SELECT '@source.kind@', part.via COLLATE "C", @source.lookup_share@
        FROM (SELECT @source.lookup_sums@, is_own FROM cfdb._@source.name@_values(r, target) part (via, @source.lookup_names@)) v,
             cfdb._@source.name@_values(r, target) part (via, @source.lookup_names@)
        WHERE @source.is_on@ AND score IS NOT NULL @end@
    ), shares AS (
        SELECT logit, cfdb._share(0, short.log_total) AS prior, cfdb._share(logit, short.log_total) AS unmoved
        FROM (SELECT coalesce(sum(term), 0) AS logit FROM terms) total WHERE score IS NOT NULL
    )
    SELECT CASE WHEN is_tag THEN 'tag' ELSE kind END, CASE WHEN is_tag THEN substr(via, 2) ELSE via END,
           term * CASE WHEN abs(logit) < 1e-6 THEN prior ELSE (unmoved - prior) / logit END
    FROM terms, shares, coalesce(kind = 'text' AND via LIKE '#%', false) is_tag WHERE term <> 0
    UNION ALL SELECT 'prior', NULL, prior FROM shares
    UNION ALL SELECT CASE WHEN score > unmoved THEN 'new' ELSE 'clip' END, NULL, score - unmoved
    FROM shares WHERE abs(score - unmoved) > 1e-8 * score;
END $$;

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
        SELECT kind, via, contribution FROM cfdb._rating_parts(r, p, target) WHERE rank_by = 'rating'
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
