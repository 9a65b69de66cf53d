-- Counts pairs that have just become likes, each as of its first rating or event, if that is after
-- `since`. Needs the upkeep lock.
CREATE OR REPLACE FUNCTION cfdb._note_likes(user_ids text[], item_ids text[], since timestamptz DEFAULT '-infinity')
RETURNS void LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    clock cfdb._clock := (SELECT c FROM cfdb._clock c WHERE singleton);
    moment timestamptz := clock_timestamp();
    likes record;
    ticks float8[];
BEGIN
    IF clock.span IS NULL THEN
        RETURN;
    END IF;
    WITH dated AS MATERIALIZED (
        SELECT user_id COLLATE "C", item_id COLLATE "C", least(at, moment) AS at
        FROM unnest(user_ids, item_ids) pair (user_id, item_id),
             LATERAL (SELECT min(at) AS at FROM cfdb._moments WHERE (user_id, item_id) = (pair.user_id, pair.item_id)) first
        WHERE at > since AND at < moment + interval '1 day'
    ), noted AS (
        INSERT INTO cfdb._new_likes SELECT user_id, item_id FROM dated ON CONFLICT DO NOTHING RETURNING user_id, item_id
    )
    SELECT array_agg(user_id) AS users, array_agg(item_id) AS items, array_agg(date_part('epoch', at)) AS times INTO likes
    FROM (SELECT * FROM dated WHERE ((user_id, item_id) IN (TABLE noted)) IS TRUE ORDER BY at) sorted;
    IF likes.users IS NULL THEN
        RETURN;
    END IF;

    ticks := cfdb._ticks(likes.times, clock);
    INSERT INTO cfdb._item_heat AS known
    SELECT item_id, top.fast + ln(sum(cfdb._decayed(back.fast))), top.medium + ln(sum(cfdb._decayed(back.medium))),
           top.slow + ln(sum(cfdb._decayed(back.slow))), min(tick)
    FROM (SELECT *, max(tick) OVER (PARTITION BY item_id) AS last FROM unnest(likes.items, ticks) given (item_id, tick)) placed,
         cfdb._log_heat(last) top, cfdb._log_heat(tick - last) back
    GROUP BY item_id, top.fast, top.medium, top.slow
    ON CONFLICT (item_id) DO UPDATE
    SET fast = cfdb._log_sum(known.fast, excluded.fast), medium = cfdb._log_sum(known.medium, excluded.medium),
        slow = cfdb._log_sum(known.slow, excluded.slow), born = least(known.born, excluded.born);
    UPDATE cfdb._clock SET latest = likes.times[cardinality(ticks)], tick = ticks[cardinality(ticks)],
                           active_since = active_since + span * (ticks[cardinality(ticks)] - tick)
    WHERE singleton AND latest < likes.times[cardinality(ticks)];
    PERFORM cfdb._note_steps(likes.users, likes.items);
END $$;

CREATE OR REPLACE FUNCTION cfdb._log_sum(a float8, b float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT greatest(a, b) + ln(1 + cfdb._decayed(-abs(a - b))) $$;

-- A build has just replaced the counts, so it must count again what was liked while it trained.
CREATE OR REPLACE FUNCTION cfdb._note_likes_since(since timestamptz) RETURNS void
LANGUAGE sql @by_index@ AS $$
    SELECT cfdb._note_likes(array_agg(user_id), array_agg(item_id), since)
    FROM (SELECT DISTINCT user_id, item_id
          FROM (SELECT * FROM cfdb._moments WHERE at > since ORDER BY at DESC LIMIT 20000) latest) pair
    WHERE EXISTS (SELECT FROM cfdb._counted_strengths, cfdb._global_totals
                  WHERE singleton AND (user_id, item_id) = (pair.user_id, pair.item_id)
                    AND cfdb._is_like(rating, liking, liked_from) OFFSET 0)
$$;
