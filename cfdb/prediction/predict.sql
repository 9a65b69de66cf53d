-- The predicted ratings of pairs, in the order given. Each user is looked at once.
CREATE OR REPLACE FUNCTION cfdb.predict_many(
    user_ids text[], item_ids text[], method text DEFAULT 'hybrid'
) RETURNS float8[] LANGUAGE plpgsql STABLE @definer@ @by_index@ AS $$
DECLARE
    predictions float8[] := array_fill(NULL::float8, ARRAY[coalesce(cardinality(user_ids), 0)]);
    asker record;
    pair record;
    o cfdb._options := cfdb._checked_options(method => method, rank_by => 'rating');
    blend record;
BEGIN
    IF cardinality(user_ids) IS DISTINCT FROM cardinality(item_ids) THEN
        PERFORM cfdb._refuse('user_ids and item_ids must be equally long');
    END IF;
    FOR asker IN
        SELECT user_id, array_agg(item_id) AS items, array_agg(place) AS places,
               array_agg(DISTINCT item_id) AS targets
        FROM unnest(user_ids, cfdb._items(item_ids, 'item_ids')) WITH ORDINALITY
             given (user_id, item_id, place)
        GROUP BY user_id
    LOOP
        blend := cfdb._blend_rating(cfdb._user_request(cfdb._checked_id(asker.user_id, 'user_id'), o));
        FOR pair IN
            SELECT unnest(places) AS place, cfdb._clipped(cfdb._rounded(rating), ARRAY[(blend.r).low, (blend.r).high]) AS rating
            FROM (SELECT array_agg(place) FILTER (WHERE place IS NOT NULL) AS places,
                         sum(contribution) AS rating
                  FROM (SELECT item_id, NULL AS place, contribution FROM cfdb._rating_parts(blend.r, blend.p, asker.targets)
                        UNION ALL SELECT unnest(asker.items), unnest(asker.places), 0) parts
                  GROUP BY item_id) predicted
        LOOP
            predictions[pair.place] := pair.rating;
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
