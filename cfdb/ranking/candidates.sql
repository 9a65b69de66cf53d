-- Each source's summed votes for each item, and what they add to a rough score.
CREATE OR REPLACE FUNCTION cfdb._voted(r cfdb._request, w float8[])
RETURNS TABLE (item_id text, source integer, promise float8, votes float8[]) LANGUAGE sql STABLE AS $$
    @each source in voters@
    SELECT item_id COLLATE "C", @source.number@, @source.promise@, ARRAY[@source.vote_sums@]
    FROM cfdb._@source.name@_votes(r) vote (item_id, via, @source.vote_names@)
    WHERE @source.is_on@ GROUP BY 1
    @between@ UNION ALL @end@
$$;

-- All values of the candidates: those `named`, and the 60 others that promise most. If `is_filtered`, they
-- are of every item that has a vote or is named, and passes the filters.
CREATE OR REPLACE FUNCTION cfdb._valued(r cfdb._request, w float8[], named text[], o cfdb._options, is_filtered boolean)
RETURNS TABLE (item_id text, promise float8 @each value in values@, @value.name@ float8 @end@)
LANGUAGE sql STABLE AS $$
    WITH voted AS MATERIALIZED (
        SELECT * FROM cfdb._voted(r, w) WHERE NOT is_filtered OR (o.passing ? item_id) IS NOT FALSE
    ), chosen AS MATERIALIZED (
        (SELECT item_id FROM (SELECT item_id, sum(promise) AS promise FROM voted WHERE NOT is_filtered GROUP BY item_id) rough
         WHERE CASE WHEN promise > 0 THEN item_id NOT IN (SELECT unnest(named || r.items || r.hidden)) END
         ORDER BY promise DESC, item_id LIMIT 60)
        UNION ALL SELECT unnest(named) WHERE NOT is_filtered
        UNION ALL
        SELECT item_id FROM (SELECT item_id FROM voted WHERE is_filtered UNION SELECT unnest(named) WHERE is_filtered) known
        WHERE CASE WHEN item_id NOT IN (SELECT unnest(o.exclude)) AND (o.among IS NULL OR item_id IN (SELECT unnest(o.among)))
                   THEN EXISTS (SELECT FROM cfdb._is_offered(known.item_id, o) OFFSET 0) END
    )
    SELECT item_id, promise @each value in values@, @value.name@ @end@
    FROM (SELECT item_id, sum(promise) AS promise, @pivoted_votes@
          FROM (SELECT * FROM voted WHERE (item_id IN (TABLE chosen)) IS TRUE
                UNION ALL SELECT item_id, 0, 0, NULL FROM chosen) parts
          GROUP BY item_id) candidate
    @each source in lookups@
    CROSS JOIN LATERAL (SELECT @source.lookup_sums@ FROM cfdb._@source.name@_values(r, item_id) part (via, @source.lookup_names@)
                        WHERE @source.is_on@) @source.name@_values @end@
    OFFSET 0
$$;
