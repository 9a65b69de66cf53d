-- The settings of settings.py. A stored null means the default. No row is seeded, so a data-only dump restores cleanly.
CREATE OR REPLACE VIEW cfdb.settings AS
SELECT @each setting in settings@ coalesce(@setting.name@, @setting.default@) AS @setting.name@ @between@,@end@
-- Without LIMIT the planner expects hundreds of rows, and queries that join this get JIT-compiled.
FROM (SELECT) one LEFT JOIN (SELECT * FROM cfdb._settings WHERE singleton LIMIT 1) stored ON true;

-- Lists keep slack beyond k, so that losing a neighbor rarely means recomputing the list.
CREATE OR REPLACE FUNCTION cfdb._capacity(k integer) RETURNS integer
LANGUAGE sql IMMUTABLE AS $$ SELECT k + greatest(k / 2, 2) $$;

CREATE OR REPLACE FUNCTION cfdb._check_on_scale(rating float8, settings cfdb.settings, argument text)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN settings.feedback = 'implicit' AND rating < 0
        THEN cfdb._refuse(format('%s is %s, but a count cannot be negative', argument, rating))
        -- PostgreSQL raises on underflow, so the square of such a rating would stop all upkeep.
        WHEN rating <> 0 AND abs(rating) < 1e-100
        THEN cfdb._refuse(format('%s is %s, too small to compute with; write 0', argument, rating))
        WHEN rating NOT BETWEEN settings.scale[1] AND settings.scale[2]
        THEN cfdb._refuse(format('%s is %s, outside the scale of %s to %s; correct it or configure '
                                 'a wider scale', argument, rating, settings.scale[1], settings.scale[2]))
    END
$$;
