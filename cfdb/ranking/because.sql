-- For each target, the item of the history that counts most toward it, or failing that the one whose text
-- is most like its own. A reason counts 0.7 as much for each time that it has been given above.
CREATE OR REPLACE FUNCTION cfdb._reasons(r cfdb._request, targets text[]) RETURNS text[]
LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    choices jsonb;
    reasons text[] := '{}';
    target text;
BEGIN
    SELECT jsonb_object_agg(item_id, vias) INTO choices FROM (
        SELECT item_id, jsonb_object_agg(via, term) AS vias FROM (
            SELECT item_id, via, sum(term) AS term FROM cfdb._vote_terms(r, targets)
            WHERE via IS NOT NULL AND kind <> 'user' GROUP BY item_id, via) terms
        WHERE term > 0 GROUP BY item_id) targeted;
    FOREACH target IN ARRAY targets LOOP
        reasons := array_append(reasons, coalesce(
            (SELECT key FROM jsonb_each(choices -> target)
             ORDER BY value::float8 * 0.7::float8 ^ least(cardinality(array_positions(reasons, key)), 50) DESC, key COLLATE "C" LIMIT 1),
            cfdb._most_alike_liked(r, target)));
    END LOOP;
    RETURN reasons;
END $$;

CREATE OR REPLACE FUNCTION cfdb._most_alike_liked(r cfdb._request, target text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT item_id FROM cfdb._alike_in_text(target, 20)
            WHERE r.terms IS NOT NULL AND cosine >= 0.3
              AND r.ratings[array_position(r.items, item_id)] > CASE WHEN r.implicit THEN 0 ELSE r.neutral END LIMIT 1);
END $$;

-- For each item, in order, the one in the user's history that it is offered because of, or null.
CREATE OR REPLACE FUNCTION cfdb.because(user_id text, item_ids text[]) RETURNS TABLE (item_id text, because text)
LANGUAGE plpgsql STABLE ROWS 10 @definer@ @by_index@ AS $$
DECLARE
    reasons text[];
BEGIN
    PERFORM cfdb._check_range(coalesce(cardinality(item_ids), 0), 0, 1000, 'the number of item_ids');
    reasons := cfdb._reasons(cfdb._with_ranker(cfdb._user_request(cfdb._checked_id(user_id, 'user_id'), cfdb._checked_options())),
                             coalesce(cfdb._items(item_ids, 'item_ids'), '{}'));
    RETURN QUERY SELECT * FROM unnest(item_ids, reasons);
END $$;

CREATE OR REPLACE FUNCTION cfdb._user_list_with_reasons(asker text, n integer, o cfdb._options)
RETURNS TABLE (item_id text, score float8, source text, rank integer, because text) LANGUAGE plpgsql STABLE ROWS 10 AS $$
DECLARE
    plain cfdb._options := o;
    r cfdb._request;
    list record;
    reasons text[];
BEGIN
    plain.method := 'hybrid';
    plain.rank_by := 'relevance';
    r := cfdb._with_ranker(cfdb._user_request(asker, plain));
    SELECT array_agg(page.item_id) AS items, array_agg(page.score) AS scores, array_agg(page.source) AS sources,
           array_agg(page.rank) AS ranks INTO list
    FROM cfdb._page(CASE WHEN (o.method, o.rank_by) = (plain.method, plain.rank_by) THEN r ELSE cfdb._user_request(asker, o) END, n, o) page;
    reasons := cfdb._reasons(r, coalesce(list.items, '{}'));
    RETURN QUERY SELECT * FROM unnest(list.items, list.scores, list.sources, list.ranks, reasons);
END $$;

-- `recommend_many` with a reason for each row.
CREATE OR REPLACE FUNCTION cfdb.recommend_with_reasons(user_ids text[] DEFAULT NULL, n integer DEFAULT 10, @list_options@)
RETURNS TABLE (user_id text, item_id text, score float8, source text, rank integer, because text)
LANGUAGE plpgsql STABLE @definer@ @by_index@ AS $$
BEGIN
    RETURN QUERY SELECT asker, list.* FROM cfdb._askers(user_ids) asker,
                 cfdb._user_list_with_reasons(asker, n, (SELECT @given_list_options@)) list;
END $$;
