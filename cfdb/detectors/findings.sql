-- What the last build found. The Python calls of the same names look afresh and give reasons.
CREATE OR REPLACE VIEW cfdb.suspects AS
SELECT user_id, user_id IN (SELECT user_id FROM cfdb._set_aside) AS set_aside FROM cfdb._flagged_users;

CREATE OR REPLACE VIEW cfdb.gray_sheep AS SELECT user_id, score FROM cfdb._gray_sheep;
