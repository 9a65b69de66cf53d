-- Compares each followed table with what cfdb has made of it, and repairs the difference.

-- The pairs, or with the empty user the items, that are not what a follow's rows make them. A count
-- that differs, or a later rating, is a direct write.
CREATE OR REPLACE FUNCTION cfdb._unsettled_pairs(f cfdb._follows) RETURNS TABLE (user_id text, item_id text)
LANGUAGE sql STABLE @by_scan@ AS $$
    SELECT '', id
    FROM (SELECT DISTINCT item_id FROM cfdb._used_rows WHERE follow = f.follow AND f.catalog) listed (id)
    LEFT JOIN cfdb.items item ON item_id = id
    WHERE NOT EXISTS (SELECT FROM cfdb.item_aliases WHERE alias = id)
      AND (item_id IS NULL OR jsonb_populate_record(item, cfdb._due_fields(id)) IS DISTINCT FROM item)
    UNION ALL
    SELECT due.user_id, due.item_id
    FROM (SELECT array_agg(user_id) AS users, array_agg(item_id) AS items FROM cfdb._used_rows
          WHERE follow = f.follow AND NOT f.catalog GROUP BY hashtext(user_id) & 63) batch
    CROSS JOIN cfdb._due_ratings(users, items) due
    LEFT JOIN cfdb.ratings stored ON (stored.user_id, stored.item_id) = (due.user_id, due.item_id)
    WHERE due.rating IS NOT NULL
      AND (stored.rating IS NULL OR (SELECT feedback FROM cfdb.settings) = 'explicit' AND NOT is_direct
                                    AND stored.rating <> due.rating AND stored.rated_at <= ranks_at)
$$;

CREATE OR REPLACE FUNCTION cfdb._mend_follow(f cfdb._follows) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    users text[];
    items text[];
    held cfdb.ratings[];
BEGIN
    SELECT array_agg(user_id), array_agg(item_id) INTO users, items FROM cfdb._unsettled_pairs(f);
    IF f.kind IS NOT NULL THEN
        PERFORM cfdb._yield_to_notes(ARRAY(SELECT user_id FROM unnest(rows)), ARRAY(SELECT item_id FROM unnest(rows))),
                cfdb._settle_events(f, rows, rows)
        FROM cfdb._unsettled_events(f);
    ELSIF f.catalog THEN
        PERFORM cfdb._yield_to_notes(users, items), cfdb._settle_items(items, NULL);
    ELSE
        held := cfdb._hold_ratings(users, items);
        PERFORM cfdb._yield_to_notes(users, items), cfdb._settle_ratings(users, items, held);
    END IF;
END $$;

-- How many of these rows the mirror has wrong. A batch is halved as in `_mirror_rows`.
CREATE OR REPLACE FUNCTION cfdb._count_wrong_rows(f cfdb._follows, entries cfdb._inbox[]) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    half integer := cardinality(entries) / 2;
    fresh cfdb._mirror[];
BEGIN
    BEGIN
        fresh := cfdb._read_rows(f, entries);
    EXCEPTION WHEN data_exception OR raise_exception THEN
        IF half > 0 THEN
            RETURN cfdb._count_wrong_rows(f, entries[:half]) + cfdb._count_wrong_rows(f, entries[half + 1:]);
        END IF;
        fresh := cfdb._unreadable_rows(f, entries);
    END;
    RETURN (SELECT count(DISTINCT (version).key) FROM cfdb._mirror_diff(f, entries, fresh));
END $$;

-- Compares a table with its mirror, and the mirror with cfdb, apart from what is waiting in the inbox.
CREATE OR REPLACE FUNCTION cfdb._follow_faults(f cfdb._follows) RETURNS SETOF text
LANGUAGE plpgsql @by_scan@ AS $$
DECLARE
    waiting text[] := ARRAY(SELECT DISTINCT kind FROM cfdb._inbox WHERE follow IN (0, f.follow));
BEGIN
    IF NOT waiting && '{table, parent}' THEN
        RETURN QUERY
        WITH pending AS (
            SELECT unnest(ARRAY[key, cfdb._sealed_key(f, key)]) FROM cfdb._inbox WHERE follow = f.follow
        ), counts AS (
            SELECT cfdb._count_wrong_rows(f, array_agg(cfdb._row_entry(f.follow, key, now(), NULL))) AS n
            FROM (SELECT key, row_number() OVER () AS place
                  FROM (SELECT cfdb._followed_keys(f) EXCEPT TABLE pending) listed (key)) numbered
            GROUP BY key @> 'null', place / 20000
            UNION ALL SELECT count(*) FROM (SELECT cfdb._gone_keys(f) EXCEPT TABLE pending) gone
        )
        SELECT format('%s rows differ from what cfdb has read', sum(n)) FROM counts HAVING sum(n) > 0;
    END IF;
    IF NOT waiting && '{table, forgotten, removed}' THEN
        RETURN QUERY
        SELECT format('%s %s are missing or differ from their rows', count(*),
                      CASE WHEN f.catalog THEN 'items' ELSE 'ratings' END)
        FROM cfdb._unsettled_pairs(f) HAVING count(*) > 0
        UNION ALL
        SELECT format('%s events are missing or differ from their rows', sum(cardinality(rows)))
        FROM cfdb._unsettled_events(f) HAVING count(*) > 0;
    END IF;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception THEN
    RETURN NEXT SQLERRM;
END $$;

CREATE OR REPLACE FUNCTION cfdb._follow_problems() RETURNS SETOF text
LANGUAGE sql @definer@ AS $$
    SELECT format('following %s: %s', coalesce(cfdb._followed_table(f.follow, 'row')::text, table_name), fault)
    FROM cfdb._follows f JOIN cfdb._follow_health health ON health.follow = f.follow,
         unnest(CASE WHEN coalesce(problem, blind_spot) IS NULL THEN ARRAY(SELECT cfdb._follow_faults(f))
                     ELSE ARRAY[coalesce(problem, blind_spot)] END) fault
    ORDER BY f.follow
$$;

-- Has each table that differs read again.
CREATE OR REPLACE FUNCTION cfdb._repair_follows() RETURNS void
LANGUAGE sql @definer@ AS $$
    INSERT INTO cfdb._inbox (follow, kind, deferred)
    SELECT follow, 'table', true FROM cfdb._follows f
    WHERE CASE WHEN NOT ended THEN EXISTS (SELECT FROM cfdb._follow_faults(f)) END
$$;
