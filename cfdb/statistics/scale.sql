-- The rating that liking is measured up from. An undeclared scale is taken to reach down to a
-- fifth of its top, so that the 4 in a young table of 4s and 5s is no dislike.
CREATE OR REPLACE FUNCTION cfdb._scale_bottom(scale float8[], low float8, high float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(scale[1], least(low, high / 5)) $$;

-- A like is any positive count, or a rating in the top quarter of the scale.
CREATE OR REPLACE FUNCTION cfdb._liked_from(feedback text, scale float8[], low float8, high float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN feedback = 'implicit' THEN 1e-300
                WHEN coalesce(scale[2], high) = cfdb._scale_bottom(scale, low, high) THEN 'Infinity'
                ELSE 0.25 * cfdb._scale_bottom(scale, low, high) + 0.75 * coalesce(scale[2], high) END
$$;

-- The lowest and highest rating, strays apart. Each rule leaves out some ratings at both ends, and
-- calls those strays that lie further from the rest than `reach` times its width: the rarer, the
-- nearer. The bottom of a real scale is little used, so the last rule takes at most five there.
-- Reading 200 values at each end bounds the cost.
CREATE OR REPLACE FUNCTION cfdb._observed_range(with_unfolded boolean) RETURNS float8[]
LANGUAGE plpgsql STABLE @by_index@ AS $$
BEGIN
    RETURN (
        WITH levels AS MATERIALIZED (
            SELECT rating, sum(sum(n)) OVER (ORDER BY rating) AS up_to, sum(sum(n)) OVER () AS total, sum(n) AS n
            FROM ((SELECT * FROM cfdb._rating_levels ORDER BY rating LIMIT 200)
                  UNION (SELECT * FROM cfdb._rating_levels ORDER BY rating DESC LIMIT 200)
                  UNION ALL
                  SELECT rating, sign FROM cfdb._changes
                  WHERE with_unfolded AND user_id > '' AND liking IS NULL
                    AND user_id NOT IN (SELECT user_id FROM cfdb._set_aside)) ends
            GROUP BY rating HAVING sum(n) > 0
        ), bulk AS (
            SELECT reach, min(rating) FILTER (WHERE up_to > below) AS low,
                   max(rating) FILTER (WHERE total - up_to + n > above) AS high
            FROM levels, LATERAL (VALUES (5, 1, 1, 8), (0.9, total / 20, total / 20, 40),
                                         (0.1, least(total / 400, 5), total / 400, 400))
                             rule (reach, below, above, least_total)
            WHERE total >= least_total
            GROUP BY reach
        ), fences AS (
            -- A few negative values beside a scale that has none are placeholders.
            SELECT max(greatest(bottom - reach * (high - bottom), CASE WHEN low >= 0 AND reach < 5 THEN 0 END)) AS low,
                   min(high + reach * (high - bottom)) AS high
            FROM bulk, cfdb._scale_bottom(NULL, low, high) bottom WHERE high > CASE reach WHEN 5 THEN low ELSE bottom END
        )
        -- Beside events, the first few reviews are stars, or a lone 1 would be the top of its scale.
        SELECT ARRAY[min(rating), CASE WHEN min(rating) > 0 AND max(rating) < 5 AND max(total) < 40
                                        AND EXISTS (SELECT FROM cfdb._implied_ratings WHERE user_id > '')
                                       THEN 5 ELSE max(rating) END]
        FROM levels, fences WHERE (rating BETWEEN low AND high) IS NOT FALSE);
END $$;

-- The values outside the observed scale, which count as its nearest end.
CREATE OR REPLACE VIEW cfdb._stray_levels AS
SELECT stray.*, low, high FROM cfdb.settings, cfdb._global_totals totals,
     LATERAL (SELECT rating, n FROM cfdb._rating_levels WHERE rating < low
              UNION ALL SELECT rating, n FROM cfdb._rating_levels WHERE rating > high) stray
WHERE singleton AND feedback = 'explicit' AND scale IS NULL;

CREATE OR REPLACE FUNCTION cfdb._clipped(rating float8, scale float8[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT greatest(scale[1], least(scale[2], rating)) $$;

-- Whether a rating is a whole scale's width off the scale. One of those can move any mean that it is in.
CREATE OR REPLACE FUNCTION cfdb._is_far_off(rating float8, low float8, high float8) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT rating NOT BETWEEN 2 * low - high AND 2 * high - cfdb._scale_bottom(NULL, low, high) $$;

-- The mean without those ratings, or null if there are none.
CREATE OR REPLACE VIEW cfdb._mean_of_the_rest AS
SELECT ((folded.total - far.total) / nullif(folded.n - far.n, 0))::float8 AS mean
FROM cfdb._global_totals folded,
     (SELECT sum(n) AS n, sum(n * rating::numeric) AS total FROM cfdb._stray_levels
      WHERE cfdb._is_far_off(rating, low, high)) far
WHERE singleton;
