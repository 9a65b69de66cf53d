-- The asker's latest 1,000 purchases that were not all returned, or else their counts. Lines of one time
-- are a trip. `due` is the time since the last purchase, over the gap that this asker and all others leave.
CREATE OR REPLACE FUNCTION cfdb._purchases_votes(r cfdb._request)
RETURNS TABLE (item_id text, via text, times float8, share float8, lately float8, season float8, repeat_rate float8,
               last float8, fresh float8, too_soon float8, overdue float8) LANGUAGE sql STABLE AS $$
    WITH lines AS MATERIALIZED (
        SELECT item_id, date_part('epoch', happened_at) AS at, value, kind,
               dense_rank() OVER (ORDER BY happened_at DESC) - 1 AS back
        FROM (SELECT * FROM (SELECT * FROM cfdb.events WHERE user_id = r.user_id ORDER BY happened_at DESC, seq DESC LIMIT 20000) latest
              WHERE kind = 'purchase' AND value > 0 LIMIT 1000) bought
    ), pairs AS (
        SELECT item_id, count(*)::float8 AS times, sum(0.7::float8 ^ back) AS lately, sum(0.93::float8 ^ back) AS season,
               min(back) AS back, min(at) AS first, max(at) AS last
        FROM (SELECT DISTINCT item_id, at, back FROM lines) trips GROUP BY item_id
        UNION ALL
        SELECT item_id, rating, NULL, NULL, NULL, date_part('epoch', rated_at), date_part('epoch', rated_at)
        FROM (SELECT * FROM cfdb.ratings WHERE r.implicit AND user_id = r.user_id AND rating > 0 LIMIT 10000) counts
    )
    SELECT item_id, item_id, times, times / (SELECT coalesce(max(back), 0) + 3 FROM lines), lately, season, repeat_rate,
           (back = 0)::integer, 1 / (1 + since / (0.05 * coalesce(r.span, 3e7))), greatest(1 - due, 0), ln(1 + due)
    FROM (SELECT pairs.*, coalesce(repeat_rate, 0.1) AS repeat_rate, greatest(r.now - last, 0) AS since,
                 CASE WHEN back IS NOT NULL THEN greatest(r.now - last, 0) * (times + 1) / (last - first + 2 * coalesce(gap, 2592000))
                      ELSE 1 END AS due
          FROM pairs LEFT JOIN LATERAL (SELECT repeat_rate, gap FROM cfdb._item_cycles WHERE item_id = pairs.item_id OFFSET 0) cycle ON true
          WHERE item_id NOT IN (SELECT cfdb._unwanted_purchases(r.user_id)) OFFSET 0) known
$$;

-- What the user returned in full, or went on to dislike.
CREATE OR REPLACE FUNCTION cfdb._unwanted_purchases(asker text) RETURNS SETOF text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT item_id FROM (
        SELECT DISTINCT item_id FROM (SELECT * FROM cfdb._weighed_events WHERE user_id = asker ORDER BY happened_at DESC LIMIT 1500) latest
        WHERE returned > 0 OR weight < 0) doubtful
    WHERE (SELECT cfdb._kept(sum(bought), sum(returned)) = 0
                  OR max(happened_at) FILTER (WHERE weight < 0) >= max(happened_at) FILTER (WHERE bought > 0)
           FROM cfdb._weighed_events WHERE user_id = asker AND item_id = doubtful.item_id)
    UNION ALL
    SELECT item_id FROM cfdb.ratings, cfdb._overviews, cfdb.settings
    WHERE user_id = asker AND NOT exact AND feedback = 'explicit' AND rating <= 0.75 * bottom + 0.25 * high AND bottom < high;
END $$;
