-- Freshness and diversity only raise scores, within a pool that does not depend on the page. So a
-- shorter list is a prefix of a longer one, and whatever is outside the pool keeps its order.

-- How new an item is, from 1 down to 0. Time follows the data: age counts back from the latest
-- rating, and newness halves at a fifth of the ratings' span, but within a day to a year.
CREATE OR REPLACE FUNCTION cfdb._newness(ids text[]) RETURNS float8[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT 0.5::float8 ^ (least(greatest(latest - born, 0) / horizon, 10) ^ 2)
        FROM unnest(ids) id, coalesce(
            (SELECT date_part('epoch', created_at) FROM cfdb.items WHERE item_id = id), latest) born)
    FROM (SELECT latest, greatest(86400, least((latest - first) / 5, 365 * 86400)) AS horizon
          FROM (SELECT date_part('epoch', coalesce(latest, now())) AS latest, date_part('epoch', first) AS first
                FROM cfdb._time_span()) span
          OFFSET 0) clock
$$;

-- Lifts new items and items with few ratings, unless they are rated below the mean and are no like.
-- A new item that nothing speaks against starts from at least 2% of the best score.
CREATE OR REPLACE FUNCTION cfdb._freshened(r cfdb._request, pool cfdb._ranked[], freshness float8)
RETURNS cfdb._ranked[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    newnesses float8[] := cfdb._newness(ARRAY(SELECT item_id FROM unnest(pool)));
BEGIN
    RETURN ARRAY(
        SELECT (entry.item_id, CASE
                    WHEN start <= 0 OR (NOT r.implicit AND mean < least(r.mean, r.liked_from) - 1e-9)
                    THEN score
                    ELSE start * cfdb._rounded(100 ^ (freshness * (0.75 * newness + 2.5 / (10 + n))))
                END, source)::cfdb._ranked
        FROM unnest(pool, newnesses) entry (item_id, score, source, newness),
             LATERAL (SELECT coalesce(sum(n), 0)::float8 AS n, (sum(total) / sum(n))::float8 AS mean
                      FROM cfdb._live_item_totals WHERE item_id = entry.item_id) rated,
             greatest(score, CASE WHEN newness >= 0.5 AND score >= cfdb._filler_setback(r)
                                       AND (pool[1]).score > 0 THEN 0.02 * (pool[1]).score END) start);
END $$;

-- Lifts items that few like, and items unlike those ranked above them. An item's crowd is its
-- similarity to those, plus a tenth for each that has the same tags.
CREATE OR REPLACE FUNCTION cfdb._diversified(r cfdb._request, pool cfdb._ranked[], diversity float8)
RETURNS cfdb._ranked[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    places jsonb := (SELECT jsonb_object_agg(item_id, place) FROM (
        SELECT item_id, row_number() OVER (ORDER BY score DESC, item_id COLLATE "C") AS place
        FROM unnest(pool)) placed);
BEGIN
    RETURN ARRAY(
        WITH described AS MATERIALIZED (
            SELECT entry.*, place,
                   1 + coalesce((SELECT likes FROM cfdb._item_totals WHERE item_id = entry.item_id), 0) AS fans,
                   (SELECT nullif(tags, '{}') FROM cfdb.items WHERE item_id = entry.item_id) AS tags,
                   (SELECT coalesce(sum(similarity / greatest(best, 1)), 0)
                    FROM (SELECT *, first_value(similarity) OVER () AS best
                          FROM cfdb._item_list(entry.item_id, r.k)) list
                    WHERE (places -> neighbor_id)::integer < place) AS alike
            FROM unnest(pool) entry, CAST(places -> entry.item_id AS integer) place
        ), weighed AS (
            SELECT item_id, score, source,
                   (1 + 0.2::float8 * max(fans) OVER () / fans) ^ 0.9
                   / (1 + alike + 0.1 * (count(tags) OVER twins - (tags IS NOT NULL)::integer)) ^ 0.55
                       AS merit
            FROM described WINDOW twins AS (PARTITION BY tags ORDER BY place)
        )
        SELECT (item_id, greatest(score, score * cfdb._rounded((merit / min(merit) OVER ()) ^ diversity)),
                source)::cfdb._ranked
        FROM weighed);
END $$;

-- At least the best `size` items, in no order, with the score before and between the boosts.
-- The pool is the best 100 and, for freshness, the newest 100.
CREATE OR REPLACE FUNCTION cfdb._boosted(r cfdb._request, o cfdb._options, size integer)
RETURNS TABLE (item_id text, score float8, source text, plain float8, freshened float8)
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
DECLARE
    best cfdb._ranked[] := cfdb._rank_by_relevance(r, o, greatest(size, 100));
    pool cfdb._ranked[] := best[:100];
    fresh cfdb._ranked[] := pool;
    diverse cfdb._ranked[];
BEGIN
    IF o.freshness > 0 THEN
        o.among := ARRAY(
            (SELECT item_id FROM cfdb.items WHERE o.among IS NULL AND available
               AND cfdb._passes(tags, attributes, o) ORDER BY created_at DESC, item_id LIMIT 100)
            UNION ALL
            (SELECT item_id FROM cfdb.items WHERE item_id = ANY (o.among) AND available
               AND cfdb._passes(tags, attributes, o) ORDER BY created_at DESC, item_id LIMIT 100)
            EXCEPT SELECT item_id FROM unnest(pool));
        pool := pool || cfdb._rank_by_relevance(r, o, 100);
        fresh := cfdb._freshened(r, pool, o.freshness);
    END IF;
    diverse := CASE WHEN o.diversity > 0 THEN cfdb._diversified(r, fresh, o.diversity) ELSE fresh END;
    RETURN QUERY
    SELECT item_id, max(score), min(source), min(score), max(score) FILTER (WHERE early)
    FROM (SELECT *, true AS early FROM unnest(best || pool || fresh)
          UNION ALL SELECT *, false FROM unnest(diverse)) stages
    GROUP BY item_id;
END $$;
