-- The most liked items, as of the last fold.
CREATE OR REPLACE FUNCTION cfdb._most_liked(size integer) RETURNS TABLE (item_id text, likes bigint)
LANGUAGE sql STABLE AS $$
    SELECT item_id, likes FROM cfdb._item_totals WHERE likes > 0 ORDER BY likes DESC, item_id LIMIT size
$$;

-- The share of users who like each of the 200 most liked items.
CREATE OR REPLACE FUNCTION cfdb._popularity_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE sql STABLE AS $$
    SELECT item_id, NULL, likes / r.users FROM cfdb._most_liked(200)
$$;
