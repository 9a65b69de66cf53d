-- The keys of a transaction's first new rows wait for its commit in a setting, which costs no WAL and
-- rolls back as a row would. One entry stands in for them: if they are lost, the table is read again.

-- Returns false if there is no room.
CREATE OR REPLACE FUNCTION cfdb._hold_key(follow integer, key jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    setting text := 'cfdb_@schema_key@.held_' || follow;
    held text := coalesce(current_setting(setting, true), '');
BEGIN
    IF octet_length(held) > 8000 THEN
        RETURN false;
    ELSIF held = '' THEN
        INSERT INTO cfdb._inbox (follow, kind, deferred, writer) VALUES (follow, 'table', true, txid_current());
    END IF;
    RETURN set_config(setting, concat(held, ',[', key, ',', to_json(clock_timestamp()), ']'), true) <> '';
END $$;

CREATE OR REPLACE FUNCTION cfdb._take_held_keys(holder integer) RETURNS SETOF cfdb._inbox
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    setting text := 'cfdb_@schema_key@.held_' || holder;
    held text := current_setting(setting, true);
BEGIN
    IF held <> '' THEN
        PERFORM set_config(setting, '', true);
        DELETE FROM cfdb._inbox WHERE ctid = (
            SELECT ctid FROM cfdb._inbox WHERE deferred AND follow = holder AND kind = 'table' AND logged_at >= now()
              AND writer = txid_current() LIMIT 1);
        RETURN QUERY
        SELECT entry.* FROM jsonb_array_elements(('[' || substr(held, 2) || ']')::jsonb) pair,
             CAST(pair ->> 1 AS timestamptz) moment, cfdb._row_entry(holder, pair -> 0, moment, moment) entry;
    END IF;
END $$;
