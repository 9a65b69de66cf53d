CREATE OR REPLACE FUNCTION cfdb._sales_proposals(r cfdb._request) RETURNS TABLE (item_id text)
LANGUAGE sql STABLE AS $$ SELECT item_id FROM cfdb._item_sales ORDER BY recent_share DESC, item_id LIMIT 20 $$;

-- The last counts against a bestseller beside a cart, where it would otherwise go with everything.
CREATE OR REPLACE FUNCTION cfdb._sales_values(r cfdb._request, id text)
RETURNS TABLE (via text, share float8, recent_share float8, bestseller float8) LANGUAGE sql STABLE AS $$
    SELECT NULL, share, recent_share, CASE r.list WHEN 'together' THEN share END FROM cfdb._item_sales WHERE item_id = id
$$;
