-- The ratings that count: all but those of users set aside.
CREATE OR REPLACE VIEW cfdb._counted_ratings AS
SELECT * FROM cfdb.ratings WHERE user_id NOT IN (SELECT user_id FROM cfdb._set_aside);

-- The ratings that the totals hold: today's, with the unfolded changes undone. A commit adds to
-- both halves at once, so this stands still for as long as the upkeep lock is held.
CREATE OR REPLACE VIEW cfdb._folded_ratings AS
SELECT user_id, item_id, rating, 1::smallint AS sign FROM cfdb.ratings
UNION ALL
SELECT user_id, item_id, rating, -sign FROM cfdb._changes;

-- Whether a user's ratings enter the totals of a side. Users set aside keep their own totals.
CREATE OR REPLACE FUNCTION cfdb._counts_for(side text, set_aside boolean) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT side = 'user' OR NOT set_aside $$;
