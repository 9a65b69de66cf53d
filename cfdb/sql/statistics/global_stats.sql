-- The rating that liking is measured up from. An undeclared scale is taken to reach down to a
-- fifth of its top, so that the 4 in a young table of 4s and 5s is no dislike.
CREATE OR REPLACE FUNCTION cfdb._scale_bottom(scale float8[], low float8, high float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(scale[1], least(low, high / 5)) $$;

-- A like is any positive count, or a rating in the top quarter of the scale.
CREATE OR REPLACE FUNCTION cfdb._liked_from(feedback text, scale float8[], low float8, high float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN feedback = 'implicit' THEN 1e-300
                WHEN coalesce(scale[2], high) = cfdb._scale_bottom(scale, low, high) THEN 'Infinity'
                ELSE 0.25 * cfdb._scale_bottom(scale, low, high) + 0.75 * coalesce(scale[2], high) END
$$;

-- One row: the folded totals plus the changes not yet folded, and the scale in force.
CREATE OR REPLACE VIEW cfdb._overview AS
SELECT seen.n,
       (seen.total / nullif(seen.n, 0))::float8 AS mean,
       coalesce(settings.scale[1], seen.low) AS low,
       coalesce(settings.scale[2], seen.high) AS high,
       cfdb._scale_bottom(settings.scale, seen.low, seen.high) AS bottom,
       cfdb._liked_from(settings.feedback, settings.scale, seen.low, seen.high) AS liked_from,
       seen.users, seen.version, seen.writes, seen.unfolded
FROM cfdb.settings, (
    SELECT coalesce(folded.n, 0) + coalesce(pending.n, 0) AS n,
           coalesce(folded.total, 0) + coalesce(pending.total, 0) AS total,
           least(folded.low, pending.low) AS low,
           greatest(folded.high, pending.high) AS high,
           -- It only scales popularity, so a long log is searched for newcomers only if they could matter.
           greatest(coalesce(folded.users, 0) + CASE
               WHEN pending.writes = 0 OR pending.writes BETWEEN 100 AND folded.users / 4 THEN 0
               ELSE (SELECT count(DISTINCT user_id) FROM cfdb._changes change
                     WHERE user_id > '' AND user_id NOT IN (SELECT user_id FROM cfdb._set_aside)
                       AND (SELECT n FROM cfdb._user_totals WHERE user_id = change.user_id) IS NULL)
           END, 1) AS users,
           coalesce(folded.version, 0) AS version,
           coalesce(folded.writes, 0) + pending.writes AS writes,
           pending.writes AS unfolded
    FROM (
        SELECT sum(sign) AS n, sum(sign * rating::numeric) AS total, min(rating) AS low,
               max(rating) AS high, count(*) AS writes
        FROM cfdb._changes
        WHERE user_id > '' AND user_id NOT IN (SELECT user_id FROM cfdb._set_aside)
    ) pending LEFT JOIN (SELECT * FROM cfdb._global_totals WHERE singleton LIMIT 1) folded ON true
) seen;

CREATE OR REPLACE VIEW cfdb.global_stats AS SELECT n, mean FROM cfdb._overview;

-- How far a rating is a like (up to 1) or a dislike (below 0). Counts have no dislikes.
CREATE OR REPLACE FUNCTION cfdb._liking(rating float8, implicit boolean, neutral float8, slope float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN implicit THEN ln(1 + rating) ELSE (rating - neutral) * slope END
$$;

-- bias = sum(rating - mean) / (n + damping)
CREATE OR REPLACE FUNCTION cfdb._bias(n bigint, total float8, mean float8, damping float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$ SELECT (total - n * mean) / (n + damping) $$;

-- A difference within rounding noise is no difference, or three ratings of 0.1 would have a shape.
CREATE OR REPLACE FUNCTION cfdb._centered(rating float8, center float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN abs(rating - center) > 1e-9::float8 * abs(center) THEN rating - center ELSE 0 END
$$;
