-- Every source's weighted votes, one by one.
CREATE OR REPLACE FUNCTION cfdb._votes(r cfdb._request)
RETURNS TABLE (item_id text, kind text, via text, contribution float8) LANGUAGE sql STABLE AS $$
    @each source in sources@
    SELECT item_id COLLATE "C", '@source.kind@', via COLLATE "C", value * (r.weights -> '@source.name@')::float8
    FROM cfdb._@source.name@_votes(r) WHERE r.weights -> '@source.name@' <> '0'
    @between@ UNION ALL @end@
$$;

-- The same, summed by item. A constant `only_source` spares the call setting up the others.
CREATE OR REPLACE FUNCTION cfdb._vote_totals(r cfdb._request, only_source text DEFAULT NULL)
RETURNS TABLE (item_id text, votes float8) LANGUAGE sql STABLE AS $$
    SELECT item_id, sum(vote) FROM (
        @each source in sources@
        SELECT item_id COLLATE "C",
               CASE WHEN only_source IS NULL THEN value * (SELECT (r.weights -> '@source.name@')::float8) ELSE value END AS vote
        FROM cfdb._@source.name@_votes(r)
        WHERE coalesce(only_source = '@source.name@', r.weights -> '@source.name@' <> '0')
        @between@ UNION ALL @end@
    ) votes GROUP BY item_id
$$;

-- Gives the sources of the request's method their weights.
CREATE OR REPLACE FUNCTION cfdb._blend_relevance(r cfdb._request) RETURNS cfdb._request
LANGUAGE plpgsql STABLE AS $$
DECLARE
    size float8 := cardinality(r.items);
BEGIN
    IF r.method = 'baseline' THEN
        RETURN r;
    ELSIF NOT r.warm THEN
        -- Nothing is liked yet: what is popular now, less the look-alikes of any dislikes.
        r.weights := jsonb_build_object('trending', (r.method = 'hybrid')::integer, 'item', 10);
    ELSIF r.method <> 'hybrid' THEN
        r.weights := jsonb_build_object(r.method, 1);
    ELSE
        r.weights := @fixed_weights@ || coalesce(
            (SELECT jsonb_build_object('linear', 1, 'new_items', 1, 'user', user_relevance,
                                       'popularity', popular_relevance + newcomer_relevance / size)
             FROM cfdb._model WHERE singleton AND signal_power IS NOT NULL),
            jsonb_build_object('user', 1, 'item', 1 / size, 'popularity', 1 / size));
    END IF;
    RETURN CASE WHEN r.weights -> 'user' <> '0' THEN cfdb._with_neighbors(r) ELSE r END;
END $$;
