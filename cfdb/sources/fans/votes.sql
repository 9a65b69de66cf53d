-- A cosine of likes, in which a fan who dislikes the other item counts against it, a large account has a
-- smaller voice, and thin evidence scores low: five likes are added to each item, and four fans count half.
CREATE OR REPLACE FUNCTION cfdb._fans_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, value float8) LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY SELECT unnest(targets), item_id, unnest(weights)::float8 FROM cfdb._item_kin WHERE item_id = r.items[1];
    IF FOUND THEN
        RETURN;
    END IF;
    -- The 50 fans that are read stand for all.
    RETURN QUERY
    WITH fans AS MATERIALIZED (
        SELECT user_id, sqrt(10 / greatest((SELECT n FROM cfdb._user_totals WHERE user_id = fan.user_id), 10)::float8) AS voice
        FROM cfdb._counted_strengths fan
        WHERE item_id = r.items[1] AND cfdb._is_like(rating, liking, r.liked_from)
          AND user_id NOT IN (SELECT id FROM cfdb._deleted_users) LIMIT 50
    ), own AS MATERIALIZED (
        SELECT greatest((SELECT likes FROM cfdb._item_totals WHERE item_id = r.items[1]), count(*))::float8 AS likes, count(*) AS read FROM fans
    )
    SELECT item_id, r.items[1], shared * likes / read * likes / (likes + 4)
           / sqrt((likes + 5) * (5 + coalesce((SELECT t.likes FROM cfdb._item_totals t WHERE t.item_id = best.item_id), 0)))
    FROM own, (SELECT item_id, sum(CASE WHEN cfdb._is_like(rating, liking, r.liked_from) THEN voice
                                        WHEN NOT r.implicit AND coalesce(liking < 0, rating < r.neutral) THEN -voice END) AS shared
               FROM fans, LATERAL (SELECT * FROM cfdb._strengths WHERE user_id = fans.user_id LIMIT 300) theirs
               WHERE item_id <> r.items[1] GROUP BY item_id ORDER BY shared DESC NULLS LAST, item_id LIMIT 150) best
    WHERE shared > 0 ORDER BY 3 DESC, 1 LIMIT 50;
END $$;
