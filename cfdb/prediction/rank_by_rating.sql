CREATE OR REPLACE FUNCTION cfdb._predictions(r cfdb._request, p cfdb._predictor, targets text[])
RETURNS TABLE (item_id text, rating float8, personal boolean) LANGUAGE sql STABLE AS $$
    SELECT item_id, cfdb._rounded(sum(contribution)), bool_or(kind IN ('user', 'item', 'factors'))
    FROM cfdb._rating_parts(r, p, targets) GROUP BY item_id
$$;

-- The targets that may be among the `size` of highest predicted rating. Item neighbors are the expensive
-- part of a prediction, and they add a share of the asker's residuals, so no more than the greatest.
-- Whatever is further than that below `size` real predictions is out.
CREATE OR REPLACE FUNCTION cfdb._contenders(r cfdb._request, p cfdb._predictor, targets text[], size integer)
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    lift float8 := p.item_weight * (SELECT greatest(max(rating - base), 0)
                                    FROM unnest(r.items, r.ratings) rated (id, rating), cfdb._base_prediction(p, id));
    bases float8[];
    bar float8;
BEGIN
    SELECT array_agg(id), array_agg(base) INTO targets, bases FROM unnest(targets) id, cfdb._base_prediction(p, id);
    SELECT rating INTO bar
    FROM cfdb._predictions(r, p, ARRAY(SELECT id FROM unnest(targets, bases) entry (id, base)
                                    ORDER BY base DESC LIMIT 2 * size + 50))
    ORDER BY rating DESC LIMIT 1 OFFSET size - 1;
    RETURN ARRAY(SELECT id FROM unnest(targets, bases) entry (id, base)
                 WHERE base + coalesce(lift, 0) + 1e-9 >= bar
                    OR id IN (SELECT item_id FROM cfdb.ratings WHERE user_id = ANY (r.neighbors)));
END $$;

-- The `size` items of highest predicted rating in the whole catalog, ordered before clipping.
CREATE OR REPLACE FUNCTION cfdb._rank_by_rating(r cfdb._request, o cfdb._options, size integer)
RETURNS cfdb._ranked[] LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    blend record := cfdb._blend_rating(r);
    targets text[] := ARRAY(
        SELECT item_id FROM cfdb._catalog
        WHERE o.among IS NULL AND available AND cfdb._passes(tags, attributes, o)
          AND cfdb._has_seen(o.unseen_by, item_id) IS NOT TRUE
        UNION ALL
        SELECT id FROM unnest(o.among) id, cfdb._is_offered(id, o)
        EXCEPT SELECT unnest(o.exclude));
BEGIN
    IF size > 0 AND cardinality(targets) > 10 * size THEN
        targets := cfdb._contenders(blend.r, blend.p, targets, size);
    END IF;
    RETURN ARRAY(
        SELECT (item_id, cfdb._clipped(rating, ARRAY[r.low, r.high]), CASE WHEN personal THEN r.method ELSE 'baseline' END)::cfdb._ranked
        FROM cfdb._predictions(blend.r, blend.p, targets) ORDER BY rating DESC, item_id LIMIT size);
END $$;
