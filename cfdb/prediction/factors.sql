-- An item's trained factors, or those that stand for any item newer than the model.
CREATE OR REPLACE FUNCTION cfdb._factors_of(id text)
RETURNS TABLE (intercept float8, vector real[], variances real[]) LANGUAGE sql STABLE AS $$
    SELECT intercept, vector, variances FROM cfdb._item_factors WHERE item_id = id
    UNION ALL
    SELECT new_item_intercept, new_item_vector, new_item_variances FROM cfdb._model WHERE singleton
    LIMIT 1
$$;

-- Written out, it takes half the time of unnest and sum. It is inlined only if given plain columns or variables.
CREATE OR REPLACE FUNCTION cfdb._dot(a float8[], b real[]) RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT @each d in first_coordinates@ coalesce(a[@d@] * b[@d@], 0) + @end@
           CASE WHEN a[9] IS NULL THEN 0 ELSE @each d in later_coordinates@ coalesce(a[@d@] * b[@d@], 0) @between@ + @end@ END
$$;

-- What the factors predict for an item that they were trained on. No row for any other.
CREATE OR REPLACE FUNCTION cfdb._factor_rating(p cfdb._predictor, id text)
RETURNS TABLE (rating float8) LANGUAGE sql STABLE AS $$
    SELECT intercept + cfdb._dot(taste, vector)
    FROM (SELECT intercept, vector, (SELECT p.vector) AS taste FROM cfdb._item_factors WHERE item_id = id OFFSET 0) trained
$$;

-- Has the predictor move toward the factors, by the model's own weight unless one is given.
CREATE OR REPLACE FUNCTION cfdb._with_factors(p cfdb._predictor, vector float8[], weight float8 DEFAULT NULL)
RETURNS cfdb._predictor LANGUAGE plpgsql STABLE AS $$
DECLARE
    new_item real[];
BEGIN
    IF vector IS NOT NULL THEN
        SELECT coalesce(weight, factor_rating), new_item_intercept, new_item_vector
        INTO p.factor_weight, p.new_item_rating, new_item FROM cfdb._model WHERE singleton;
        p.new_item_rating := p.new_item_rating + cfdb._dot(vector, new_item);
        p.vector := vector;
    END IF;
    RETURN p;
END $$;

-- Refits a user's vector to their live history by coordinate descent on the objective of training:
-- sum((rating - factors)^2 + variances . vector^2) + precisions . (vector - prior)^2.
CREATE OR REPLACE FUNCTION cfdb._fold_in(
    items text[], ratings float8[], vector float8[], prior float8[], precisions float8[]
) RETURNS float8[] LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    size integer := cardinality(vector);
    basis float8[];
    errors float8[];
    uncertainty float8[];
    curvature float8[];
    gradient float8;
    step float8;
BEGIN
    WITH history AS MATERIALIZED (
        SELECT rating - intercept - cfdb._dot(_fold_in.vector, f.vector) AS error, f.vector, f.variances
        FROM unnest(items, ratings) entry (id, rating), cfdb._factors_of(id) f
    )
    SELECT (SELECT array_agg(history.vector::float8[]) FROM history), (SELECT array_agg(error) FROM history),
           array_agg(variance ORDER BY d), array_agg(variance + square + precisions[d] ORDER BY d)
    INTO basis, errors, uncertainty, curvature
    FROM (SELECT d, sum(variances[d]::float8) AS variance, sum(history.vector[d]::float8 ^ 2) AS square
          FROM history, generate_series(1, size) d GROUP BY d) sums;

    FOR sweep IN 1 .. 5 LOOP
        FOR d IN 1 .. size LOOP
            gradient := precisions[d] * (prior[d] - vector[d]) - uncertainty[d] * vector[d];
            FOR i IN 1 .. cardinality(errors) LOOP
                gradient := gradient + errors[i] * basis[i][d];
            END LOOP;
            step := gradient / curvature[d];
            vector[d] := vector[d] + step;
            FOR i IN 1 .. cardinality(errors) LOOP
                errors[i] := errors[i] - step * basis[i][d];
            END LOOP;
        END LOOP;
    END LOOP;
    RETURN vector;
END $$;

-- The asker's vector: as trained, or corrected from the live history if that has changed since.
CREATE OR REPLACE FUNCTION cfdb._user_vector(r cfdb._request) RETURNS float8[]
LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    model cfdb._model := (SELECT m FROM cfdb._model m WHERE singleton);
    trained cfdb._user_factors;
BEGIN
    IF model.new_user_prior IS NULL OR r.items = '{}' THEN
        RETURN model.new_user_vector;
    ELSIF r.implicit OR model.ranks_only THEN
        RETURN ARRAY(SELECT sum(f.vector[d] * coalesce(fade, 1))
                     FROM unnest(r.items, r.ratings, r.fades) entry (id, rating, fade), cfdb._factors_of(id) f,
                          generate_subscripts(model.new_user_prior, 1) d
                     WHERE r.implicit OR rating > r.neutral
                     GROUP BY d ORDER BY d);
    END IF;
    r.ratings := ARRAY(SELECT cfdb._clipped(rating, ARRAY[r.low, r.high]) FROM unnest(r.ratings) rating);
    SELECT * INTO trained FROM cfdb._user_factors WHERE user_id = r.user_id;
    IF NOT FOUND THEN
        RETURN cfdb._fold_in(r.items, r.ratings, model.new_user_prior, model.new_user_prior,
                             model.new_user_precisions);
    ELSIF EXISTS (SELECT FROM cfdb._user_totals WHERE user_id = r.user_id AND version > model.version)
          OR EXISTS (SELECT FROM cfdb._changes WHERE user_id = r.user_id)
          OR r.seen <> r.items THEN
        RETURN cfdb._fold_in(r.items, r.ratings, trained.vector, trained.prior, model.precisions);
    END IF;
    RETURN trained.vector;
END $$;
