-- The most entries of a follow that one commit applies.
CREATE OR REPLACE FUNCTION cfdb._commit_share() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 200 $$;

-- Removes entries from the inbox and returns them: all, or a commit's share, the writer's own first.
CREATE OR REPLACE FUNCTION cfdb._take_entries(f cfdb._follows, wanted text, at_commit boolean)
RETURNS SETOF cfdb._inbox LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    IF at_commit THEN
        RETURN QUERY DELETE FROM cfdb._inbox WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM cfdb._inbox WHERE deferred = false AND follow = f.follow AND kind = wanted
            ORDER BY logged_at DESC LIMIT cfdb._commit_share())) RETURNING *;
    ELSE
        RETURN QUERY DELETE FROM cfdb._inbox
        WHERE deferred IN (false, true) AND follow = f.follow AND kind = wanted RETURNING *;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cfdb._clear_entries(f cfdb._follows) RETURNS void
LANGUAGE sql AS $$ DELETE FROM cfdb._inbox WHERE deferred IN (false, true) AND follow = f.follow $$;

-- Turns "read the whole table" into an entry for each row, and drops the rows that it has no more.
CREATE OR REPLACE FUNCTION cfdb._expand_table(f cfdb._follows, since timestamptz, at_commit boolean)
RETURNS void LANGUAGE plpgsql @by_scan@ AS $$
DECLARE
    gone jsonb[];
BEGIN
    IF at_commit AND (cfdb._is_larger(cfdb._followed_table(f.follow, 'row'), 64 * 1024)
                      OR cfdb._is_larger('cfdb._mirror', 1024 * 1024)) THEN
        INSERT INTO cfdb._inbox VALUES (f.follow, 'table', NULL, true, since);
        RETURN;
    END IF;
    FOR gone IN
        WITH listed AS (
            INSERT INTO cfdb._inbox (follow, kind, key, logged_at)
            SELECT f.follow, 'row', key, since FROM cfdb._all_keys(f) key RETURNING key
        )
        SELECT array_agg(key)
        FROM (SELECT key, row_number() OVER () AS place
              FROM (SELECT key FROM cfdb._mirror WHERE follow = f.follow EXCEPT TABLE listed) missing) numbered
        GROUP BY place / 20000
    LOOP
        PERFORM cfdb._store_rows(f, gone, NULL);
    END LOOP;
END $$;

-- Turns changed parents into their rows. The mirror knows those, so the table needs no index on
-- its link; a row that the mirror lacks has an entry of its own.
CREATE OR REPLACE FUNCTION cfdb._expand_parents(f cfdb._follows, at_commit boolean) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    WITH parents AS MATERIALIZED (
        SELECT key, max(logged_at) AS logged_at FROM cfdb._take_entries(f, 'parent', at_commit) GROUP BY key
    ), children AS MATERIALIZED (
        SELECT child.key, logged_at FROM parents,
             LATERAL (SELECT key FROM cfdb._mirror WHERE parent = parents.key AND follow = f.follow OFFSET 0) child
        LIMIT CASE WHEN at_commit THEN 5 * cfdb._commit_share() END
    ), verdict AS (
        SELECT at_commit AND count(*) = 5 * cfdb._commit_share() AS too_many FROM children
    )
    INSERT INTO cfdb._inbox (follow, kind, key, deferred, logged_at)
    SELECT f.follow, 'row', key, false, logged_at FROM children, verdict WHERE NOT too_many
    UNION ALL
    SELECT f.follow, 'parent', key, true, logged_at FROM parents, verdict WHERE too_many;
END $$;

CREATE OR REPLACE FUNCTION cfdb._apply_entries(f cfdb._follows, at_commit boolean) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    since timestamptz := (SELECT max(logged_at) FROM cfdb._take_entries(f, 'table', at_commit));
    batch record;
BEGIN
    IF since IS NOT NULL THEN
        PERFORM cfdb._expand_table(f, since, at_commit);
    END IF;
    IF f.links IS NOT NULL THEN
        PERFORM cfdb._expand_parents(f, at_commit);
    END IF;
    FOR batch IN
        SELECT array_agg(key) AS keys, array_agg(logged_at) AS times, has_null
        FROM (SELECT key, max(logged_at) AS logged_at, key @> 'null' AS has_null, row_number() OVER () AS place
              FROM cfdb._take_entries(f, 'row', at_commit) GROUP BY key) entries
        GROUP BY has_null, place / 20000
    LOOP
        IF at_commit AND cfdb._is_slow_to_find(f, batch.has_null) THEN
            INSERT INTO cfdb._inbox (follow, kind, deferred, key, logged_at)
            SELECT f.follow, 'row', true, * FROM unnest(batch.keys, batch.times);
        ELSE
            PERFORM cfdb._mirror_rows(f, batch.keys, batch.times,
                clock_timestamp() + CASE WHEN at_commit THEN '20 ms'::interval ELSE '1 s' END);
        END IF;
    END LOOP;
END $$;

-- Brings one follow up to date. If its table cannot be read any more, `status` says why and the
-- entries are dropped; once it can, all of it is read again.
CREATE OR REPLACE FUNCTION cfdb._catch_up(f cfdb._follows, at_commit boolean) RETURNS void
LANGUAGE plpgsql @by_index@ SET lock_timeout = 0 AS $$
DECLARE
    current_shape text;
    message text;
BEGIN
    PERFORM cfdb._stop_waiting();
    current_shape := cfdb._shape(f);
    IF current_shape IS DISTINCT FROM f.shape OR f.problem IS NOT NULL THEN
        PERFORM cfdb._read_rows(f, '{}', '{}');
        PERFORM cfdb._clear_entries(f);
        INSERT INTO cfdb._inbox (follow, kind) VALUES (f.follow, 'table');
        UPDATE cfdb._follows SET shape = current_shape, problem = NULL WHERE follow = f.follow;
    END IF;
    PERFORM cfdb._apply_entries(f, at_commit);
EXCEPTION
    WHEN lock_not_available OR deadlock_detected THEN
        NULL;
    WHEN OTHERS THEN
        message := SQLERRM;
        PERFORM cfdb._clear_entries(f);
        UPDATE cfdb._follows SET problem = message WHERE follow = f.follow AND problem IS DISTINCT FROM message;
END $$;

-- Applies what followed tables have logged. It runs as the owner, who wrote the filters, whoever
-- calls it. Needs the upkeep lock.
CREATE OR REPLACE FUNCTION cfdb._apply_inbox() RETURNS void
LANGUAGE plpgsql @definer@ @by_index@ AS $$
DECLARE
    at_commit boolean := pg_trigger_depth() > 0;
    f cfdb._follows;
BEGIN
    IF at_commit THEN
        PERFORM FROM cfdb._inbox WHERE deferred = false LIMIT 1;
        IF NOT FOUND THEN
            RETURN;
        END IF;
    END IF;
    FOR f IN
        SELECT * FROM cfdb._follows known
        WHERE NOT at_commit
           OR EXISTS (SELECT FROM cfdb._inbox WHERE deferred = false AND follow = known.follow OFFSET 0)
        ORDER BY follow
    LOOP
        PERFORM cfdb._catch_up(f, at_commit);
    END LOOP;
    PERFORM cfdb._forget_mirrored();
    -- Restoring the schema without its data leaves triggers that belong to no follow.
    IF NOT at_commit THEN
        DELETE FROM cfdb._inbox WHERE deferred = false AND follow <> ALL (0 || ARRAY(SELECT follow FROM cfdb._follows));
    END IF;
END $$;
