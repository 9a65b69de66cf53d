CREATE OR REPLACE VIEW cfdb._live_worker AS
SELECT expires_at FROM cfdb._worker WHERE singleton AND expires_at > clock_timestamp();

-- Everything that has been written but not yet applied.
CREATE OR REPLACE VIEW cfdb._backlog AS
SELECT logged_at AS since, 0::float8 AS work FROM cfdb._changes
UNION ALL SELECT logged_at, CASE WHEN kind IN ('truncated', 'all_events') THEN 'Infinity' ELSE 0::float8 END FROM cfdb._notices
UNION ALL SELECT logged_at, CASE WHEN deferred THEN 'Infinity' ELSE 0::float8 END FROM cfdb._inbox
UNION ALL SELECT logged_at, 'Infinity' FROM cfdb._event_log
UNION ALL SELECT now(), 'Infinity'
          WHERE (SELECT min(happened_at) FROM cfdb.events) < (SELECT kept_from - interval '1 minute' FROM cfdb._retention)
UNION ALL SELECT now(), 'Infinity' FROM cfdb._tally_is_due
UNION ALL SELECT queued_at, work FROM cfdb._queue;

-- The size of the data, and the share of it that the model has missed. Under 20 changes count as none.
CREATE OR REPLACE VIEW cfdb._model_lag AS
SELECT size, CASE WHEN size = 0 OR missed < 20 THEN 0 ELSE coalesce(missed / size::float8, 'Infinity') END AS share
FROM (SELECT overview.n + coalesce((SELECT implied FROM cfdb._global_totals WHERE singleton), 0) AS size,
             overview.writes - model.writes AS missed
      FROM cfdb._overview overview LEFT JOIN cfdb._model model ON EXISTS (TABLE cfdb._ranker)) counts;

CREATE OR REPLACE VIEW cfdb.status AS
SELECT (SELECT count(*) FROM cfdb.users) AS users,
       (SELECT count(*) FROM cfdb.items) AS items,
       overview.n + (SELECT coalesce(sum(rated), 0)::bigint FROM cfdb._live_user_totals
                     WHERE user_id = ANY (ARRAY(SELECT user_id FROM cfdb._set_aside))) AS ratings,
       (SELECT count(*) FROM cfdb._set_aside) AS set_aside,
       backlog.pending,
       clock_timestamp() - backlog.since AS pending_age,
       -- More than later writes will work off soon, or than they have; or data enough for a new model.
       coalesce(backlog.largest > cfdb._cheap_work(settings.write_budget) OR backlog.work > 10 * settings.write_budget
                OR overview.unfolded > cfdb._fold_share() OR backlog.since < clock_timestamp() - interval '1 minute'
                OR (SELECT size >= 1000 AND share >= 0.05 FROM cfdb._model_lag), false) AS needs_worker,
       EXISTS (SELECT FROM cfdb._live_worker) AS worker_running,
       clock_timestamp() - model.trained_at AS model_age,
       overview.writes - coalesce(model.writes, 0) AS writes_since_model,
       (SELECT pid FROM pg_locks
        WHERE locktype = 'advisory' AND granted AND (classid, objid, objsubid) = (@schema_key@, 1, 2)
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
           AS lock_holder,
       (SELECT count(*) FROM cfdb._mirror WHERE state = 'unusable') AS unusable_rows,
       (SELECT string_agg(table_name || ': ' || problem, '; ' ORDER BY table_name) FROM cfdb.follows)
           AS follow_problem,
       (SELECT coalesce(sum(n), 0)::bigint FROM cfdb._stray_levels) AS stray_ratings,
       kinds.events, kinds.unknown_kinds
FROM cfdb.settings
CROSS JOIN cfdb._overview overview
CROSS JOIN (SELECT count(*) AS pending, min(since) AS since, sum(work) AS work, max(work) AS largest
            FROM cfdb._backlog) backlog
CROSS JOIN (SELECT coalesce(sum(n), 0)::bigint AS events,
                   coalesce(array_agg(kind ORDER BY kind) FILTER (WHERE weight IS NULL), '{}') AS unknown_kinds
            FROM cfdb._live_kind_totals LEFT JOIN cfdb.kinds USING (kind)) kinds
LEFT JOIN cfdb._model model ON true;
