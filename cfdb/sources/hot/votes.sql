-- The logarithm of what a like at this tick adds, for each half-life.
CREATE OR REPLACE FUNCTION cfdb._log_heat(tick float8) RETURNS TABLE (fast float8, medium float8, slow float8)
LANGUAGE sql IMMUTABLE AS $$
    SELECT tick * (ln(2::float8) / 0.0005), tick * (ln(2::float8) / 0.005), tick * (ln(2::float8) / 0.05)
$$;

-- Next to 0 for a null. PostgreSQL refuses to underflow.
CREATE OR REPLACE FUNCTION cfdb._decayed(log_heat float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT exp(greatest(log_heat, -50)) $$;

-- The tick of each time, in ascending order. The clock skips most of a long silence, or the first
-- write after an import of old data would leave nothing hot but itself.
CREATE OR REPLACE FUNCTION cfdb._ticks(times float8[], clock cfdb._clock) RETURNS float8[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT array_agg(tick) FROM (
        SELECT clock.tick + least(at - clock.latest, 0) / clock.span + sum(least(gap / clock.span, 0.002)) OVER (ORDER BY place) AS tick
        FROM (SELECT at, place, greatest(at - greatest(lag(at) OVER (ORDER BY place), clock.latest), 0) AS gap
              FROM unnest(times) WITH ORDINALITY given (at, place)) gaps) ticks
$$;

-- Adds the first likes among the latest 300 events that wait for a fold.
CREATE OR REPLACE FUNCTION cfdb._with_unfolded_heat(r cfdb._request) RETURNS cfdb._request
LANGUAGE plpgsql STABLE AS $$
DECLARE
    waiting bigint := (SELECT count(*) FROM (SELECT FROM cfdb._event_log WHERE user_id >= '' LIMIT 300) log);
    moment timestamptz := clock_timestamp();
    clock cfdb._clock;
    items text[];
    times float8[];
BEGIN
    IF waiting > 0 THEN
        SELECT array_agg(item_id), array_agg(at) INTO items, times FROM (
            SELECT item_id, date_part('epoch', min(happened_at)) AS at
            FROM (SELECT user_id, item_id, happened_at, weight + purchase_weight AS weight FROM cfdb._weighed_events
                  WHERE happened_at BETWEEN (SELECT to_timestamp(r.now - 0.05 * r.span)) AND moment
                  ORDER BY happened_at DESC LIMIT waiting) latest
            WHERE user_id IS NOT NULL GROUP BY user_id, item_id
            HAVING sum(weight) > 0 AND user_id NOT IN (SELECT user_id FROM cfdb._set_aside)
               AND NOT EXISTS (SELECT FROM cfdb._strengths WHERE (user_id, item_id) = (latest.user_id, latest.item_id) OFFSET 0)
            ORDER BY at) likes;
    END IF;
    IF items IS NULL THEN
        RETURN r;
    END IF;
    clock := ROW(true, r.span, r.now, r.tick, r.active_since);
    r.now := greatest(r.now, times[cardinality(times)]);
    times := cfdb._ticks(times, clock);
    r.tick := greatest(r.tick, times[cardinality(times)]);
    SELECT array_agg(item_id), array_agg(heat) INTO r.unfolded_items, r.unfolded_heat FROM (
        SELECT item_id COLLATE "C", ARRAY[sum(cfdb._decayed(fast)), sum(cfdb._decayed(medium)), sum(cfdb._decayed(slow)), min(tick)] AS heat
        FROM unnest(items, times) likes (item_id, tick), cfdb._log_heat(tick - r.tick)
        GROUP BY 1 ORDER BY heat DESC, 1 LIMIT 100) hottest;
    RETURN r;
END $$;

CREATE OR REPLACE FUNCTION cfdb._hot_proposals(r cfdb._request) RETURNS TABLE (item_id text)
LANGUAGE sql STABLE AS $$
    SELECT item_id FROM ((SELECT item_id, slow FROM cfdb._item_heat ORDER BY fast DESC, item_id LIMIT 20)
                         UNION ALL
                         (SELECT item_id, slow FROM cfdb._item_heat ORDER BY slow DESC, item_id LIMIT CASE WHEN r.warm THEN 20 ELSE 50 END)
                        ) hottest, cfdb._log_heat(r.tick) now
    WHERE hottest.slow - now.slow > 0.001
    UNION ALL
    SELECT id FROM unnest(r.unfolded_items[:20]) id, cfdb._hot_values(r, id) WHERE slow > 1.001
$$;

-- The users who first liked the item lately, at three half-lives, and how new it is. It takes a second
-- user to make an item hot.
CREATE OR REPLACE FUNCTION cfdb._hot_values(r cfdb._request, id text)
RETURNS TABLE (via text, fast float8, medium float8, slow float8, newness float8) LANGUAGE sql STABLE AS $$
    SELECT NULL, fast * shared, medium * shared, slow, shared / (1 + (r.tick - born) / 0.002)
    FROM (SELECT cfdb._decayed(heat.fast - now.fast) + coalesce(r.unfolded_heat[place][1], 0) AS fast,
                 cfdb._decayed(heat.medium - now.medium) + coalesce(r.unfolded_heat[place][2], 0) AS medium,
                 cfdb._decayed(heat.slow - now.slow) + coalesce(r.unfolded_heat[place][3], 0) AS slow,
                 coalesce(born, r.unfolded_heat[place][4]) AS born
          FROM cfdb._log_heat(r.tick) now, (SELECT array_position(r.unfolded_items, id) AS place OFFSET 0) unfolded
          LEFT JOIN cfdb._item_heat heat ON item_id = id OFFSET 0) counts,
         LATERAL (SELECT least(greatest(slow - 1, 0), 1) AS shared) others
$$;
