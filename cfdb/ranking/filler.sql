-- The share of users who like an item.
CREATE OR REPLACE FUNCTION cfdb._popularity(r cfdb._request, id text) RETURNS TABLE (share float8)
LANGUAGE sql STABLE AS $$
    SELECT (coalesce((SELECT likes FROM cfdb._item_totals WHERE item_id = id), 0)
            + (SELECT coalesce(sum(sign), 0) FROM cfdb._changes
               WHERE r.with_unfolded AND item_id = id AND cfdb._is_like(rating, liking, r.liked_from)
                 AND user_id NOT IN (SELECT user_id FROM cfdb._set_aside))) / r.users
    OFFSET 0
$$;

-- A superset of the `size` most popular items that are offered and not in `skipped`: the top of the
-- folded counts, those with unfolded changes, and the first by id in case too few are liked at all.
-- For a user who may have seen nearly everything, it looks only so far.
CREATE OR REPLACE FUNCTION cfdb._filler_candidates(r cfdb._request, size integer, skipped text[], o cfdb._options)
RETURNS TABLE (item_id text) LANGUAGE sql STABLE AS $$
    (SELECT item_id FROM cfdb._most_liked(CASE WHEN o.unseen_by IS NOT NULL THEN size + 5000 END) liked
     WHERE item_id NOT IN (SELECT unnest(skipped) UNION ALL SELECT item_id FROM cfdb._changes WHERE r.with_unfolded)
       AND EXISTS (SELECT FROM cfdb._is_offered(liked.item_id, o) OFFSET 0)
     ORDER BY likes DESC, item_id LIMIT size)
    UNION ALL
    SELECT item_id FROM cfdb._changes WHERE r.with_unfolded AND item_id > ''
    UNION ALL
    (SELECT item_id FROM cfdb.items
     WHERE available AND cfdb._passes(tags, attributes, o)
       AND item_id NOT IN (SELECT unnest(skipped))
     ORDER BY item_id LIMIT size + CASE WHEN o.unseen_by IS NULL THEN 0 ELSE 1000 END)
$$;
