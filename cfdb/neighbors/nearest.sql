-- One pass over the similarities gives the best `size` neighbors of a vector from `bar` up and, with
-- `offering`, every list that it belongs in: those whose last entry it does not rank below.
CREATE OR REPLACE FUNCTION cfdb._@side@_matches(
    self text, keys text[], ratings float8[], measure text, shrinkage float8, scan_all boolean,
    lowest float8, bar float8, size integer, offering boolean, only_some boolean, among text[]
) RETURNS TABLE (neighbors text[], similarities float8[], takers text[], offers float8[])
LANGUAGE sql STABLE AS $$
    WITH scored AS MATERIALIZED (
        -- The adjusted norm of a queued @side@ can lag behind the means.
        SELECT id, floor, CASE measure WHEN 'adjusted_cosine' THEN least(similarity, 1) ELSE similarity END
                              AS similarity
        FROM (SELECT * FROM cfdb._@side@_similarities(keys, ratings, measure, shrinkage, scan_all, only_some, among)
              OFFSET 0) pairs
        WHERE similarity >= least(floor, bar) AND similarity >= lowest AND id IS DISTINCT FROM self
          AND ('@side@' = 'item' OR id NOT IN (SELECT user_id FROM cfdb._set_aside))
    )
    SELECT best.*, offered.*
    FROM (
        SELECT coalesce(array_agg(id), '{}'), coalesce(array_agg(similarity), '{}')
        FROM (SELECT id, similarity FROM scored WHERE similarity >= bar
              ORDER BY similarity DESC, id COLLATE "C" LIMIT size) ranked
    ) best, (
        SELECT coalesce(array_agg(id), '{}'), coalesce(array_agg(similarity), '{}')
        FROM scored
        WHERE offering AND similarity >= floor
          AND (similarity > floor OR self <= (SELECT neighbors[cardinality(neighbors)]
                                              FROM cfdb._@side@_lists WHERE @side@_id = id))
    ) offered
$$;

-- `joined` is about how many ratings share an entry with the vector.
CREATE OR REPLACE FUNCTION cfdb._nearest_@side@s(
    self text, keys text[], ratings float8[], joined float8, size integer, offering boolean,
    OUT neighbors text[], OUT similarities float8[], OUT takers text[], OUT offers float8[]
) LANGUAGE plpgsql STABLE @by_hash@ AS $$
DECLARE
    measure text;
    shrinkage float8;
    lowest float8;
    -- The new list rarely reaches far below the old one, so most candidates need no sorting.
    bar float8 := coalesce((SELECT 0.8 * floor FROM cfdb._@side@_totals WHERE @side@_id = self), 0);
    scan_all boolean := joined * 4 > (SELECT @side@s FROM cfdb._global_totals WHERE singleton);
BEGIN
    SELECT CASE WHEN s.similarity = 'agreement' AND s.agreement_function IS NOT NULL THEN 'custom'
                ELSE s.similarity END, s.shrinkage, greatest(s.min_similarity, 1e-6)
    INTO measure, shrinkage, lowest FROM cfdb.settings s;
    scan_all := coalesce(scan_all, true);
    LOOP
        -- One statement for each measure, so that each has its own cached plan.
        CASE measure
        @each measure in measures@
        WHEN '@measure@' THEN
            SELECT * INTO neighbors, similarities, takers, offers FROM cfdb._@side@_matches(
                self, keys, ratings, '@measure@', shrinkage, scan_all, lowest, bar, size, offering, false, NULL);
        @end@
        END CASE;
        EXIT WHEN cardinality(neighbors) = size OR bar = 0;
        bar := 0;
    END LOOP;
END $$;

-- How many ratings share an entry with a @side@'s vector.
CREATE OR REPLACE FUNCTION cfdb._@side@_reach(keys text[]) RETURNS TABLE (joined float8)
LANGUAGE sql STABLE AS $$
    SELECT coalesce(sum(n), 0)::float8 FROM cfdb._@other@_totals WHERE @other@_id = ANY (keys)
$$;
