-- The folded totals plus the changes not yet folded, and the scale in force. In the row that is not `exact`,
-- large data does without those changes: they hardly move it, and behind an old snapshot the log is slow to read.
CREATE OR REPLACE VIEW cfdb._overviews AS
SELECT seen.n,
       (seen.total / nullif(seen.n, 0))::float8 AS mean,
       coalesce(settings.scale[1], observed[1]) AS low,
       coalesce(settings.scale[2], observed[2]) AS high,
       cfdb._scale_bottom(settings.scale, observed[1], observed[2]) AS bottom,
       cfdb._liked_from(settings.feedback, settings.scale, observed[1], observed[2]) AS liked_from,
       seen.users, seen.version, seen.writes, seen.unfolded, with_unfolded, exact
FROM cfdb.settings, (VALUES (true), (false)) asked (exact), LATERAL (
    SELECT coalesce(folded.n, 0) + coalesce(pending.n, 0) AS n,
           coalesce(folded.total, 0) + coalesce(pending.total, 0) AS total,
           CASE WHEN pending.low IS NULL OR pending.low >= folded.low AND pending.high <= folded.high
                THEN ARRAY[folded.low, folded.high] ELSE cfdb._observed_range(true) END AS observed,
           -- It only scales popularity, so a long log is searched for newcomers only if they could matter.
           greatest(coalesce(folded.users, 0) + CASE
               WHEN pending.writes = 0 OR pending.writes BETWEEN 100 AND folded.users / 4 THEN 0
               ELSE (SELECT count(DISTINCT user_id) FROM cfdb._changes change
                     WHERE user_id > '' AND user_id NOT IN (SELECT user_id FROM cfdb._set_aside)
                       AND (SELECT n FROM cfdb._user_totals WHERE user_id = change.user_id) IS NULL)
           END, 1) AS users,
           coalesce(folded.version, 0) AS version,
           coalesce(folded.writes, 0) + pending.writes AS writes,
           pending.writes AS unfolded, with_unfolded
    FROM (SELECT totals.*, exact OR coalesce(totals.n + implied, 0) < 20000 AS with_unfolded
          FROM (SELECT) always LEFT JOIN cfdb._global_totals totals ON singleton LIMIT 1) folded,
    LATERAL (
        SELECT sum(sign) FILTER (WHERE rating IS NOT NULL) AS n, sum(sign * rating::numeric) AS total,
               min(rating) AS low, max(rating) AS high, count(*) AS writes
        FROM (SELECT sign, CASE WHEN liking IS NULL THEN rating END AS rating FROM cfdb._changes
              WHERE with_unfolded AND user_id > '' AND user_id NOT IN (SELECT user_id FROM cfdb._set_aside)) changes
    ) pending
    OFFSET 0
) seen;

CREATE OR REPLACE VIEW cfdb._overview AS SELECT * FROM cfdb._overviews WHERE exact;

CREATE OR REPLACE VIEW cfdb.global_stats AS SELECT n, mean FROM cfdb._overview;

-- How far a rating is a like (up to 1) or a dislike (below 0). Counts have no dislikes.
CREATE OR REPLACE FUNCTION cfdb._liking(rating float8, implicit boolean, neutral float8, slope float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN implicit THEN ln(1 + rating) ELSE greatest(-1 / 3::float8, least((rating - neutral) * slope, 1)) END
$$;

-- bias = sum(rating - mean) / (n + damping)
CREATE OR REPLACE FUNCTION cfdb._bias(n bigint, total float8, mean float8, damping float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$ SELECT (total - n * mean) / (n + damping) $$;

-- A difference within rounding noise is no difference, or three ratings of 0.1 would have a shape.
CREATE OR REPLACE FUNCTION cfdb._centered(rating float8, center float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN abs(rating - center) > 1e-9::float8 * abs(center) THEN rating - center ELSE 0 END
$$;
