-- The most liked items, as of the last fold.
CREATE OR REPLACE FUNCTION cfdb._most_liked(size integer) RETURNS TABLE (item_id text, likes bigint)
LANGUAGE sql STABLE AS $$
    SELECT item_id, likes FROM cfdb._item_totals WHERE likes > 0 ORDER BY likes DESC, item_id LIMIT size
$$;

CREATE OR REPLACE FUNCTION cfdb._popularity_proposals(r cfdb._request) RETURNS TABLE (item_id text)
LANGUAGE sql STABLE AS $$
    SELECT item_id FROM cfdb._most_liked(CASE WHEN r.warm AND r.span IS NOT NULL THEN 20 ELSE 50 END)
$$;

-- The share of users who like the item, and how far its ratings are from the mean, as a share of the scale.
-- Whoever gives `recommend_for` an item or two wants more of that kind, so there it counts against an item
-- how many times more famous than those it is.
CREATE OR REPLACE FUNCTION cfdb._popularity_values(r cfdb._request, id text)
RETURNS TABLE (via text, share float8, above_mean float8, below_mean float8, fame float8) LANGUAGE sql STABLE AS $$
    SELECT NULL, share, greatest(bias, 0), greatest(-bias, 0),
           CASE WHEN r.user_id IS NULL AND r.warm THEN greatest(likes / (
               SELECT 5.0 + coalesce(max(given.likes), 0) FROM cfdb._item_totals given WHERE item_id = ANY (r.items[:100])) - 1, 0) END
    FROM (SELECT likes, likes / r.users AS share,
                 CASE WHEN n > implied AND NOT r.implicit THEN
                     (greatest(r.low, least(CASE implied WHEN 0 THEN mean ELSE (total - implied_total)::float8 / (n - implied) END,
                                            r.high)) - r.mean)
                     * (n - implied) / (n - implied + 5) / (r.top - r.bottom) END AS bias
          FROM cfdb._item_totals WHERE item_id = id OFFSET 0) totals
$$;
