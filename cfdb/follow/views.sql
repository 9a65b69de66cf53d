-- Every table that holds rows of a follow: its table and parent, and their partitions and children.
CREATE OR REPLACE VIEW cfdb._follow_parts AS
WITH RECURSIVE parts AS (
    SELECT follow, kind, keys, cfdb._followed_table(follow, kind)::oid AS part, true AS is_root
    FROM (SELECT follow, 'row' AS kind, keys FROM cfdb._follows WHERE NOT ended
          UNION ALL SELECT follow, 'parent', parent_keys FROM cfdb._follows WHERE NOT ended AND links IS NOT NULL) roots
    UNION SELECT follow, kind, keys, inhrelid, false FROM parts JOIN pg_inherits ON inhparent = part
)
TABLE parts;

-- `blind_spot` says why the triggers miss writes. `layout` changes with whatever may have changed rows
-- unseen: a partition that comes or goes, a table that is emptied or rewritten, a trigger switched off
-- and on. It starts with the trigger function's oid, which tells a restored database from the original.
CREATE OR REPLACE VIEW cfdb._follow_health AS
SELECT follow,
       concat_ws(' ', min(routine), md5(string_agg(concat_ws(':', part, relfilenode, versions), ',' ORDER BY kind, part)))
           AS layout,
       min(CASE
           WHEN part IS NULL THEN 'the table or its parent was dropped, or lost its triggers'
           WHEN relkind = 'f' THEN format('%s is a foreign table, whose changes fire no trigger', part::regclass)
           WHEN enabled < 1 + is_root::integer
           THEN format('cfdb''s triggers on %s are missing or disabled; enable them, or follow again', part::regclass)
           WHEN NOT always AND EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = part)
           THEN format('replication writes to %s without firing triggers; its owner must run '
                       'ALTER TABLE %1$s ENABLE ALWAYS TRIGGER for each of cfdb''s', part::regclass)
           WHEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = part AND attname = ANY (keys) AND attgenerated = 'v')
           THEN format('triggers cannot read the virtual generated columns that identify the rows of %s; '
                       'make them STORED, or add a primary key', part::regclass)
       END) AS blind_spot
FROM cfdb._follow_parts LEFT JOIN pg_class ON oid = part, LATERAL (
    SELECT min(tgfoid) AS routine, string_agg(xmin::text, ' ' ORDER BY tgname) AS versions,
           count(*) FILTER (WHERE tgenabled IN ('O', 'A')) AS enabled, bool_and(tgenabled = 'A') AS always
    FROM pg_trigger WHERE tgrelid = part AND starts_with(tgname, cfdb._trigger_name(follow, kind))) triggers
GROUP BY follow;

CREATE OR REPLACE VIEW cfdb.follows AS
SELECT coalesce(relation::text, table_name) AS table_name, catalog, filter,
       (SELECT count(*) FROM cfdb._mirror WHERE follow = f.follow AND state = 'unusable') AS unusable_rows,
       CASE WHEN coalesce(blind_spot, problem) IS NOT NULL THEN coalesce(blind_spot, problem)
            WHEN health.layout <> f.layout AND split_part(health.layout, ' ', 1) = split_part(f.layout, ' ', 1)
                 AND NOT EXISTS (SELECT FROM cfdb._inbox WHERE follow = f.follow AND kind = 'table')
            THEN 'it has changed in a way that fires no trigger; refresh() or the worker will read it again'
            WHEN EXISTS (SELECT FROM cfdb._inbox WHERE follow = f.follow AND unattended)
                 AND NOT EXISTS (SELECT FROM cfdb._worker WHERE expires_at > clock_timestamp())
            THEN 'writes made above READ COMMITTED, by replication or in a restore wait for refresh() or the worker'
       END AS problem
FROM cfdb._follows f JOIN cfdb._follow_health health USING (follow), cfdb._followed_table(follow, 'row') relation;

-- Which rows cannot be used, by their key in the application's table, and what was read of them.
CREATE OR REPLACE VIEW cfdb.unusable_rows AS
SELECT coalesce(relation::text, table_name) AS table_name, key, nullif(user_id, '') AS user_id, item_id,
       CASE WHEN NOT catalog THEN rating END AS rating
FROM cfdb._follows f CROSS JOIN cfdb._followed_table(follow, 'row') relation JOIN cfdb._mirror USING (follow)
WHERE state = 'unusable' AND NOT ended;
