CREATE TYPE cfdb._ranked AS (item_id text, score float8, source text);

-- An item with no positive vote is filler, scored by popularity. For an asker with likes, filler
-- is set back by 1, below every personal row.
CREATE OR REPLACE FUNCTION cfdb._is_personal(v cfdb._viewpoint, votes float8) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT v.warm AND cfdb._rounded(votes) > 0 $$;

CREATE OR REPLACE FUNCTION cfdb._filler_setback(v cfdb._viewpoint) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN v.warm AND v.method <> 'baseline' THEN -1::float8 ELSE 0 END
$$;

-- Usually the first few personal rows pass the filters, and nothing else need be looked up.
CREATE OR REPLACE FUNCTION cfdb._first_personal(
    v cfdb._viewpoint, f cfdb._filter, size integer, only_users boolean
) RETURNS TABLE (item_id text, score float8, source text) LANGUAGE sql STABLE AS $$
    SELECT item_id, score, v.method
    FROM (SELECT item_id, cfdb._rounded(votes) AS score FROM cfdb._vote_totals(v, only_users)
          WHERE CASE WHEN votes > 0 THEN item_id NOT IN (SELECT unnest(f.hidden)) END
          ORDER BY score DESC, item_id LIMIT CASE WHEN f.tags IS NULL THEN size + 20 END) top
    WHERE score > 0 AND EXISTS (SELECT FROM cfdb._is_offered(top.item_id, f.tags) OFFSET 0)
    ORDER BY score DESC, item_id LIMIT size
$$;

-- The best `size` items by relevance, best first, ties by id.
CREATE OR REPLACE FUNCTION cfdb._rank_by_relevance(v cfdb._viewpoint, f cfdb._filter, size integer)
RETURNS cfdb._ranked[] LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    best cfdb._ranked[];
BEGIN
    IF v.warm AND v.method = 'user' AND f.among IS NULL THEN
        best := ARRAY(SELECT (item_id, score, source)::cfdb._ranked FROM cfdb._first_personal(v, f, size, true));
    ELSIF v.warm AND v.method <> 'baseline' AND f.among IS NULL THEN
        best := ARRAY(SELECT (item_id, score, source)::cfdb._ranked FROM cfdb._first_personal(v, f, size, false));
    END IF;
    IF cardinality(best) = size THEN
        RETURN best;
    END IF;

    RETURN ARRAY(
        WITH voted AS MATERIALIZED (
            SELECT * FROM cfdb._vote_totals(v, false)
        ), candidates AS (
            SELECT item_id, sum(votes) AS votes
            FROM (SELECT item_id, votes FROM voted
                  WHERE f.among IS NULL OR item_id IN (SELECT unnest(f.among))
                  UNION ALL
                  SELECT unnest(f.among), 0
                  UNION ALL
                  SELECT item_id, 0 FROM cfdb._filler_candidates(
                      size, f.hidden || ARRAY(SELECT item_id FROM voted), f.tags)
                  WHERE f.among IS NULL) everyone
            WHERE item_id NOT IN (SELECT unnest(f.hidden))
            GROUP BY item_id
        )
        SELECT (item_id, score, source)::cfdb._ranked
        FROM (SELECT item_id,
                     cfdb._rounded(CASE WHEN cfdb._is_personal(v, votes) THEN votes
                                        ELSE votes + cfdb._filler_setback(v)
                                             + (SELECT share FROM cfdb._popularity(v, item_id)) END) AS score,
                     CASE WHEN cfdb._is_personal(v, votes) THEN v.method ELSE 'baseline' END AS source
              FROM candidates ORDER BY score DESC, item_id OFFSET 0) scored
        WHERE EXISTS (SELECT FROM cfdb._is_offered(scored.item_id, f.tags) OFFSET 0)
        ORDER BY score DESC, item_id LIMIT size);
END $$;
