-- Turns the mirror's rows into events. A row's `born` is the moment when cfdb first saw it. No two rows
-- share one, so it names the row's event, and nothing of the row's key is given away.

CREATE OR REPLACE FUNCTION cfdb._event_id(born timestamptz) RETURNS text
LANGUAGE sql STABLE AS $$ SELECT 'row-' || to_hex((extract(epoch FROM born) * 1000000)::bigint) $$;

-- A row that has changed keeps its moment. New ones get the next microseconds, in key order.
CREATE OR REPLACE FUNCTION cfdb._with_births(gone cfdb._mirror[], added cfdb._mirror[]) RETURNS cfdb._mirror[]
LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    RETURN ARRAY(
        SELECT (follow, key, parent, state, user_id, item_id, rating, rated_at, fields, seen_at, seal, sealed_value,
                coalesce(earlier, moment + row_number() OVER (ORDER BY key) * interval '1 microsecond'))::cfdb._mirror
        FROM (SELECT *, max(born) FILTER (WHERE is_gone) OVER (PARTITION BY key, nth) AS earlier
              FROM (SELECT *, row_number() OVER (PARTITION BY key, is_gone ORDER BY rated_at) AS nth
                    FROM (SELECT *, true AS is_gone FROM unnest(gone)
                          UNION ALL SELECT *, false FROM unnest(added)) versions) numbered) paired
        WHERE NOT is_gone);
END $$;

CREATE OR REPLACE FUNCTION cfdb._due_events(f cfdb._follows, rows cfdb._mirror[]) RETURNS TABLE (
    user_id text, item_id text, kind text, value float8, happened_at timestamptz, basket_id text, event_id text
) LANGUAGE sql STABLE AS $$
    SELECT user_id, coalesce((SELECT item_id FROM cfdb.item_aliases WHERE alias = m.item_id), item_id),
           fields ->> 0, rating, coalesce(rated_at, born), fields ->> 1, cfdb._event_id(born)
    FROM unnest(rows) m
    WHERE state = 'used' AND born IS NOT NULL
      AND coalesce(rated_at, born) >= (SELECT greatest(f.expired_before, kept_from) FROM cfdb._retention)
$$;

-- Replaces the events of the rows that are `gone` by those of the rows that were `added`.
CREATE OR REPLACE FUNCTION cfdb._settle_events(f cfdb._follows, gone cfdb._mirror[], added cfdb._mirror[])
RETURNS void LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    IF gone <> '{}' THEN
        DELETE FROM cfdb.events WHERE event_id = ANY (ARRAY(
            SELECT cfdb._event_id(born) FROM unnest(gone) WHERE born IS NOT NULL
            EXCEPT SELECT event_id FROM cfdb._due_events(f, added)));
        UPDATE cfdb.events stored
        SET user_id = due.user_id, item_id = due.item_id, kind = due.kind, value = due.value,
            happened_at = due.happened_at, basket_id = due.basket_id
        FROM cfdb._due_events(f, added) due WHERE stored.event_id = due.event_id;
    END IF;
    INSERT INTO cfdb.events (user_id, item_id, kind, value, happened_at, basket_id, event_id)
    SELECT * FROM cfdb._due_events(f, added) due
    WHERE NOT EXISTS (SELECT FROM cfdb.events WHERE event_id = due.event_id OFFSET 0) ORDER BY event_id;
END $$;

-- The rows whose event is missing or differs, in batches.
CREATE OR REPLACE FUNCTION cfdb._unsettled_events(f cfdb._follows) RETURNS TABLE (rows cfdb._mirror[])
LANGUAGE sql STABLE @by_scan@ AS $$
    WITH wrong AS (
        SELECT due.* FROM (SELECT array_agg(m) AS rows FROM cfdb._mirror m WHERE follow = f.follow AND born IS NOT NULL
                           GROUP BY hashtext(item_id) & 63) batch, cfdb._due_events(f, rows) due
        EXCEPT SELECT user_id, coalesce(known.item_id, e.item_id), kind, value, happened_at, basket_id, event_id
               FROM cfdb.events e LEFT JOIN cfdb.item_aliases known ON alias = e.item_id WHERE event_id IS NOT NULL
    )
    SELECT array_agg(m) FROM (
        SELECT m, row_number() OVER (ORDER BY born) / 20000 AS batch FROM cfdb._mirror m
        WHERE follow = f.follow AND cfdb._event_id(born) IN (SELECT event_id FROM wrong)) numbered
    GROUP BY batch ORDER BY batch
$$;
