-- "Not interested": the item is never offered to this user again. It is not a rating.
CREATE OR REPLACE FUNCTION cfdb.dismiss(user_id text, item_id text) RETURNS void
LANGUAGE sql @definer@ AS $$
    INSERT INTO cfdb.dismissals (user_id, item_id)
    VALUES (cfdb._checked_id(user_id, 'user_id'), cfdb._item(item_id)) ON CONFLICT DO NOTHING
$$;

-- True always counts the user, false never does, and null leaves it to the shilling defense.
CREATE OR REPLACE FUNCTION cfdb.trust(user_id text, trusted boolean) RETURNS void
LANGUAGE sql @definer@ AS $$
    INSERT INTO cfdb.users (user_id, trusted) VALUES (cfdb._checked_id(user_id, 'user_id'), trusted)
    ON CONFLICT ON CONSTRAINT users_pkey DO UPDATE SET trusted = excluded.trusted
$$;

-- Erases a person. They are served to no one from the commit on.
CREATE OR REPLACE FUNCTION cfdb.forget(user_id text) RETURNS void
LANGUAGE plpgsql @definer@ AS $$
DECLARE
    id text := cfdb._checked_id(user_id, 'user_id');
BEGIN
    DELETE FROM cfdb.users person WHERE person.user_id = id;
    IF NOT FOUND THEN
        PERFORM cfdb._cascade_user_delete(ARRAY[id]), cfdb._log_notice('rowless', 'user', ARRAY[id]);
    END IF;
END $$;

-- A user who had no row to delete may have been getting one at that very moment. It goes too,
-- unless someone has put it to use since.
CREATE OR REPLACE FUNCTION cfdb._drop_late_user_row(id text) RETURNS void
LANGUAGE plpgsql SET lock_timeout = 0 AS $$
BEGIN
    PERFORM cfdb._stop_waiting();
    PERFORM cfdb._retire_user(id) FROM (
        SELECT FROM cfdb.users
        WHERE user_id = id AND trusted IS NULL AND NOT EXISTS (SELECT FROM cfdb._moments WHERE user_id = id)
        FOR UPDATE) unused;
EXCEPTION WHEN lock_not_available OR foreign_key_violation THEN
    NULL;
END $$;
