-- The calls of the `own` level, for roles that end users reach. None takes a user's id, and none is
-- overloaded, since PostgREST cannot choose between forms that differ only by type.

-- The user that the session names, or null. `own_user_from` is a setting, or "setting->key" for JSON.
CREATE OR REPLACE FUNCTION cfdb._own_user() RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT nullif(CASE WHEN key = '' THEN value ELSE nullif(value, '')::jsonb ->> key END, '')
    FROM cfdb.settings, current_setting(split_part(own_user_from, '->', 1), true) value,
         split_part(own_user_from, '->', 2) key
$$;

CREATE OR REPLACE FUNCTION cfdb._signed_in_user() RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    id text := cfdb._own_user();
BEGIN
    IF id IS NULL THEN
        RAISE insufficient_privilege USING MESSAGE = format(
            'the session names no user in %s; sign in first', (SELECT own_user_from FROM cfdb.settings));
    END IF;
    RETURN id;
END $$;

-- End users must not add to the catalog.
CREATE OR REPLACE FUNCTION cfdb._known_item(id text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT coalesce((SELECT item_id FROM cfdb._catalog WHERE item_id = cfdb._item(id) LIMIT 1),
                    cfdb._refuse(format('there is no item %L', left(id, 60))))
$$;

-- `recommend` for the session's user, or for a stranger, with titles.
CREATE OR REPLACE FUNCTION cfdb.my_recommend(n integer DEFAULT 10, @list_options@)
RETURNS TABLE (item_id text, score float8, source text, rank integer, title text)
LANGUAGE plpgsql STABLE ROWS 10 @definer@ @by_index@ AS $$
BEGIN
    RETURN QUERY SELECT list.*, (SELECT i.title FROM cfdb.items i WHERE i.item_id = list.item_id)
                 FROM cfdb._user_list(cfdb._own_user(), n, @given_list_options@) list;
END $$;

CREATE OR REPLACE FUNCTION cfdb.my_similar_items(item_id text, n integer DEFAULT 10, @similar_options@)
RETURNS TABLE (neighbor_id text, similarity float8, title text) LANGUAGE sql STABLE ROWS 10 @definer@ AS $$
    SELECT list.*, (SELECT title FROM cfdb.items WHERE items.item_id = neighbor_id)
    FROM cfdb.similar_items(item_id, n @each option in similar_options@, @option.passed@ @end@) list
$$;

CREATE OR REPLACE FUNCTION cfdb.my_bought_together(item_ids text[], n integer DEFAULT 10, @filters@)
RETURNS TABLE (item_id text, score float8, source text, rank integer, title text) LANGUAGE sql STABLE ROWS 10 @definer@ AS $$
    SELECT list.*, (SELECT title FROM cfdb.items WHERE items.item_id = list.item_id)
    FROM cfdb.bought_together(item_ids, n @each option in filter_options@, @option.passed@ @end@) list
$$;

CREATE OR REPLACE FUNCTION cfdb.my_buy_again(n integer DEFAULT 10, @filters@)
RETURNS TABLE (item_id text, score float8, source text, rank integer, title text)
LANGUAGE plpgsql STABLE ROWS 10 @definer@ @by_index@ AS $$
DECLARE
    o cfdb._options := @given_filters@;
BEGIN
    RETURN QUERY SELECT list.*, (SELECT i.title FROM cfdb.items i WHERE i.item_id = list.item_id)
                 FROM cfdb._page(cfdb._purchases_request(cfdb._signed_in_user(), o), n, o) list;
END $$;

CREATE OR REPLACE FUNCTION cfdb.my_predict(item_id text, method text DEFAULT 'hybrid') RETURNS float8
LANGUAGE sql STABLE @definer@ AS $$ SELECT cfdb.predict(cfdb._signed_in_user(), item_id, method) $$;

CREATE OR REPLACE FUNCTION cfdb.my_ratings() RETURNS TABLE (item_id text, rating float8, rated_at timestamptz)
LANGUAGE sql STABLE @definer@ AS $$
    SELECT item_id, rating, rated_at FROM cfdb.ratings WHERE user_id = cfdb._signed_in_user()
    ORDER BY rated_at DESC, item_id
$$;

CREATE OR REPLACE FUNCTION cfdb.my_rate(item_id text, rating float8) RETURNS void
LANGUAGE sql @definer@ AS $$
    SELECT cfdb._refuse(format('%s is far off the scale of %s to %s', rating, low, high))
    FROM cfdb._overview WHERE n >= 40 AND cfdb._is_far_off(rating, low, high);
    SELECT cfdb.rate(cfdb._signed_in_user(), cfdb._known_item(item_id), rating);
$$;

CREATE OR REPLACE FUNCTION cfdb.my_unrate(item_id text) RETURNS boolean
LANGUAGE sql @definer@ AS $$ SELECT cfdb.unrate(cfdb._signed_in_user(), item_id) $$;

CREATE OR REPLACE FUNCTION cfdb.my_record(item_id text, count float8 DEFAULT 1) RETURNS void
LANGUAGE sql @definer@ AS $$ SELECT cfdb.record(cfdb._signed_in_user(), cfdb._known_item(item_id), count) $$;

CREATE OR REPLACE FUNCTION cfdb.my_dismiss(item_id text) RETURNS void
LANGUAGE sql @definer@ AS $$ SELECT cfdb.dismiss(cfdb._signed_in_user(), cfdb._known_item(item_id)) $$;

-- One user cannot use up another's event ids.
CREATE OR REPLACE FUNCTION cfdb.my_track(
    item_id text, kind text DEFAULT 'view', value float8 DEFAULT 1, basket text DEFAULT NULL, event_id text DEFAULT NULL
) RETURNS void LANGUAGE sql @definer@ AS $$
    SELECT cfdb._check_choice(kind, ARRAY(SELECT k.kind FROM cfdb.kinds k), 'kind');
    SELECT cfdb.track(asker, cfdb._known_item(item_id), kind, value, NULL, basket, md5(ARRAY[asker, event_id]::text || left(event_id, 0)))
    FROM cfdb._signed_in_user() asker
$$;
