-- The newest tagged items on offer. Only the partial index has this order, so no plan walks
-- through untagged items.
CREATE OR REPLACE FUNCTION cfdb._newest_tagged(size integer) RETURNS TABLE (item_id text, tags text[])
LANGUAGE sql STABLE AS $$
    SELECT item_id, tags FROM cfdb.items WHERE available AND tags <> '{}'
    ORDER BY created_at DESC, item_id DESC LIMIT size
$$;

-- The tags of an item that count. The cap bounds the cost of a call.
CREATE OR REPLACE FUNCTION cfdb._leading_tags(tags text[]) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$ SELECT tags[:20] $$;

-- For train.py.
CREATE OR REPLACE FUNCTION cfdb._survey_tags() RETURNS text[] LANGUAGE sql @by_scan@ AS $$
    INSERT INTO cfdb._tag_sizes
    SELECT tag, count(*) FROM cfdb.items, unnest(cfdb._leading_tags(tags)) tag
    WHERE available AND octet_length(tag) <= @max_id_bytes@ GROUP BY tag;
    SELECT ARRAY(
        SELECT item_id FROM cfdb._newest_tagged(NULL) item
        WHERE NOT EXISTS (SELECT FROM cfdb._item_totals WHERE item_id = item.item_id) LIMIT 200);
$$;

-- How many items hold each tag, for tags that no build has counted. A large catalog is sampled.
CREATE OR REPLACE FUNCTION cfdb._sampled_tag_sizes() RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_object_agg(tag, size * greatest(1, (SELECT items / 2000.0 FROM cfdb._global_totals)))
    FROM (SELECT tag, count(*) AS size
          FROM cfdb._newest_tagged(2000), unnest(cfdb._leading_tags(tags)) tag
          WHERE tag IS NOT NULL GROUP BY tag) sample
$$;

-- For each wanted tag, roughly the share of its items that the asker likes.
CREATE OR REPLACE FUNCTION cfdb._tag_affinities(r cfdb._request, wanted text[]) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(tag, liking / (2 + greatest(rated, coalesce(
                   (SELECT size FROM cfdb._tag_sizes known WHERE known.tag = own.tag),
                   ((SELECT cfdb._sampled_tag_sizes()) ->> tag)::float8))))
        FROM (SELECT tag, sum(seed.liking) AS liking, count(*) AS rated
              FROM cfdb._strongest(r, NULL) seed,
                   unnest((SELECT cfdb._leading_tags(tags) FROM cfdb.items WHERE item_id = seed.id)) tag
              GROUP BY tag) own
        WHERE (tag IN (SELECT unnest(wanted))) IS TRUE);
END $$;

-- Tags vote for items with under five ratings: the newest, the unrated, and those in `among`.
-- Ratings take over as they come, and bad ones sooner.
CREATE OR REPLACE FUNCTION cfdb._tags_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
BEGIN
    IF NOT EXISTS (SELECT FROM cfdb._newest_tagged(1)) THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH tagged AS MATERIALIZED (
        SELECT item_id, tag, weight
        FROM (SELECT item_id, cfdb._leading_tags(tags) AS tags,
                     coalesce((SELECT CASE WHEN n < 5 THEN (1 + likes) / (1 + n::float8) ^ 2 ELSE 0 END
                               FROM cfdb._item_totals WHERE item_id = item.item_id), 1)
                     / sqrt(cardinality(cfdb._leading_tags(tags))) AS weight
              FROM (SELECT * FROM cfdb._newest_tagged(200)
                    UNION
                    SELECT item_id, tags FROM cfdb.items
                    WHERE item_id = ANY (r.among || (SELECT unrated_items FROM cfdb._model WHERE singleton))) item
              WHERE tags <> '{}' OFFSET 0) weighted, unnest(tags) tag
        WHERE weight > 0
    )
    SELECT * FROM (
        SELECT item_id, tag, weight * ((SELECT cfdb._tag_affinities(r, ARRAY(SELECT tag FROM tagged))) ->> tag)::float8
        FROM tagged OFFSET 0) votes (item_id, tag, vote)
    WHERE vote <> 0;
END $$;
