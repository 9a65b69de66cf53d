CREATE OR REPLACE FUNCTION cfdb._predictions(v cfdb._viewpoint, targets text[])
RETURNS TABLE (item_id text, rating float8, personal boolean) LANGUAGE sql STABLE AS $$
    SELECT item_id, cfdb._rounded(sum(contribution)), bool_or(kind IN ('user', 'item', 'factors'))
    FROM cfdb._rating_parts(v, targets) GROUP BY item_id
$$;

-- The targets that may be among the `size` of highest predicted rating. Item neighbors are the dear
-- part of a prediction, and they add a share of the asker's surpluses, so no more than the greatest.
-- Whatever is further than that below `size` real predictions is out.
CREATE OR REPLACE FUNCTION cfdb._contenders(v cfdb._viewpoint, targets text[], size integer)
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    lift float8 := v.item_weight * (SELECT greatest(max(rating - guess), 0)
                                    FROM unnest(v.items, v.ratings) rated (id, rating), cfdb._first_guess(v, id));
    guesses float8[];
    bar float8;
BEGIN
    SELECT array_agg(id), array_agg(guess) INTO targets, guesses
    FROM (SELECT id, guess - coalesce(v.doubt, 0) * item_bias AS guess
          FROM unnest(targets) id, cfdb._first_guess(v, id)) guessed;
    SELECT rating INTO bar
    FROM cfdb._predictions(v, ARRAY(SELECT id FROM unnest(targets, guesses) entry (id, guess)
                                    ORDER BY guess DESC LIMIT 2 * size + 50))
    ORDER BY rating DESC LIMIT 1 OFFSET size - 1;
    RETURN ARRAY(SELECT id FROM unnest(targets, guesses) entry (id, guess)
                 WHERE guess + coalesce(lift, 0) + 1e-9 >= bar
                    OR id IN (SELECT item_id FROM cfdb.ratings WHERE user_id = ANY (v.neighbors)));
END $$;

-- The `size` items of highest predicted rating in the whole catalog, ordered before clipping.
CREATE OR REPLACE FUNCTION cfdb._rank_by_rating(v cfdb._viewpoint, f cfdb._filter, size integer)
RETURNS cfdb._ranked[] LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    targets text[] := ARRAY(
        SELECT item_id FROM cfdb._catalog
        WHERE f.among IS NULL AND available AND (f.tags IS NULL OR tags && f.tags)
        UNION ALL
        SELECT id FROM unnest(f.among) id, cfdb._is_offered(id, f.tags)
        EXCEPT SELECT unnest(f.hidden));
BEGIN
    IF size > 0 AND cardinality(targets) > 10 * size THEN
        targets := cfdb._contenders(v, targets, size);
    END IF;
    RETURN ARRAY(
        SELECT (item_id, cfdb._clipped(v, rating), CASE WHEN personal THEN v.method ELSE 'baseline' END)::cfdb._ranked
        FROM cfdb._predictions(v, targets) ORDER BY rating DESC, item_id LIMIT size);
END $$;
