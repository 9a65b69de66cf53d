-- One strength for each pair: its rating, or else the one that its events imply, which has a liking.
CREATE OR REPLACE VIEW cfdb._strengths AS
SELECT user_id, item_id, rating, NULL::float8 AS liking FROM cfdb.ratings
UNION ALL
SELECT user_id, item_id, rating, liking FROM cfdb._implied_ratings;

-- Those that count: all but those of users set aside.
CREATE OR REPLACE VIEW cfdb._counted_strengths AS
SELECT * FROM cfdb._strengths WHERE user_id NOT IN (SELECT user_id FROM cfdb._set_aside);

-- Those that the totals hold: today's, with the unfolded changes undone. A commit adds to both halves
-- at once, so this stands still for as long as the upkeep lock is held.
CREATE OR REPLACE VIEW cfdb._folded_ratings AS
SELECT user_id, item_id, rating, 1::smallint AS sign, liking FROM cfdb._strengths
UNION ALL
SELECT user_id, item_id, rating, -sign, liking FROM cfdb._changes;

-- Events that weigh more than nothing are a like.
CREATE OR REPLACE FUNCTION cfdb._is_like(rating float8, liking float8, liked_from float8) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(liking > 0, rating >= liked_from) $$;

-- An id with more items than this is no one person. It is set aside, and its history is cut short.
CREATE OR REPLACE FUNCTION cfdb._most_items() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 10000 $$;

-- Whether a user's ratings enter the totals of a side. Users set aside keep their own totals.
CREATE OR REPLACE FUNCTION cfdb._counts_for(side text, set_aside boolean) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT side = 'user' OR NOT set_aside $$;
