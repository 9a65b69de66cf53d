-- The ranker of `hybrid`. fragments.py writes out what depends on the sources, and ranker.py learns
-- the weights.

-- Each value's numbers for this asker: 1 / scale, the weights of the three parts of _term, and its weight
-- in picking candidates.
CREATE OR REPLACE FUNCTION cfdb._weights_for(r cfdb._request) RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    length float8 := (ln(1 + least(cardinality(r.items), 1000)) - 2.5) / 2;
    vague integer := (CASE WHEN r.span IS NULL THEN cardinality(r.items) <= 5
                          ELSE (r.times[1] >= r.active_since) IS NOT TRUE END)::integer;
    w float8[] := @first_weights@;
    last integer;
    learned float8[];
BEGIN
    FOR last, learned IN
        SELECT 5 * array_position(@value_names@, value),
               ARRAY[1 / scale, weights[1] + weights[2] * length + weights[3] * vague, weights[4], weights[5] + weights[6] * vague, finds]
        FROM cfdb._ranker WHERE list = r.list
    LOOP
        CONTINUE WHEN last IS NULL;
        w[last - 4:last] := learned;
    END LOOP;
    RETURN w;
END $$;

-- Switches the sources on, and gathers the candidates that they propose.
CREATE OR REPLACE FUNCTION cfdb._with_ranker(r cfdb._request) RETURNS cfdb._request
LANGUAGE plpgsql STABLE @for_votes@ AS $$
DECLARE
    named text[];
    repeats text[];
BEGIN
    IF r.sources IS NOT NULL THEN
        RETURN r;
    END IF;
    r.weights := cfdb._weights_for(r);
    IF r.list <> 'again' THEN
        r := cfdb._with_terms(r);
    END IF;
    r.mean := coalesce((SELECT coalesce(rest.mean, total::float8 / nullif(n, 0))
                        FROM cfdb._global_totals, cfdb._mean_of_the_rest rest WHERE singleton AND NOT r.implicit), r.mean);
    IF r.list = 'recommend' AND NOT r.implicit AND cardinality(r.items) >= 10 THEN
        r := cfdb._with_predictor(r);
    END IF;
    r.sources := array_remove(ARRAY[
        @each source in ranker_sources@ CASE WHEN @source.runs@ THEN '@source.name@' END @between@,@end@], NULL);
    IF 'user' = ANY (r.sources) THEN
        r := cfdb._with_neighbors(r);
    END IF;
    IF 'hot' = ANY (r.sources) THEN
        r := cfdb._with_unfolded_heat(r);
    END IF;
    r.arrival := CASE r.list WHEN 'recommend' THEN cfdb._best_arrival(r) END;
    r.proposed := array_remove(ARRAY[r.arrival], NULL);
    @each source in proposers@
    IF @source.is_on@ AND r.list <> 'again' THEN
        named := ARRAY(SELECT item_id FROM cfdb._@source.name@_proposals(r));
        IF '@source.name@' = 'repeats' THEN
            repeats := named;
        ELSE
            r.proposed := r.proposed || named;
        END IF;
    END IF;
    @end@
    -- What the asker has had before is a candidate only as a repeat.
    r.proposed := repeats || ARRAY(SELECT unnest(r.proposed) COLLATE "C" EXCEPT SELECT unnest(r.items || r.hidden || repeats));
    RETURN r;
END $$;

-- What one value adds. The first curve is nearly straight up to the usual size, and the second is
-- nearly a logarithm. The asker's own items have a weight of their own.
CREATE OR REPLACE FUNCTION cfdb._term(
    value float8, is_own boolean, inverse_scale float8, plain float8, for_own float8, sharp float8
) RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN value <> 0 THEN CASE WHEN is_own THEN plain + for_own ELSE plain END * asinh(value * inverse_scale)
                                     + sharp * asinh(20 * value * inverse_scale) ELSE 0 END
$$;

-- The best 50 candidates, which no filter changes, and the logarithm of the sum that makes scores
-- shares. A new item that fits the asker takes the sixth place, or it might never be seen.
CREATE OR REPLACE FUNCTION cfdb._shortlist(r cfdb._request, OUT items text[], OUT logits float8[], OUT log_total float8)
LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    scored record := cfdb._voted(r, r.proposed, r.items || r.hidden, greatest(60 - cardinality(r.proposed), 40));
    place integer;
