-- A list by one source alone. Its votes are the scores.
CREATE OR REPLACE FUNCTION cfdb._votes(r cfdb._request, only_source text)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE sql STABLE AS $$
    @each source in lone_sources@
    SELECT item_id COLLATE "C", via COLLATE "C", value FROM cfdb._@source.name@_votes(r) vote (item_id, via, value)
    WHERE only_source = '@source.name@'
    @between@ UNION ALL @end@
$$;

-- Readies the request for its method.
CREATE OR REPLACE FUNCTION cfdb._for_relevance(r cfdb._request) RETURNS cfdb._request
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF r.method = 'hybrid' THEN
        RETURN cfdb._with_ranker(r);
    ELSIF r.method <> 'baseline' THEN
        -- Where nothing is liked yet: what is popular, less the look-alikes of any dislikes.
        r.lone_source := CASE WHEN r.warm THEN r.method ELSE 'item' END;
        r.lone_weight := CASE WHEN r.warm THEN 1 ELSE 10 END;
    END IF;
    RETURN CASE WHEN r.lone_source = 'user' THEN cfdb._with_neighbors(r) ELSE r END;
END $$;
