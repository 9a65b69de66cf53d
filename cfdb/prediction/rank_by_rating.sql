-- The first `most` of these items, or else of all items, that the list may hold.
CREATE OR REPLACE FUNCTION cfdb._ratable(ids text[], o cfdb._options, most integer) RETURNS text[]
LANGUAGE plpgsql STABLE @by_index@ AS $$
BEGIN
    RETURN ARRAY(
        SELECT item_id FROM (
            SELECT item_id FROM cfdb._catalog
            WHERE ids IS NULL AND o.among IS NULL AND available AND cfdb._passes(tags, attributes, o)
              AND cfdb._has_seen(o.unseen_by, item_id) IS NOT TRUE
            UNION ALL
            SELECT id FROM unnest(coalesce(ids, ARRAY(SELECT DISTINCT unnest(o.among)))) id
            WHERE CASE WHEN o.among IS NULL THEN EXISTS (SELECT FROM cfdb._catalog WHERE item_id = id OFFSET 0)
                       ELSE id IN (SELECT unnest(o.among)) END
              AND EXISTS (SELECT FROM cfdb._is_offered(id, o) OFFSET 0)) passing
        WHERE item_id NOT IN (SELECT unnest(o.exclude)) LIMIT most);
END $$;

-- A rating that `size` items reach, found among the first of these. Null if too few of them pass.
CREATE OR REPLACE FUNCTION cfdb._bar(r cfdb._request, p cfdb._predictor, o cfdb._options, ids text[], size integer)
RETURNS float8 LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- The margin keeps in whatever ties with it after rounding.
    RETURN (SELECT rating - 1e-9 * (1 + abs(rating)) FROM cfdb._predictions(r, p, cfdb._ratable(ids, o, 2 * size + 20))
            ORDER BY rating DESC LIMIT 1 OFFSET size - 1);
END $$;

-- The items that may be among the `size` of highest predicted rating, or null for all. The `seeds` of highest
-- bias set a first bar, those of highest ceiling raise it, and whatever cannot reach it is out.
CREATE OR REPLACE FUNCTION cfdb._contenders(r cfdb._request, p cfdb._predictor, o cfdb._options, size integer, seeds integer)
RETURNS text[] LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    highest record := cfdb._highest_biases(p, seeds);
    bar float8 := cfdb._bar(r, p, o, highest.items, size);
    bounded record;
BEGIN
    IF bar IS NULL THEN
        RETURN NULL;
    END IF;
    bounded := cfdb._ceilings(r, p, highest.items, highest.biases, bar);
    IF cardinality(bounded.reaching) > 4 * size + 40 THEN
        bar := greatest(bar, cfdb._bar(r, p, o, bounded.reaching, size));
    END IF;
    RETURN ARRAY(
        SELECT id FROM unnest(bounded.reaching, bounded.ceilings) entry (id, ceiling) WHERE ceiling >= bar
        UNION SELECT unnest(highest.unbounded)
        UNION SELECT id FROM unnest(cfdb._ratable(NULL, o, NULL)) id
              WHERE bounded.unnamed >= bar
                AND NOT EXISTS (SELECT FROM cfdb._item_factors WHERE item_id = id AND p.factor_weight > 0 OFFSET 0));
END $$;

-- The `size` items of highest predicted rating in the whole catalog, ordered before clipping.
CREATE OR REPLACE FUNCTION cfdb._rank_by_rating(r cfdb._request, o cfdb._options, size integer)
RETURNS cfdb._ranked[] LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    blend record := cfdb._blend_rating(r);
    -- Cost caps, which change no list. `few` items are quicker to score than to rule out.
    seeds integer := 10 * size + coalesce((SELECT items / 50 FROM cfdb._global_totals WHERE singleton), 0);
    few integer := seeds + cardinality(r.items);
    targets text[] := cfdb._ratable(NULL, o, CASE size WHEN 0 THEN 0 ELSE few + 1 END);
    p cfdb._predictor := cfdb._with_user_terms(blend.r, blend.p, CASE WHEN cardinality(targets) <= few THEN targets END);
BEGIN
    IF cardinality(targets) > few THEN
        targets := cfdb._ratable(cfdb._contenders(blend.r, p, o, size, seeds), o, NULL);
    END IF;
    RETURN ARRAY(
        SELECT (item_id, cfdb._clipped(rating, ARRAY[r.low, r.high]), CASE WHEN personal THEN r.method ELSE 'baseline' END)::cfdb._ranked
        FROM cfdb._predictions(blend.r, p, targets) ORDER BY rating DESC, item_id COLLATE "C" LIMIT size);
END $$;
