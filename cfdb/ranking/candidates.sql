-- An item's logit is a sum of terms, one for each of its values. Votes choose the candidates, and only those
-- are looked up. Most sources have a statement of their own, so one that is off is never planned or started.

@each source in linkers@
CREATE OR REPLACE FUNCTION cfdb._@source.name@_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, @source.vote_types@) LANGUAGE sql STABLE AS $$
    SELECT target, via, @source.weighed_votes@
    FROM (SELECT unnest(targets) AS target, unnest(weights) AS weight, via, @source.vote_names@
          FROM cfdb._@source.name@_links(r) link (via, targets, weights, @source.vote_names@)) votes
$$;
@end@

-- PostgreSQL refuses to overflow or underflow.
CREATE OR REPLACE FUNCTION cfdb._as_real(value float8) RETURNS real
LANGUAGE sql IMMUTABLE AS $$ SELECT (greatest(-1e30, least(value, 1e30)) + 1e-10 - 1e-10)::real $$;

-- The items that are `named`, and the `size` best others that have a vote, with the terms of their votes.
-- A rough pass picks twice as many by their promise: one weighted sum of the votes, of which it reads the
-- strongest third or thousand. Only the picked get a sum for each value. A null size takes all
-- that are `among` and `passing`, where those are given.
CREATE OR REPLACE FUNCTION cfdb._voted(
    r cfdb._request, named text[], skipped text[], size integer, among text[] DEFAULT NULL, passing jsonb DEFAULT NULL,
    OUT items text[], OUT logits float8[], OUT owned text[]
) LANGUAGE plpgsql STABLE @for_votes@ AS $$
DECLARE
    w float8[] := r.weights;
    promises real[];
BEGIN
    @each source in plain_voters@
    IF @source.is_on@ THEN
        SELECT items || array_agg(item_id), logits || array_agg(@source.vote_terms@), promises || array_agg(cfdb._as_real(@source.promise@))
        INTO items, logits, promises
        FROM (SELECT item_id COLLATE "C", @source.vote_sums@,
                     '@source.name@' = 'repeats' OR owned IS NOT NULL AND item_id COLLATE "C" IN (SELECT unnest(owned)) AS is_own
              FROM cfdb._@source.name@_votes(r) vote (item_id, via, @source.vote_names@) GROUP BY 1) v;
        IF '@source.name@' = 'repeats' THEN
            owned := items;
            named := named || CASE WHEN size IS NULL THEN owned END;
        END IF;
    END IF;
    @end@
    WITH links AS MATERIALIZED (
        @each source in linkers@
        SELECT targets COLLATE "C", weights, @source.promise@ AS promise, ARRAY[@source.factors@] AS factors
        FROM cfdb._@source.name@_links(r) v (via, targets, weights, @source.vote_names@) WHERE @source.is_on@
        @between@ UNION ALL @end@
    ), picked AS MATERIALIZED (
        -- Being named or skipped counts as a promise that no vote outweighs, which spares a join.
        SELECT target, sum(weight * promise) > 1e150 AS is_named
        FROM (SELECT unnest(targets) AS target, unnest(weights) AS weight, promise FROM (
                  SELECT targets[:reach], weights[:reach], promise
                  FROM (SELECT *, ceil(cardinality(targets) * (
                            SELECT CASE WHEN size IS NULL THEN 1 ELSE greatest(1 / 3::float8, 1000 / (sum(cardinality(targets)) + 1::float8)) END
                            FROM links))::integer AS reach FROM links OFFSET 0) measured
                  UNION ALL SELECT named, array_fill(1::real, ARRAY[cardinality(named)]), 1e200
                  UNION ALL SELECT skipped, array_fill(1::real, ARRAY[cardinality(skipped)]), -1e100
                  UNION ALL SELECT items, promises, 1 OFFSET 0) strongest) votes
        GROUP BY target
        HAVING CASE WHEN sum(weight * promise) > 0 THEN (passing ? target) IS NOT FALSE AND (among IS NULL OR target IN (SELECT unnest(among))) END
        ORDER BY sum(weight * promise) DESC, target LIMIT cardinality(named) + 2 * size
    )
    SELECT array_agg(item_id), array_agg(logit) INTO items, logits FROM (
        SELECT item_id, sum(logit) AS logit FROM (
            SELECT target AS item_id, 0::float8 AS logit, is_named FROM picked
            UNION ALL SELECT unnest(items), unnest(logits), NULL
            UNION ALL
            SELECT target, 0 @each source in linkers@ + @source.vote_terms@ @end@, NULL
            FROM (SELECT target, owned IS NOT NULL AND target IN (SELECT unnest(owned)) AS is_own, @link_sums@
                  FROM (SELECT unnest(targets) AS target, unnest(weights) AS weight, factors FROM links) votes
                  WHERE (target IN (SELECT target FROM picked)) IS TRUE GROUP BY target) v) terms
        GROUP BY item_id HAVING bool_or(is_named) IS NOT NULL
        ORDER BY bool_or(is_named) DESC, logit DESC, item_id LIMIT cardinality(named) + size) best;
END $$;

-- Adds to each item's logit the terms of the values that are looked up.
CREATE OR REPLACE FUNCTION cfdb._looked_up(r cfdb._request, owned text[], items text[], logits float8[]) RETURNS float8[]
LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    w float8[] := r.weights;
BEGIN
    @each source in lookups@
    IF @source.is_on@ THEN
        logits := ARRAY(
            SELECT logit + coalesce((SELECT @source.lookup_terms@ FROM (
                SELECT @source.lookup_totals@, is_own FROM cfdb._@source.name@_values(r, id) part (via, @source.lookup_names@) OFFSET 0) v), 0)
            FROM (SELECT id, logit, owned IS NOT NULL AND id IN (SELECT unnest(owned)) AS is_own
                  FROM (SELECT unnest(items) COLLATE "C" AS id, unnest(logits) AS logit) entry OFFSET 0) candidate);
    END IF;
    @end@
    RETURN logits;
END $$;
