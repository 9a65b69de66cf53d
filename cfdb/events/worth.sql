-- What each event adds to its pair. Of the value, only the share of a purchase that was returned
-- matters, so that one bulk order counts as any other.
CREATE OR REPLACE VIEW cfdb._weighed_events AS
SELECT user_id, item_id, happened_at, basket_id, seq,
       CASE WHEN kind NOT IN ('purchase', 'return') THEN coalesce(weight, 1) ELSE 0 END AS weight,
       CASE WHEN kind = 'purchase' AND value > 0 THEN coalesce(weight, 1) ELSE 0 END AS purchase_weight,
       CASE WHEN kind = 'purchase' AND value > 0 THEN value ELSE 0 END AS bought,
       CASE WHEN kind = 'return' OR kind = 'purchase' AND value < 0 THEN abs(value) ELSE 0 END AS returned,
       hides AND kind NOT IN ('purchase', 'return') AS hides,
       hides AND kind = 'purchase' AS purchase_hides
FROM cfdb.events LEFT JOIN cfdb.kinds USING (kind) WHERE value <> 0;

-- The share of what was bought that was kept. Rounding lets 0.1 and 0.2 be returned as 0.3.
CREATE OR REPLACE FUNCTION cfdb._kept(bought float8, returned float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN returned = 0 THEN 1 WHEN returned >= bought THEN 0 ELSE round(1e9 * (1 - returned / bought)) / 1e9 END
$$;

CREATE OR REPLACE VIEW cfdb._event_pairs AS
SELECT user_id, item_id, @pair_verdict@ FROM cfdb._weighed_events GROUP BY user_id, item_id;

-- Counts are weights already. On a scale, one view is the least of likes and more come ever nearer to
-- the top, while a weight of -0.5 reaches the bottom.
CREATE OR REPLACE FUNCTION cfdb._implied_rating(weight float8, implicit boolean, bottom float8, top float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN implicit THEN CASE WHEN weight > 0 THEN weight END
                WHEN weight >= 1 THEN 0.25 / weight * bottom + (1 - 0.25 / weight) * top
                WHEN weight <> 0 THEN bottom + greatest(0.25 + 0.5 * weight, 0) * (top - bottom) END
$$;

-- The strength of each pair that has events and no rating. An observed scale moves, and every strength
-- would have to move with it, so they use the declared one or else 1 to 5.
CREATE OR REPLACE VIEW cfdb._due_implied_ratings AS
SELECT user_id, item_id, rating,
       cfdb._liking(rating, implicit, 0.75 * bottom + 0.25 * top, 1 / (0.75 * (top - bottom))) AS liking
FROM (SELECT feedback = 'implicit' AS implicit, coalesce(scale[1], 1) AS bottom, coalesce(scale[2], 5) AS top
      FROM cfdb.settings OFFSET 0) scale,
     cfdb._event_pairs pair, LATERAL (SELECT cfdb._implied_rating(weight, implicit, bottom, top) AS rating OFFSET 0) implied
WHERE user_id IS NOT NULL AND rating IS NOT NULL
  AND NOT EXISTS (SELECT FROM cfdb.ratings WHERE user_id = pair.user_id AND item_id = pair.item_id);
