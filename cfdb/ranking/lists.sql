-- The lists of a shop's pages. Each is a request for the ranker, which has weights of its own for it.

-- A request whose history is these items, as one basket.
CREATE OR REPLACE FUNCTION cfdb._basket_request(item_ids text[], o cfdb._options, list text)
RETURNS cfdb._request LANGUAGE plpgsql STABLE AS $$
DECLARE
    r cfdb._request := cfdb._request_of(NULL, o);
BEGIN
    r.list := list;
    r.items := ARRAY(SELECT DISTINCT unnest(item_ids));
    r.ratings := array_fill(CASE WHEN r.implicit THEN exp(1::float8) - 1 ELSE r.top END, ARRAY[cardinality(r.items)]);
    r.times := array_fill(r.now, ARRAY[cardinality(r.items)]);
    r.seen := r.items;
    RETURN cfdb._in_order(r, o, NULL);
END $$;

-- What goes into the same basket as these items.
CREATE OR REPLACE FUNCTION cfdb.bought_together(item_ids text[], n integer DEFAULT 10, @filters@)
RETURNS TABLE (item_id text, score float8, source text, rank integer)
LANGUAGE plpgsql STABLE ROWS 10 @definer@ @by_index@ AS $$
DECLARE
    o cfdb._options := @given_filters@;
BEGIN
    RETURN QUERY SELECT * FROM cfdb._page(cfdb._basket_request(cfdb._items(item_ids, 'item_ids'), o, 'together'), n, o);
END $$;

-- It holds no history, since the source of purchases reads a longer one.
CREATE OR REPLACE FUNCTION cfdb._purchases_request(asker text, o cfdb._options)
RETURNS cfdb._request LANGUAGE plpgsql STABLE AS $$
DECLARE
    r cfdb._request := cfdb._request_of(asker, o);
BEGIN
    PERFORM cfdb._require_ratings_access('buy_again', asker);
    r.list := 'again';
    r.warm := true;
    r.times := ARRAY(SELECT date_part('epoch', happened_at) FROM cfdb.events WHERE user_id = asker ORDER BY happened_at DESC LIMIT 1);
    r.now := greatest(r.now, least(r.times[1], date_part('epoch', clock_timestamp())));
    RETURN r;
END $$;

-- The user's own purchases, likeliest first.
CREATE OR REPLACE FUNCTION cfdb.buy_again(user_id text, n integer DEFAULT 10, @filters@)
RETURNS TABLE (item_id text, score float8, source text, rank integer)
LANGUAGE plpgsql STABLE ROWS 10 @definer@ @by_index@ AS $$
DECLARE
    o cfdb._options := @given_filters@;
BEGIN
    RETURN QUERY SELECT * FROM cfdb._page(cfdb._purchases_request(cfdb._checked_id(user_id, 'user_id'), o), n, o);
END $$;

CREATE OR REPLACE FUNCTION cfdb._similar(id text, n integer, o cfdb._options)
RETURNS TABLE (neighbor_id text, similarity float8) LANGUAGE sql STABLE AS $$
    SELECT item_id, score FROM cfdb._page(cfdb._basket_request(ARRAY[cfdb._item(id)], o, 'similar'), n, o)
$$;

-- The items most like this one, by their fans and their text, or with `method => 'item'` its neighbors.
CREATE OR REPLACE FUNCTION cfdb.similar_items(item_id text, n integer DEFAULT 10, @similar_options@)
RETURNS TABLE (neighbor_id text, similarity float8)
LANGUAGE plpgsql STABLE ROWS 10 @definer@ @by_index@ AS $$
BEGIN
    PERFORM cfdb._check_choice(method, '{hybrid, item}', 'method');
    RETURN QUERY SELECT * FROM cfdb._similar(item_id, n, @given_similar_options@);
END $$;
