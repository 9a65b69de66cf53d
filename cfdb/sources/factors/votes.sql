-- Predicted ratings alone favor the obscure, so this is the popularity of the best-known items, tilted
-- by how far the asker's prediction exceeds a newcomer's, in standard deviations. Factors of
-- counts or events rank by themselves.
CREATE OR REPLACE FUNCTION cfdb._factors_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE plpgsql STABLE AS $$
DECLARE
    taste float8[] := (SELECT array_agg((own - typical) / rating_std)
                       FROM cfdb._model, unnest(cfdb._user_vector(r), new_user_prior) coordinate (own, typical)
                       WHERE singleton);
    is_fit boolean := r.implicit OR EXISTS (SELECT FROM cfdb._model WHERE singleton AND ranks_only);
BEGIN
    RETURN QUERY
    SELECT liked.item_id, NULL, CASE WHEN is_fit THEN fit ELSE likes / r.users * exp(greatest(-10, least(fit, 10))) END
    FROM cfdb._most_liked(500) liked,
         LATERAL (SELECT cfdb._dot(taste, vector) AS fit FROM cfdb._factors_of(liked.item_id) OFFSET 0) item
    WHERE taste IS NOT NULL;
END $$;
