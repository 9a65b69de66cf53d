-- Sums come out a few bits apart in different orders. Rounding makes equal scores tie.
CREATE OR REPLACE FUNCTION cfdb._rounded(score float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT round(score * 1e10::float8) / 1e10::float8 $$;

-- An item with no positive vote is filler, scored by popularity. Where there can be other
-- rows, filler is set back by 1, below them all.
CREATE OR REPLACE FUNCTION cfdb._is_personal(r cfdb._request, votes float8) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT r.warm AND cfdb._rounded(votes) > 0 $$;

CREATE OR REPLACE FUNCTION cfdb._filler_setback(r cfdb._request) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN r.warm AND r.method <> 'baseline' OR r.method = 'hybrid' THEN -1::float8 ELSE 0 END
$$;

-- A popular item is no item to buy again, and like no other.
CREATE OR REPLACE FUNCTION cfdb._has_filler(r cfdb._request) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT r.list NOT IN ('again', 'similar') $$;

-- The first `size` of these entries that pass the filters.
CREATE OR REPLACE FUNCTION cfdb._first_offered(entries cfdb._ranked[], o cfdb._options, size integer)
RETURNS cfdb._ranked[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT entry FROM unnest(entries) entry
        WHERE CASE WHEN item_id <> ALL (o.exclude) AND (item_id = ANY (o.among)) IS NOT FALSE
                   THEN EXISTS (SELECT FROM cfdb._is_offered(item_id, o) OFFSET 0) END
        LIMIT size);
END $$;

-- The best `size` items in any order that a list can have, before boost, pin and max_per.
CREATE OR REPLACE FUNCTION cfdb._ranking(r cfdb._request, o cfdb._options, size integer)
RETURNS cfdb._ranked[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF o.rank_by = 'rating' THEN
        RETURN cfdb._rank_by_rating(r, o, size);
    ELSIF r.listed IS NOT NULL AND r.log_total IS NULL THEN
        RETURN cfdb._first_offered(r.listed, o, size);
    ELSIF o.freshness + o.diversity = 0 THEN
        RETURN cfdb._rank_by_relevance(r, o, size);
    END IF;
    RETURN ARRAY(SELECT (item_id, score, source)::cfdb._ranked FROM cfdb._boosted(cfdb._with_shortlist(r), o, size)
                 ORDER BY score DESC, item_id COLLATE "C" LIMIT size);
END $$;

-- The best `size` items by relevance, best first, ties by id.
CREATE OR REPLACE FUNCTION cfdb._rank_by_relevance(r cfdb._request, o cfdb._options, size integer)
RETURNS cfdb._ranked[] LANGUAGE sql STABLE AS $$
    SELECT CASE r.method WHEN 'hybrid' THEN cfdb._rank_by_ranker(r, o, size) ELSE cfdb._rank_by_votes(r, o, size) END
$$;

-- The same by the votes of one source, if any, and then filler.
CREATE OR REPLACE FUNCTION cfdb._rank_by_votes(r cfdb._request, o cfdb._options, size integer)
RETURNS cfdb._ranked[] LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    best cfdb._ranked[];
BEGIN
    -- Usually the first few personal rows pass the filters, and nothing else need be looked up. Each method
    -- has a statement of its own, which sums its votes with no step in between.
    CASE (CASE WHEN r.warm AND o.among IS NULL AND cfdb._has_filler(r) THEN r.method END)
    @each source in method_sources@
    WHEN '@source.name@' THEN
        best := ARRAY(
            SELECT (item_id, score, r.method)::cfdb._ranked
            FROM (SELECT item_id COLLATE "C", cfdb._rounded(sum(value)) AS score FROM cfdb._@source.name@_votes(r) vote (item_id, via, value)
                  GROUP BY 1 HAVING CASE WHEN sum(value) > 0 THEN item_id COLLATE "C" NOT IN (SELECT unnest(o.exclude)) END
                  ORDER BY score DESC, 1 LIMIT CASE WHEN NOT cfdb._has_filters(o) THEN size + 20 END) top
            WHERE score > 0 AND EXISTS (SELECT FROM cfdb._is_offered(top.item_id, o) OFFSET 0)
            ORDER BY score DESC, item_id LIMIT size);
    @end@
    ELSE
    END CASE;
    IF cardinality(best) = size THEN
        RETURN best;
    END IF;

    o := cfdb._with_passing(o);
    RETURN ARRAY(
        WITH voted AS MATERIALIZED (
            SELECT item_id, sum(value) * r.lone_weight AS votes FROM cfdb._votes(r, r.lone_source) GROUP BY item_id
        ), candidates AS (
            SELECT item_id, sum(votes) AS votes
            FROM (SELECT item_id, votes FROM voted
                  WHERE o.among IS NULL OR item_id IN (SELECT unnest(o.among))
                  UNION ALL
                  SELECT unnest(o.among), 0
                  UNION ALL
                  SELECT item_id, 0 FROM cfdb._filler_candidates(
                      r, size, o.exclude || ARRAY(SELECT item_id FROM voted), o)
                  WHERE o.among IS NULL AND cfdb._has_filler(r)) everyone
            WHERE item_id NOT IN (SELECT unnest(o.exclude))
            GROUP BY item_id HAVING sum(votes) > 0 OR cfdb._has_filler(r)
        )
        SELECT (item_id, score, source)::cfdb._ranked
        FROM (SELECT item_id,
                     cfdb._rounded(CASE WHEN cfdb._is_personal(r, votes) THEN votes
                                        ELSE votes + cfdb._filler_setback(r)
                                             + (SELECT share FROM cfdb._popularity(r, item_id)) END) AS score,
                     CASE WHEN cfdb._is_personal(r, votes) THEN r.method ELSE 'baseline' END AS source
              FROM candidates ORDER BY score DESC, item_id OFFSET 0) scored
        WHERE EXISTS (SELECT FROM cfdb._is_offered(scored.item_id, o) OFFSET 0)
        ORDER BY score DESC, item_id LIMIT size);
END $$;
