-- An item's trained factors, or those that stand for any item newer than the model.
CREATE OR REPLACE FUNCTION cfdb._factors_of(id text)
RETURNS TABLE (intercept float8, vector float8[], variances float8[]) LANGUAGE sql STABLE AS $$
    SELECT intercept, vector, variances FROM cfdb._item_factors WHERE item_id = id
    UNION ALL
    SELECT new_item_intercept, new_item_vector, new_item_variances FROM cfdb._model WHERE singleton
    LIMIT 1
$$;

CREATE OR REPLACE FUNCTION cfdb._dot(a float8[], b float8[]) RETURNS TABLE (dot float8)
LANGUAGE sql IMMUTABLE AS $$ SELECT sum(x * y) FROM (SELECT unnest(a) AS x, unnest(b) AS y) pairs $$;

-- Refits a user's vector to their live history by coordinate descent on the objective of training:
-- sum((rating - factors)^2 + variances . vector^2) + stiffness . (vector - prior)^2.
CREATE OR REPLACE FUNCTION cfdb._fold_in(
    items text[], ratings float8[], vector float8[], prior float8[], stiffness float8[]
) RETURNS float8[] LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    size integer := cardinality(vector);
    basis float8[];
    errors float8[];
    doubt float8[];
    curvature float8[];
    slope float8;
    step float8;
BEGIN
    WITH history AS MATERIALIZED (
        SELECT rating - intercept - dot AS error, f.vector, f.variances
        FROM unnest(items, ratings) entry (id, rating), cfdb._factors_of(id) f,
             cfdb._dot(_fold_in.vector, f.vector)
    )
    SELECT (SELECT array_agg(history.vector) FROM history), (SELECT array_agg(error) FROM history),
           array_agg(variance ORDER BY d), array_agg(variance + square + stiffness[d] ORDER BY d)
    INTO basis, errors, doubt, curvature
    FROM (SELECT d, sum(variances[d]) AS variance, sum(history.vector[d] ^ 2) AS square
          FROM history, generate_series(1, size) d GROUP BY d) sums;

    FOR sweep IN 1 .. 5 LOOP
        FOR d IN 1 .. size LOOP
            slope := stiffness[d] * (prior[d] - vector[d]) - doubt[d] * vector[d];
            FOR i IN 1 .. cardinality(errors) LOOP
                slope := slope + errors[i] * basis[i][d];
            END LOOP;
            step := slope / curvature[d];
            vector[d] := vector[d] + step;
            FOR i IN 1 .. cardinality(errors) LOOP
                errors[i] := errors[i] - step * basis[i][d];
            END LOOP;
        END LOOP;
    END LOOP;
    RETURN vector;
END $$;

-- The asker's vector: as trained, or corrected from the live history if that has changed since.
CREATE OR REPLACE FUNCTION cfdb._user_vector(v cfdb._viewpoint, model cfdb._model) RETURNS float8[]
LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    trained cfdb._user_factors;
BEGIN
    IF model.new_user_prior IS NULL OR v.items = '{}' THEN
        RETURN model.new_user_vector;
    ELSIF v.implicit THEN
        RETURN ARRAY(SELECT sum(f.vector[d] * coalesce(fade, 1))
                     FROM unnest(v.items, v.fades) entry (id, fade), cfdb._factors_of(id) f,
                          generate_subscripts(model.new_user_prior, 1) d
                     GROUP BY d ORDER BY d);
    END IF;
    v.ratings := ARRAY(SELECT cfdb._clipped(v, rating) FROM unnest(v.ratings) rating);
    SELECT * INTO trained FROM cfdb._user_factors WHERE user_id = v.user_id;
    IF NOT FOUND THEN
        RETURN cfdb._fold_in(v.items, v.ratings, model.new_user_prior, model.new_user_prior,
                             model.new_user_stiffness);
    ELSIF EXISTS (SELECT FROM cfdb._user_totals WHERE user_id = v.user_id AND version > model.version)
          OR EXISTS (SELECT FROM cfdb._changes WHERE user_id = v.user_id) THEN
        RETURN cfdb._fold_in(v.items, v.ratings, trained.vector, trained.prior, model.stiffness);
    END IF;
    RETURN trained.vector;
END $$;

-- How the asker differs from a newcomer, in standard deviations of a rating.
CREATE OR REPLACE FUNCTION cfdb._taste(v cfdb._viewpoint, model cfdb._model) RETURNS float8[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg((own - typical) / model.spread)
    FROM unnest(cfdb._user_vector(v, model), model.new_user_prior) coordinate (own, typical)
$$;

-- Predicted ratings alone favor the obscure, so relevance is the popularity of the best-known items,
-- tilted by the asker's taste. Under implicit feedback the factors rank by themselves.
CREATE OR REPLACE FUNCTION cfdb._factor_votes(v cfdb._viewpoint)
RETURNS TABLE (item_id text, via text, contribution float8) LANGUAGE sql STABLE AS $$
    SELECT item_id, NULL,
           CASE WHEN v.implicit THEN fit ELSE likes / v.users * exp(greatest(-10, least(fit, 10))) END
    FROM cfdb._most_liked(500), cfdb._factors_of(item_id) item, cfdb._dot(v.vector, item.vector) dot (fit)
    WHERE v.vector IS NOT NULL
$$;

-- A prediction before any neighbor has spoken: the item's bias, and what the factors add to the
-- baseline. `guess` is the whole.
CREATE OR REPLACE FUNCTION cfdb._first_guess(v cfdb._viewpoint, id text)
RETURNS TABLE (item_bias float8, learned float8, guess float8) LANGUAGE sql STABLE AS $$
    SELECT bias, learned, v.mean + v.user_bias + bias + coalesce(learned, 0)
    FROM (SELECT bias, CASE WHEN v.vector IS NOT NULL THEN v.factor_weight * (
                           (SELECT intercept + dot FROM cfdb._factors_of(id) f, cfdb._dot(v.vector, f.vector))
                           - v.mean - v.user_bias - bias) END AS learned
          FROM cfdb._item_bias(id, v.mean, v.damping, v.settled) OFFSET 0) parts
$$;
