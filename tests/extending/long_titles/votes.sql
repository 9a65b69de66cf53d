CREATE OR REPLACE FUNCTION cfdb._long_titles_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE sql STABLE AS $$
    SELECT item_id, NULL, length::float8 FROM cfdb._title_lengths WHERE user_id = r.user_id
$$;
