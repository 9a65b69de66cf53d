CREATE OR REPLACE VIEW cfdb.user_stats AS
SELECT user_id, n, mean, bias, user_id NOT IN (SELECT user_id FROM cfdb._set_aside) AS counted
FROM cfdb._user_stats;

CREATE OR REPLACE VIEW cfdb.item_stats AS SELECT item_id, n, mean, bias FROM cfdb._item_stats;
