-- An item's vector. One of the `unindexed` is weighed now, so that a transaction sees its own changes.
CREATE OR REPLACE FUNCTION cfdb._vector_of(id text, unindexed text[]) RETURNS TABLE (term text, weight float8)
LANGUAGE sql STABLE AS $$
    SELECT unnest(terms), unnest(weights) FROM cfdb._item_terms WHERE item_id = id AND (id = ANY (unindexed)) IS NOT TRUE
    UNION ALL SELECT * FROM cfdb._unindexed_vector(id) WHERE id = ANY (unindexed)
$$;

CREATE OR REPLACE FUNCTION cfdb._unindexed_vector(id text) RETURNS TABLE (term text, weight real)
LANGUAGE plpgsql STABLE ROWS 10 AS $$
BEGIN
    RETURN QUERY SELECT found.term, found.weight::real FROM cfdb._weighed_terms(ARRAY[id]) found WHERE found.weight > 0;
END $$;

-- The items that hold most of the 12 weightiest terms that more than one item has.
CREATE OR REPLACE FUNCTION cfdb._text_matches(terms text[], weights float8[])
RETURNS TABLE (item_id text, fit float8) LANGUAGE sql STABLE AS $$
    SELECT id, sum(weight * held)
    FROM (SELECT weight, unnest(items) AS id, unnest(held) AS held
          FROM (SELECT wanted.weight, items, held
                FROM (SELECT unnest(terms) AS term, unnest(weights) AS weight) wanted,
                     LATERAL (SELECT items, listed.weights AS held FROM cfdb._term_items listed WHERE term = wanted.term AND n > 1 OFFSET 0) listed
                LIMIT 12) lists) entries
    GROUP BY id
$$;

