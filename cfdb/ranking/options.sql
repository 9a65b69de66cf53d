-- The options of a list, from options.py, and a user whose items are hidden beyond `exclude`.
CREATE TYPE cfdb._options AS (@each option in options@ "@option.name@" @option.sql_type@, @end@ unseen_by text);

-- Checks options and resolves the items that they name. Call it by name: an upgrade can add options
-- while a function that passes the earlier ones is waiting to run.
CREATE OR REPLACE FUNCTION cfdb._checked_options(@list_options@) RETURNS cfdb._options
LANGUAGE plpgsql STABLE AS $$
DECLARE
    o cfdb._options := (@each option in options@ @option.resolved@, @end@ NULL);
    passed text := concat(@each option in options@ @option.check@ @between@,@end@);
BEGIN
    IF rank_by = 'rating' AND freshness + diversity > 0 THEN
        PERFORM cfdb._refuse('freshness and diversity would falsify a predicted rating; '
                             'leave them at 0 or rank by relevance');
    END IF;
    RETURN o;
END $$;

CREATE OR REPLACE FUNCTION cfdb._is_offered(id text, wanted_tags text[], unseen_by text DEFAULT NULL)
RETURNS TABLE (offered boolean) LANGUAGE sql STABLE AS $$
    SELECT offered FROM (
        SELECT available AND (wanted_tags IS NULL OR tags && wanted_tags) AS offered
        FROM cfdb._catalog WHERE item_id = id LIMIT 1) item
    WHERE offered AND cfdb._has_seen(unseen_by, id) IS NOT TRUE
$$;
