-- The dot products of a user's own agreement function, made symmetric.
CREATE OR REPLACE FUNCTION cfdb._custom_@side@_agreement(keys text[], ratings float8[], weights float8[])
RETURNS TABLE (id text, dot float8) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY EXECUTE (
        SELECT format(
            'SELECT r.@side@_id, sum(own.weight * (%1$s(own.rating::%2$s, r.rating::%3$s)::%4$s
                                                 + %1$s(r.rating::%2$s, own.rating::%3$s)::%4$s) / 2)
             FROM unnest($1, $2, $3) own (key, rating, weight)
             JOIN cfdb._strengths r ON r.@other@_id = own.key GROUP BY 1',
            oid::regproc, proargtypes[0]::regtype, proargtypes[1]::regtype,
            CASE prorettype WHEN 'boolean'::regtype THEN 'integer' ELSE 'float8' END)
        FROM pg_proc WHERE oid = (SELECT agreement_function FROM cfdb.settings)::regprocedure
    ) USING keys, ratings, weights;
END $$;

-- The length of a @side@'s ratings, each less the mean of its @other@. The folded mean will do:
-- folding a change to it queues this @side@ again.
CREATE OR REPLACE FUNCTION cfdb._adjusted_@side@_norm(id text) RETURNS float8
LANGUAGE plpgsql STABLE @by_index@ AS $$
BEGIN
    RETURN (SELECT sqrt(sum(cfdb._centered(r.rating, m.mean) ^ 2))
            FROM cfdb._strengths r,
                 LATERAL (SELECT mean FROM cfdb._@other@_totals WHERE @other@_id = r.@other@_id
                          UNION ALL
                          SELECT (total / n)::float8 FROM cfdb._live_@other@_totals
                          WHERE @other@_id = r.@other@_id LIMIT 1) m
            WHERE r.@side@_id = id
              AND cfdb._counts_for('@side@', r.user_id IN (SELECT user_id FROM cfdb._set_aside)));
END $$;

-- The similarity of one rating vector to every @side@ that shares an entry with it, beside the
-- floor of that @side@'s list. Called with a constant measure, it is inlined and the other
-- measures' branches fold away. `scan_all` reads the totals whole instead of one by one.
-- With `only_some`, also a constant, it scores just those `among`, from their own ratings.
CREATE OR REPLACE FUNCTION cfdb._@side@_similarities(
    keys text[], ratings float8[], measure text, shrinkage float8, scan_all boolean,
    only_some boolean, among text[]
) RETURNS TABLE (id text, similarity float8, floor float8) LANGUAGE sql STABLE AS $$
    WITH entries AS MATERIALIZED (
        SELECT key, rating, CASE measure
            WHEN 'pearson' THEN avg(rating) OVER ()
            WHEN 'adjusted_cosine' THEN (SELECT (total / n)::float8 FROM cfdb._live_@other@_totals
                                         WHERE @other@_id = key)
        END AS center
        FROM unnest(keys, ratings) entry (key, rating)
    ), own AS MATERIALIZED (
        SELECT key, rating, center, CASE
            WHEN measure = 'cosine' THEN rating
            WHEN measure IN ('pearson', 'adjusted_cosine') THEN cfdb._centered(rating, center)
            WHEN measure = 'jaccard' OR '@other@' = 'user' THEN 1
            ELSE coalesce((SELECT weight FROM cfdb.items WHERE item_id = key), 1)
        END AS value
        FROM entries
    ), shared AS NOT MATERIALIZED (
        SELECT own.*, id, theirs
        FROM own, LATERAL (SELECT @side@_id AS id, rating AS theirs FROM cfdb._strengths
                           WHERE @other@_id = own.key OFFSET 0) found
        WHERE NOT only_some AND value <> 0
        UNION ALL
        SELECT own.*, id, theirs
        FROM unnest(among) candidate (name),
             LATERAL (SELECT @side@_id AS id, @other@_id AS key, rating AS theirs FROM cfdb._strengths
                      WHERE @side@_id = candidate.name OFFSET 0) found JOIN own USING (key)
        WHERE only_some
    ), dots AS NOT MATERIALIZED (
        SELECT id,
               CASE measure
                   WHEN 'jaccard' THEN count(*)
                   WHEN 'agreement' THEN sum(value) FILTER (WHERE theirs = rating)
                   WHEN 'adjusted_cosine' THEN sum(value * (theirs - center))
                   ELSE sum(value * theirs)
               END AS dot,
               CASE measure WHEN 'pearson' THEN sum(value) END AS overlap
        FROM shared WHERE measure <> 'custom' GROUP BY id
        UNION ALL
        SELECT custom.id COLLATE "C", custom.dot, NULL
        FROM (SELECT array_agg(key) AS keys, array_agg(rating) AS ratings, array_agg(value) AS weights
              FROM own) vector,
             cfdb._custom_@side@_agreement(vector.keys, vector.ratings, vector.weights) custom
        WHERE measure = 'custom'
    ), sized AS (
        -- FULL JOIN leaves the planner no choice but to hash, whatever its statistics say.
        SELECT dots.*, n, mean, norm, centered_norm, adjusted_norm, floor
        FROM dots FULL JOIN cfdb._@side@_totals ON @side@_id = dots.id WHERE scan_all
        UNION ALL
        SELECT dots.*, n, mean, norm, centered_norm, adjusted_norm, floor
        -- In order, successive lookups share their pages.
        FROM (SELECT * FROM dots ORDER BY id OFFSET 0) dots
        LEFT JOIN LATERAL (SELECT * FROM cfdb._@side@_totals WHERE @side@_id = dots.id OFFSET 0) t ON true
        WHERE NOT scan_all
    ), pairs AS (
        -- An old norm with new ratings gives nonsense, so unfolded changes are read here too.
        SELECT dots.id, floor,
               CASE WHEN measure <> 'pearson' THEN dot
                    WHEN dots.id NOT IN (SELECT @side@_id FROM cfdb._changes) THEN dot - overlap * mean
                    ELSE dot - overlap * (SELECT (total / n)::float8 FROM cfdb._live_@side@_totals
                                          WHERE @side@_id = dots.id)
               END AS dot,
               CASE WHEN measure IN ('agreement', 'custom') THEN 1
                    WHEN dots.id NOT IN (SELECT @side@_id FROM cfdb._changes) THEN CASE measure
                        WHEN 'cosine' THEN norm
                        WHEN 'pearson' THEN centered_norm
                        WHEN 'jaccard' THEN n
                        ELSE coalesce(adjusted_norm, cfdb._adjusted_@side@_norm(dots.id)) END
                    ELSE (SELECT CASE measure
                        WHEN 'cosine' THEN sqrt(squares::float8)
                        WHEN 'pearson' THEN sqrt((n * squares - total * total)::float8 / n)
                        WHEN 'jaccard' THEN n
                        ELSE cfdb._adjusted_@side@_norm(dots.id) END
                        FROM cfdb._live_@side@_totals WHERE @side@_id = dots.id)
               END AS size
        FROM sized dots
    )
    SELECT id,
           round(1e6::float8 * CASE
               WHEN measure IN ('agreement', 'custom') THEN dot
               WHEN measure = 'jaccard' THEN dot / (cardinality(keys) + size - dot + shrinkage)
               ELSE dot / (nullif(size, 0) * (SELECT sqrt(sum(value * value)) FROM own) + shrinkage)
           END) / 1e6::float8,
           floor
    FROM pairs
$$;