BEGIN
    logits := cfdb._looked_up(r, scored.owned, scored.items, scored.logits);
    SELECT coalesce(array_agg(id), '{}'), coalesce(array_agg(logit), '{}'), coalesce(round(1e6 * ln(sum(cfdb._share(logit, 0)))) / 1e6, 0)
    INTO items, logits, log_total
    FROM (SELECT unnest(scored.items) COLLATE "C" AS id, cfdb._rounded(unnest(logits)) AS logit ORDER BY 2 DESC, 1) ranked;
    IF r.list = 'similar' THEN
        log_total := 4.5;  -- about the most that a pair can have, so that scores compare across items
    ELSIF r.list = 'together' THEN
        -- Past the fourth, each further variant of what is in the cart goes further down.
        SELECT coalesce(array_agg(id), '{}'), coalesce(array_agg(logit), '{}') INTO items, logits FROM (
            SELECT id, logit - CASE WHEN is_variant THEN 2 * greatest(count(*) FILTER (WHERE is_variant) OVER (ORDER BY turn) - 4, 0) ELSE 0 END AS logit
            FROM unnest(items, logits) WITH ORDINALITY entry (id, logit, turn),
                 LATERAL (SELECT coalesce(sum(recent) > 0.3, false) AS is_variant FROM cfdb._text_values(r, id) WHERE r.terms IS NOT NULL) alike
            ORDER BY 2 DESC, id COLLATE "C") varied;
    END IF;
    place := array_position(items, r.arrival);
    IF place > 6 AND logits[5] > logits[6] THEN
        items := items[:5] || items[place] || items[6:place - 1] || items[place + 1:];
        logits := logits[:5] || (logits[5] + logits[6]) / 2 || logits[6:place - 1] || logits[place + 1:];
    END IF;
    items := items[:50];
    logits := logits[:50];
END $$;

CREATE OR REPLACE FUNCTION cfdb._share(logit float8, log_total float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT exp(greatest(-300, least(logit - log_total, 300))) $$;

-- The best `size` items off the shortlist. They keep their order, but stay below its last.
CREATE OR REPLACE FUNCTION cfdb._rank_the_rest(
    r cfdb._request, o cfdb._options, size integer, lowest float8, log_total float8
) RETURNS cfdb._ranked[] LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    scored record := cfdb._voted(r, r.proposed || cfdb._text_fitting(r), '{}', NULL, o.among, o.passing);
    ceiling float8 := coalesce(lowest - 0.01, 'Infinity');
    items text[];
    logits float8[];
BEGIN
    SELECT array_agg(id), array_agg(logit) INTO items, logits
    FROM (SELECT unnest(scored.items) COLLATE "C" AS id, unnest(scored.logits) AS logit) entry
    WHERE CASE WHEN id NOT IN (SELECT unnest(o.exclude)) THEN EXISTS (SELECT FROM cfdb._is_offered(id, o) OFFSET 0) END;
    logits := cfdb._looked_up(r, scored.owned, items, logits);
    RETURN ARRAY(
        SELECT (id, score, cfdb._source_of(r))::cfdb._ranked
        FROM (SELECT id, cfdb._share(CASE WHEN logit <= ceiling THEN logit ELSE lowest - 0.01 / (1 + logit - ceiling) END, log_total) AS score
              FROM (SELECT unnest(items) AS id, cfdb._rounded(unnest(logits)) AS logit) rest
              ORDER BY score DESC, id COLLATE "C" LIMIT size) best);
END $$;

CREATE OR REPLACE FUNCTION cfdb._source_of(r cfdb._request) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN r.warm THEN r.method ELSE 'baseline' END $$;

-- Keeps the shortlist in a request for the ranker, so that it can be ranked again under other filters.
CREATE OR REPLACE FUNCTION cfdb._with_shortlist(r cfdb._request) RETURNS cfdb._request
LANGUAGE plpgsql STABLE AS $$
DECLARE
    short record;
BEGIN
    IF r.sources IS NOT NULL AND r.listed IS NULL THEN
        short := cfdb._shortlist(r);
        r.listed := ARRAY(SELECT (id, cfdb._share(logit, short.log_total), cfdb._source_of(r))::cfdb._ranked
                          FROM (SELECT unnest(short.items) AS id, unnest(short.logits) AS logit) entry);
        r.log_total := short.log_total;
        r.lowest_logit := short.logits[cardinality(short.logits)];
    END IF;
    RETURN r;
END $$;

-- The best `size` items by the ranker, and then filler.
CREATE OR REPLACE FUNCTION cfdb._rank_by_ranker(r cfdb._request, o cfdb._options, size integer)
RETURNS cfdb._ranked[] LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    best cfdb._ranked[];
BEGIN
    r := cfdb._with_shortlist(r);
    best := cfdb._first_offered(r.listed, o, size);
    IF cardinality(best) < size THEN
        o.exclude := o.exclude || ARRAY(SELECT item_id FROM unnest(r.listed));
        o := cfdb._with_passing(o);
        best := best || cfdb._rank_the_rest(r, o, size - cardinality(best), r.lowest_logit, r.log_total);
    END IF;
    IF cardinality(best) < size AND cfdb._has_filler(r) THEN
        o.exclude := o.exclude || ARRAY(SELECT item_id FROM unnest(best));
        best := best || cfdb._rank_by_votes(r, o, size - cardinality(best));
    END IF;
    RETURN best;
END $$;
