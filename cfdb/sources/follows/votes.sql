-- What others liked after the asker's 10 latest items, before them, and two such steps away.
CREATE OR REPLACE FUNCTION cfdb._follows_links(r cfdb._request)
RETURNS TABLE (via text, targets text[], weights real[], last float8, second float8, follows float8, precedes float8, nearby float8)
LANGUAGE sql STABLE AS $$
    SELECT id, link.*
    FROM (SELECT id, CASE step WHEN 0 THEN liking * share END AS last, CASE step WHEN 1 THEN liking * share END AS second,
                 liking * share * 0.8::float8 ^ step AS recent,
                 cfdb._taper(r, place, 128, 3, 16) AS many, cfdb._taper(r, place, 64, 2, 8) AS few
          FROM cfdb._latest(r, 10) WHERE liking > 0 OFFSET 0) seed,
         LATERAL (SELECT targets[:many], weights[:many], last, second, recent, NULL::float8, NULL::float8
                  FROM cfdb._item_followers WHERE item_id = id
                  UNION ALL
                  SELECT array_agg(target), array_agg(weight), last, second, recent, NULL, NULL
                  FROM (SELECT target, weight FROM cfdb._new_steps WHERE item_id = id ORDER BY version DESC, place DESC LIMIT 60) steps
                  UNION ALL
                  SELECT targets[:few], weights[:few], NULL, NULL, NULL, recent, NULL FROM cfdb._item_precursors WHERE item_id = id
                  UNION ALL
                  SELECT targets[:few], weights[:few], NULL, NULL, NULL, NULL, recent FROM cfdb._item_vicinities WHERE item_id = id) link
$$;

-- Adds the steps to each of these new likes from the three ratings or events before it, weighed as in
-- steps.py. Those of a backfill, which come before their user's latest few, wait for the next build.
CREATE OR REPLACE FUNCTION cfdb._note_steps(user_ids text[], item_ids text[]) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    INSERT INTO cfdb._new_steps
    SELECT before, (SELECT version FROM cfdb._global_totals WHERE singleton), row_number() OVER (ORDER BY at, seq, distance),
           distance ^ -0.7::float8 * CASE WHEN at - earlier_at > interval '30 minutes' THEN 0.3 ELSE 1 END
           / coalesce((SELECT n + 2 FROM cfdb._item_totals WHERE item_id = before), 2) ^ 0.6::float8
           / coalesce((SELECT n + 2 FROM cfdb._item_totals WHERE item_id = liked.item_id), 2) ^ 0.15::float8,
           item_id, user_id
    FROM (SELECT user_id COLLATE "C", array_agg(item_id) AS items FROM unnest(user_ids, item_ids) pair (user_id, item_id) GROUP BY 1) liker,
         LATERAL (SELECT DISTINCT ON (item_id) * FROM (
                      SELECT item_id, at, seq, array_agg(item_id) OVER earlier AS befores, array_agg(at) OVER earlier AS times
                      FROM (SELECT * FROM cfdb._moments WHERE user_id = liker.user_id
                            ORDER BY at DESC, seq DESC, item_id LIMIT 2 * cardinality(items) + 20) latest
                      WINDOW earlier AS (ORDER BY at DESC, seq DESC, item_id ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING)) framed
                  WHERE item_id = ANY (items) ORDER BY item_id, at, seq) liked,
         unnest(befores, times) WITH ORDINALITY step (before, earlier_at, distance)
    WHERE before <> item_id
    ON CONFLICT DO NOTHING;
END $$;
