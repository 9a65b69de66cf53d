CREATE OR REPLACE VIEW cfdb.follows AS
SELECT coalesce(relation::text, table_name) AS table_name, catalog, filter,
       (SELECT count(*) FROM cfdb._mirror WHERE follow = f.follow AND state = 'unusable') AS unusable_rows,
       CASE WHEN relation IS NULL THEN 'the table was dropped, or lost its triggers' ELSE problem END AS problem
FROM cfdb._follows f, cfdb._followed_table(follow, 'row') relation;

-- Which rows cannot be used, by their key in the application's table, and what was read of them.
CREATE OR REPLACE VIEW cfdb.unusable_rows AS
SELECT coalesce(relation::text, table_name) AS table_name, key, nullif(user_id, '') AS user_id, item_id,
       CASE WHEN NOT catalog THEN rating END AS rating
FROM cfdb._follows f CROSS JOIN cfdb._followed_table(follow, 'row') relation JOIN cfdb._mirror USING (follow)
WHERE state = 'unusable';
