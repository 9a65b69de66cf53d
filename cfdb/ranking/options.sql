CREATE TYPE cfdb._options AS (
    @each option in options@ "@option.name@" @option.sql_type@, @end@  -- from options.py
    condition jsonpath,  -- `where`, parsed
    unseen_by text,      -- a user whose items are hidden beyond `exclude`
    unfiltered boolean,  -- whether even items that are not on offer count
    lifted text[],       -- these two narrow the search of _ruled: one of these tags,
    capped jsonb[],      -- and none of these values of attributes
    passing jsonb        -- see _with_passing
);

-- Checks options and resolves the items that they name. Call it by name: an upgrade can add options
-- while a function that passes the earlier ones is waiting to run.
CREATE OR REPLACE FUNCTION cfdb._checked_options(@list_options@) RETURNS cfdb._options
LANGUAGE plpgsql STABLE AS $$
DECLARE
    o cfdb._options := (@each option in options@ @option.resolved@, @end@ cfdb._condition("where"), NULL, false, NULL, NULL, NULL);
    passed text := concat(@each option in options@ @option.check@ @between@,@end@);
BEGIN
    IF rank_by = 'rating' AND freshness + diversity > 0 THEN
        PERFORM cfdb._refuse('freshness and diversity would falsify a predicted rating; '
                             'leave them at 0 or rank by relevance');
    END IF;
    IF (boost, pin, max_per) IS NULL THEN
        RETURN o;
    END IF;
    RETURN cfdb._checked_rules(o);
END $$;

-- A comparison of a number with text is unknown, which counts as false.
CREATE OR REPLACE FUNCTION cfdb._meets(attributes jsonb, condition jsonpath) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT jsonb_path_match_tz(attributes, condition, silent => true) IS TRUE $$;

-- Whether the filters let an item with these tags and attributes through.
CREATE OR REPLACE FUNCTION cfdb._passes(tags text[], attributes jsonb, o cfdb._options) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (tags && o.tags) IS NOT FALSE AND (tags && o.lifted) IS NOT FALSE
       AND (tags && o.exclude_tags) IS NOT TRUE AND (attributes @> ANY (o.capped)) IS NOT TRUE
       AND (o.condition IS NULL OR cfdb._meets(attributes, o.condition))
$$;

-- An item whose first events wait for a fold has no row yet.
CREATE OR REPLACE FUNCTION cfdb._is_offered(id text, o cfdb._options)
RETURNS TABLE (offered boolean) LANGUAGE sql STABLE AS $$
    SELECT true WHERE o.unfiltered OR coalesce(
        o.passing ? id,
        (SELECT available AND cfdb._passes(tags, attributes, o) FROM cfdb.items WHERE item_id = id),
        cfdb._passes('{}', '{}', o) AND cfdb._awaits_row(id)) AND cfdb._has_seen(o.unseen_by, id) IS NOT TRUE
$$;

CREATE OR REPLACE FUNCTION cfdb._has_filters(o cfdb._options) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT num_nonnulls(o.tags, o.exclude_tags, o.condition, o.lifted, o.capped) > 0 $$;

-- Adds the items that pass, as the keys of an object, where one scan of the catalog costs less than
-- looking up thousands. The limits are cost caps, and change no list.
CREATE OR REPLACE FUNCTION cfdb._with_passing(o cfdb._options) RETURNS cfdb._options
LANGUAGE plpgsql STABLE SET enable_seqscan = on AS $$
DECLARE
    logged text[];  -- Among these are the items that have no row yet.
BEGIN
    IF NOT cfdb._has_filters(o) OR o.among IS NOT NULL OR o.passing IS NOT NULL
       OR (SELECT reltuples > 15000 OR pg_relation_size(oid) > 32e6 FROM pg_class WHERE oid = 'cfdb.items'::regclass) THEN
        RETURN o;
    ELSIF cfdb._passes('{}', '{}', o) THEN
        logged := cfdb._logged_items(501);
    END IF;
    IF cardinality(logged) > 500 THEN
        RETURN o;
    END IF;
    -- A few are also quicker to score as filler than to find among the popular.
    SELECT coalesce(jsonb_object_agg(item_id, true), '{}'), CASE WHEN count(*) <= 300 THEN coalesce(array_agg(item_id), '{}') END
    INTO o.passing, o.among
    FROM (SELECT item_id FROM cfdb.items WHERE available AND cfdb._passes(tags, attributes, o)
          UNION ALL SELECT id FROM unnest(logged) id, cfdb._is_offered(id, o)) passed;
    RETURN o;
END $$;

CREATE OR REPLACE FUNCTION cfdb._logged_items(most integer) RETURNS text[]
LANGUAGE plpgsql STABLE @by_index@ AS $$
BEGIN
    RETURN ARRAY(SELECT item_id FROM cfdb._changes WHERE item_id > ''
                 UNION ALL SELECT item_id FROM cfdb._event_log WHERE user_id >= '' LIMIT most);
END $$;

CREATE OR REPLACE FUNCTION cfdb._awaits_row(id text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM cfdb._moments WHERE item_id = id) AND NOT EXISTS (SELECT FROM cfdb.item_aliases WHERE alias = id);
END $$;
