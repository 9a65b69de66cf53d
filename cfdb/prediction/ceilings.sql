-- Upper bounds on predicted ratings, so that a list by rating need not score the whole catalog.

-- The most that its neighbors can add to each item that they could raise. They add a share of the asker's
-- residuals, so no more than the greatest among the rated items that the item's list may hold.
CREATE OR REPLACE FUNCTION cfdb._item_lifts(r cfdb._request, p cfdb._predictor, OUT items text[], OUT lifts float8[])
LANGUAGE plpgsql STABLE @for_votes@ AS $$
BEGIN
    IF p.item_weight > 0 THEN
        SELECT array_agg(holder), array_agg(lift) INTO items, lifts
        FROM (SELECT holder, max(lift) AS lift
              FROM (SELECT id, p.item_weight * (rating - base) AS lift
                    FROM unnest(r.items, r.ratings) entry (id, rating), cfdb._base_prediction(p, id) OFFSET 0) rated,
                   LATERAL (SELECT unnest(holders) AS holder FROM cfdb._item_holders WHERE item_id = id AND lift > 0) held
              GROUP BY holder) lifted;
    END IF;
END $$;

-- Up to `size` of the highest biases by the folded totals, highest first, and the items whose bias those
-- do not give: they have unfolded changes, or a stray rating that is clipped.
CREATE OR REPLACE FUNCTION cfdb._highest_biases(
    p cfdb._predictor, size integer, OUT items text[], OUT biases float8[], OUT unbounded text[]
) LANGUAGE plpgsql STABLE @by_hash@ AS $$
DECLARE
    overall float8 := p.mean;
    damping float8 := p.damping;
BEGIN
    SELECT coalesce(array_agg(item_id), '{}'), array_agg(bias) INTO items, biases
    FROM (SELECT item_id, cfdb._bias(n - implied, CASE implied WHEN 0 THEN n * mean ELSE (total - implied_total)::float8 END,
                                     overall, damping) AS bias
          FROM cfdb._item_totals WHERE CASE implied WHEN 0 THEN mean >= overall ELSE n > implied END
          ORDER BY bias DESC LIMIT size) highest;
    unbounded := ARRAY(SELECT item_id FROM cfdb._changes WHERE NOT p.settled
                       UNION SELECT item_id FROM cfdb._item_totals
                             WHERE p.scale IS NOT NULL AND norm > sqrt(n) * greatest(-p.scale[1], p.scale[2]));
END $$;

-- The items that may be predicted at `bar` or more, highest ceiling first. `items` and `biases` are the
-- highest biases, so the last bounds the others. `unnamed` is the ceiling of any item that is not among
-- those, has no factors and gets no lift. Most dot products are ruled out by the two norms (Cauchy-Schwarz).
CREATE OR REPLACE FUNCTION cfdb._ceilings(
    r cfdb._request, p cfdb._predictor, items text[], biases float8[], bar float8,
    OUT reaching text[], OUT ceilings float8[], OUT unnamed float8
) LANGUAGE plpgsql STABLE @by_hash@ AS $$
DECLARE
    by_items record := cfdb._item_lifts(r, p);
    weight float8 := coalesce(p.factor_weight, 0);
    taste float8[] := p.vector;
    -- An item's first coordinate is 1. The factor makes up for the rounding of its norm.
    generosity float8 := taste[1];
    length float8 := (SELECT 1.0001 * sqrt(coalesce(sum(x * x), 0)) FROM unnest(taste[2:]) x);
    rest float8 := greatest(biases[cardinality(biases)], 0);
    shared float8 := (1 - weight) * (p.mean + p.user_bias + rest);
    new_item float8 := coalesce(p.new_item_rating, 0);
    most_extra float8 := (1 - weight) * greatest(biases[1] - rest, 0) + (SELECT greatest(max(x), 0) FROM unnest(by_items.lifts) x)
                         + (SELECT greatest(max(x), 0) FROM unnest(p.user_terms) x);
    -- An item that falls short of this is out whatever it gets, so it need not even be joined.
    needed float8 := (bar - shared - most_extra) / nullif(weight, 0) - generosity;
BEGIN
    unnamed := shared + weight * new_item;
    SELECT coalesce(array_agg(item_id), '{}'), array_agg(ceiling) INTO reaching, ceilings FROM (
        SELECT * FROM (
            SELECT item_id, shared + coalesce(extra, 0) + weight * coalesce(intercept + cfdb._dot(taste, vector), new_item) AS ceiling
            FROM (SELECT * FROM cfdb._item_factors WHERE weight > 0 AND intercept + norm * length >= needed) trained
            FULL JOIN (SELECT item_id COLLATE "C", sum(extra) AS extra
                       FROM (SELECT unnest(items) AS item_id, (1 - weight) * (unnest(biases) - rest) AS extra
                             UNION ALL SELECT unnest(by_items.items), unnest(by_items.lifts)
                             UNION ALL SELECT unnest(p.voted), unnest(p.user_terms)) parts
                       GROUP BY 1) named USING (item_id)
            WHERE shared + coalesce(extra, 0) + weight * coalesce(intercept + generosity + norm * length, new_item) >= bar
            OFFSET 0) bounded
        WHERE ceiling >= bar ORDER BY ceiling DESC) sorted;
END $$;
