-- The options of a list, from options.py; a user whose items are hidden beyond `exclude`; and whether even
-- items that are not on offer count.
CREATE TYPE cfdb._options AS (@each option in options@ "@option.name@" @option.sql_type@, @end@ unseen_by text, unfiltered boolean);

-- Checks options and resolves the items that they name. Call it by name: an upgrade can add options
-- while a function that passes the earlier ones is waiting to run.
CREATE OR REPLACE FUNCTION cfdb._checked_options(@list_options@) RETURNS cfdb._options
LANGUAGE plpgsql STABLE AS $$
DECLARE
    o cfdb._options := (@each option in options@ @option.resolved@, @end@ NULL, false);
    passed text := concat(@each option in options@ @option.check@ @between@,@end@);
BEGIN
    IF rank_by = 'rating' AND freshness + diversity > 0 THEN
        PERFORM cfdb._refuse('freshness and diversity would falsify a predicted rating; '
                             'leave them at 0 or rank by relevance');
    END IF;
    RETURN o;
END $$;

-- An item whose first events wait for a fold has no row yet.
CREATE OR REPLACE FUNCTION cfdb._is_offered(id text, o cfdb._options)
RETURNS TABLE (offered boolean) LANGUAGE sql STABLE AS $$
    SELECT true WHERE o.unfiltered OR cfdb._has_seen(o.unseen_by, id) IS NOT TRUE AND coalesce(
        (SELECT available AND (o.tags IS NULL OR tags && o.tags) FROM cfdb.items WHERE item_id = id),
        o.tags IS NULL AND cfdb._awaits_row(id))
$$;

CREATE OR REPLACE FUNCTION cfdb._awaits_row(id text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM cfdb._moments WHERE item_id = id) AND NOT EXISTS (SELECT FROM cfdb.item_aliases WHERE alias = id);
END $$;
