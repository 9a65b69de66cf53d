-- The predicted ratings of pairs, in the order given. Each user is looked at once.
CREATE OR REPLACE FUNCTION cfdb.predict_many(
    user_ids text[], item_ids text[], method text DEFAULT 'hybrid'
) RETURNS float8[] LANGUAGE plpgsql STABLE @definer@ @by_index@ SET enable_hashjoin = on AS $$
DECLARE
    predictions float8[] := array_fill(NULL::float8, ARRAY[coalesce(cardinality(user_ids), 0)]);
    asker record;
    pair record;
    o cfdb._options := cfdb._checked_options(method => method, rank_by => 'rating');
    blend record;
    p cfdb._predictor;
    scale float8[];
BEGIN
    IF cardinality(user_ids) IS DISTINCT FROM cardinality(item_ids) THEN
        PERFORM cfdb._refuse('user_ids and item_ids must be equally long');
    END IF;
    FOR asker IN
        SELECT user_id, array_agg(item_id) AS items, array_agg(place) AS places,
               array_agg(DISTINCT item_id COLLATE "C") AS targets
        FROM unnest(user_ids, cfdb._items(item_ids, 'item_ids')) WITH ORDINALITY
             given (user_id, item_id, place)
        GROUP BY user_id
    LOOP
        blend := cfdb._blend_rating(cfdb._user_request(cfdb._checked_id(asker.user_id, 'user_id'), o));
        p := cfdb._with_user_terms(blend.r, blend.p, asker.targets);
        scale := ARRAY[(blend.r).low, (blend.r).high];
        FOR pair IN
            SELECT place, rating FROM cfdb._predictions(blend.r, p, asker.targets)
            FULL JOIN (SELECT unnest(asker.items) AS item_id, unnest(asker.places) AS place) asked USING (item_id)
        LOOP
            predictions[pair.place] := cfdb._clipped(pair.rating, scale);
        END LOOP;
    END LOOP;
    RETURN predictions;
END $$;

-- The rating that a user would give an item, on the scale. Unknown ids get the baseline.
CREATE OR REPLACE FUNCTION cfdb.predict(user_id text, item_id text, method text DEFAULT 'hybrid')
RETURNS float8 LANGUAGE plpgsql STABLE @definer@ @by_index@ AS $$
BEGIN
    RETURN (cfdb.predict_many(ARRAY[user_id], ARRAY[cfdb._checked_id(item_id, 'item_id')], method))[1];
END $$;