-- The `size` other items whose text is most like this one's.
CREATE OR REPLACE FUNCTION cfdb._alike_in_text(id text, size integer) RETURNS TABLE (item_id text, cosine float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    own record;
BEGIN
    SELECT array_agg(term) AS terms, array_agg(weight) AS weights INTO own
    FROM (SELECT * FROM cfdb._vector_of(id, NULL) ORDER BY weight DESC) sorted;
    RETURN QUERY
    SELECT other.item_id, (SELECT coalesce(sum(weight * own.weights[array_position(own.terms, term)]), 0) FROM cfdb._vector_of(other.item_id, NULL))
    FROM (SELECT * FROM cfdb._text_matches(own.terms, own.weights) found WHERE found.item_id <> id
          ORDER BY fit DESC, 1 LIMIT 2 * size) other
    ORDER BY 2 DESC, 1 LIMIT size;
END $$;

-- Adds the sum of the vectors of the asker's 60 latest items, weightiest term first.
CREATE OR REPLACE FUNCTION cfdb._with_terms(r cfdb._request) RETURNS cfdb._request
LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    unindexed text[] := nullif(ARRAY(SELECT id FROM cfdb._notices WHERE kind = 'text' LIMIT 20), '{}');
BEGIN
    IF r.warm AND (unindexed IS NOT NULL OR EXISTS (SELECT FROM cfdb._term_items WHERE term = '')) THEN
        SELECT array_agg(term), array_agg(weight), unindexed INTO r.terms, r.term_weights, r.unindexed
        FROM (SELECT term, sum(seed.weight * vector.weight) AS weight
              FROM (SELECT id, liking * share * (0.8::float8 ^ step + 0.05) AS weight FROM cfdb._latest(r, 60) WHERE liking > 0 OFFSET 0) seed,
                   cfdb._vector_of(id, unindexed) vector
              GROUP BY term ORDER BY weight DESC, term COLLATE "C" LIMIT 200) profile;
    END IF;
    -- Text is all that can order a shelf of new items, so there the whole history is worth its cost.
    -- The fourth powers make one close match count for more than many loose ones.
    IF r.terms IS NOT NULL AND r.list = 'recommend'
       AND EXISTS (SELECT FROM unnest(r.among) id WHERE NOT EXISTS (SELECT FROM cfdb._item_totals WHERE item_id = id OFFSET 0)) THEN
        SELECT jsonb_object_agg(term, weight) INTO r.all_terms FROM (
            SELECT term, (sum(weight ^ 4) ^ 0.25)::real AS weight
            FROM (SELECT id FROM unnest(r.items[:1000], r.ratings[:1000]) entry (id, rating) WHERE r.implicit OR rating > r.neutral
                  UNION (SELECT item_id FROM cfdb._implied_ratings WHERE user_id = r.user_id AND liking > 0 LIMIT 2000)) seed,
                 cfdb._vector_of(id, unindexed)
            GROUP BY term) profile;
    END IF;
    RETURN r;
END $$;

CREATE OR REPLACE FUNCTION cfdb._text_proposals(r cfdb._request) RETURNS TABLE (item_id text)
LANGUAGE sql STABLE AS $$
    (SELECT item_id FROM cfdb._text_matches(r.terms, r.term_weights) WHERE item_id NOT IN (SELECT unnest(r.items))
     ORDER BY fit DESC, item_id LIMIT 20)
    UNION ALL
    SELECT id FROM unnest(r.unindexed) id WHERE EXISTS (SELECT FROM cfdb._unindexed_vector(id) WHERE term = ANY (r.terms))
$$;

-- The dot products of those sums with the item's vector, term by term. The second is for unrated items.
CREATE OR REPLACE FUNCTION cfdb._text_values(r cfdb._request, id text) RETURNS TABLE (via text, recent float8, overall float8)
LANGUAGE sql STABLE AS $$
    SELECT term, weight * r.term_weights[array_position(r.terms, term COLLATE "C")],
           CASE WHEN (r.all_terms ? term) IS TRUE AND NOT EXISTS (SELECT FROM cfdb._item_totals WHERE item_id = id)
                THEN weight * (r.all_terms -> term)::float8 END
    FROM cfdb._vector_of(id, r.unindexed) WHERE r.all_terms ? term OR (term IN (SELECT unnest(r.terms))) IS TRUE
$$;

-- The items that text alone speaks for: out of `among`, or else of the best matches.
CREATE OR REPLACE FUNCTION cfdb._text_fitting(r cfdb._request) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    least_fit float8 := 0.02 * r.term_weights[1];
BEGIN
    IF r.terms IS NULL THEN
        RETURN NULL;
    ELSIF r.among IS NULL THEN
        RETURN ARRAY(SELECT item_id FROM cfdb._text_matches(r.terms, r.term_weights) WHERE fit > least_fit);
    END IF;
    RETURN ARRAY(SELECT id FROM unnest(r.among) id WHERE (SELECT sum(recent) > least_fit OR sum(overall) > 0 FROM cfdb._text_values(r, id)));
END $$;

-- The new item whose text is most like that of something which the asker likes.
CREATE OR REPLACE FUNCTION cfdb._best_arrival(r cfdb._request) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF r.terms IS NULL OR NOT EXISTS (SELECT FROM cfdb._arrivals WHERE item_id > '') THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT item_id FROM (
                SELECT item_id, max(weight) AS fit
                FROM (SELECT item_id, unnest(targets) AS target, unnest(weights) AS weight FROM cfdb._arrivals WHERE item_id > '') pairs
                WHERE (target IN (SELECT id FROM unnest(r.items, r.ratings) entry (id, rating)
                                  WHERE r.implicit OR rating >= 0.25 * r.bottom + 0.75 * r.top)) IS TRUE
                  AND item_id NOT IN (SELECT unnest(r.items || r.seen))
                GROUP BY item_id ORDER BY fit DESC, item_id OFFSET 0) fitting
            WHERE cfdb._has_little_feedback(item_id) LIMIT 1);
END $$;
