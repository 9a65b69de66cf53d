-- An item's word stems, and its tags behind a #. A word counts for less in a description.
CREATE OR REPLACE FUNCTION cfdb._terms_of(item cfdb.items) RETURNS TABLE (term text, emphasis float8)
LANGUAGE sql STABLE AS $$
    SELECT term COLLATE "C", sum(emphasis) FROM (
        SELECT unnest(tsvector_to_array(to_tsvector('english', left(item.title, 500)))), 1::float8
        UNION ALL SELECT lexeme, 0.3 * sqrt(cardinality(positions)) FROM unnest(to_tsvector('english', left(item.description, 3000)))
        UNION ALL SELECT DISTINCT '#' || left(tag, 100), 1::float8 FROM unnest(item.tags[:20]) tag WHERE tag IS NOT NULL
    ) found (term, emphasis) WHERE octet_length(term) <= @max_id_bytes@ GROUP BY 1
$$;

-- These items' 16 weightiest terms, as unit vectors, and then with no weight their other terms. `n` counts
-- the items that hold a term, these included. A term that only one holds matches nothing, so it comes last.
CREATE OR REPLACE FUNCTION cfdb._weighed_terms(ids text[])
RETURNS TABLE (item_id text, term text, n bigint, weight float8) LANGUAGE sql STABLE AS $$
    SELECT item_id, term, n, weight / sqrt(sum(weight * weight) OVER (PARTITION BY item_id))
    FROM (SELECT item_id, term, n,
                 CASE WHEN row_number() OVER (PARTITION BY item_id ORDER BY n = 1, weight DESC, term) <= 16 THEN weight END AS weight
          FROM (SELECT *, emphasis * ln((1 + greatest(n, cardinality(ids) + coalesce((SELECT n FROM cfdb._term_items WHERE term = ''), 0)))
                                        / n::float8) AS weight
                FROM (SELECT item_id, term, emphasis,
                             count(*) OVER (PARTITION BY term)
                             + coalesce((SELECT n FROM cfdb._term_items known WHERE known.term = found.term), 0) AS n
                      FROM cfdb.items item, cfdb._terms_of(item) found WHERE item_id = ANY (ids)) counted) weighed) kept
$$;

-- Adds new or changed items to the index. A term lists 100 items, the latest additions first.
-- Needs the upkeep lock.
CREATE OR REPLACE FUNCTION cfdb._index_text(ids text[], is_provisional boolean DEFAULT true) RETURNS void
LANGUAGE plpgsql @by_index@ SET work_mem = '64MB' AS $$
BEGIN
    DELETE FROM cfdb._item_terms WHERE item_id = ANY (ids);
    DELETE FROM cfdb._arrivals WHERE item_id = ANY (ids);
    WITH weighed AS MATERIALIZED (
        SELECT * FROM cfdb._weighed_terms(ids)
    ), vectors AS (
        INSERT INTO cfdb._item_terms
        SELECT item_id, is_provisional, array_agg(weight), array_agg(term) FROM weighed WHERE weight > 0 GROUP BY item_id
        RETURNING 1
    )
    INSERT INTO cfdb._term_items AS known
    SELECT term, max(n), coalesce((array_agg(weight) FILTER (WHERE weight > 0))[:100], '{}'),
           coalesce((array_agg(item_id) FILTER (WHERE weight > 0))[:100], '{}')
    FROM (SELECT * FROM weighed ORDER BY term, weight DESC, item_id) sorted GROUP BY term
    UNION ALL
    SELECT '', count(*) + coalesce((SELECT n FROM cfdb._term_items WHERE term = ''), 0), '{}', '{}' FROM vectors HAVING count(*) > 0
    ON CONFLICT (term) DO UPDATE SET n = excluded.n, (weights, items) = (
        SELECT (excluded.weights || array_agg(weight))[:100], (excluded.items || array_agg(id))[:100]
        FROM unnest(known.weights, known.items) earlier (weight, id) WHERE id <> ALL (excluded.items));
    PERFORM cfdb._note_arrivals(ids, is_provisional);
    UPDATE cfdb._global_totals SET edition = edition + 1 WHERE singleton;
END $$;

-- An item is new for 30 days of the data's time. One that is dated later than that, as when a catalog is
-- loaded beside old data, is new only until the next build.
CREATE OR REPLACE FUNCTION cfdb._note_arrivals(ids text[], however_late boolean) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    latest timestamptz := coalesce((cfdb._time_span()).latest, now());
BEGIN
    INSERT INTO cfdb._arrivals
    SELECT item_id, weights, targets
    FROM (SELECT item_id FROM (
              SELECT item_id FROM (SELECT item_id, created_at FROM cfdb.items WHERE item_id = ANY (ids) OFFSET 0) changed
              WHERE created_at > latest - interval '30 days' AND (however_late OR created_at < latest + interval '30 days')
              ORDER BY created_at DESC, item_id OFFSET 0) young
          WHERE cfdb._has_little_feedback(item_id) LIMIT 50) newest,
         LATERAL (SELECT array_agg(cosine), array_agg(alike.item_id) FROM cfdb._alike_in_text(newest.item_id, 20) alike
                  WHERE cosine >= 0.5 HAVING count(*) > 0) found (weights, targets);
    DELETE FROM cfdb._arrivals WHERE item_id IN (
        SELECT item_id FROM cfdb._arrivals JOIN cfdb.items USING (item_id) ORDER BY created_at DESC, item_id OFFSET 50);
END $$;

CREATE OR REPLACE FUNCTION cfdb._has_little_feedback(id text) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT NOT EXISTS (SELECT FROM cfdb._item_totals WHERE item_id = id AND (n >= 5 OR likes < n - likes)) $$;

-- A build's step: weighs all text afresh if any has changed. Returns about how many bytes it wrote.
CREATE OR REPLACE FUNCTION cfdb._reindex_text() RETURNS bigint
LANGUAGE plpgsql @by_scan@ AS $$
DECLARE
    described text[] := ARRAY(SELECT item_id FROM cfdb.items WHERE title <> '' OR description <> '' OR tags <> '{}');
BEGIN
    DELETE FROM cfdb._arrivals WHERE true;
    IF cardinality(described) = coalesce((SELECT n FROM cfdb._term_items WHERE term = ''), 0)
       AND NOT EXISTS (SELECT FROM cfdb._item_terms WHERE provisional) THEN
        PERFORM cfdb._note_arrivals(described, false);
        RETURN 0;
    END IF;
    DELETE FROM cfdb._item_terms WHERE true;
    DELETE FROM cfdb._term_items WHERE true;
    PERFORM cfdb._index_text(described, false);
    UPDATE cfdb._term_items SET n = cardinality(described) WHERE term = '';
    RETURN 600 * cardinality(described);
END $$;

CREATE OR REPLACE FUNCTION cfdb._log_text() RETURNS trigger
LANGUAGE plpgsql @definer@ AS $$
BEGIN
    IF NOT cfdb._restoring() THEN
        PERFORM cfdb._log_notice('text', 'text', ARRAY[NEW.item_id]);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER log_first_text AFTER INSERT ON cfdb.items
FOR EACH ROW WHEN (NEW.title <> '' OR NEW.description <> '' OR NEW.tags <> '{}') EXECUTE FUNCTION cfdb._log_text();

CREATE OR REPLACE TRIGGER log_text AFTER UPDATE ON cfdb.items
FOR EACH ROW WHEN ((NEW.item_id, NEW.title, NEW.description, NEW.tags) IS DISTINCT FROM (OLD.item_id, OLD.title, OLD.description, OLD.tags))
EXECUTE FUNCTION cfdb._log_text();
