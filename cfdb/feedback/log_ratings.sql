-- Writers only append to the log, so a popular item or the global mean makes no one wait.
CREATE OR REPLACE FUNCTION cfdb._log_ratings() RETURNS trigger
LANGUAGE plpgsql @definer@ AS $$
DECLARE
    logged bigint;
BEGIN
    IF cfdb._restoring() THEN
        RETURN NULL;
    END IF;
    IF TG_OP = 'UPDATE' THEN
        -- ON CONFLICT fires both triggers, and usually this one with no rows.
        IF NOT EXISTS (SELECT FROM new_rows) THEN
            RETURN NULL;
        END IF;
    END IF;
    IF TG_OP IN ('INSERT', 'UPDATE') THEN
        -- A cheap look first: every write pays for it, and setting up the full check costs more.
        IF EXISTS (SELECT FROM new_rows LEFT JOIN cfdb._settings ON true
                   WHERE rating NOT BETWEEN scale[1] AND scale[2] OR rating < 1e-100 AND rating <> 0
                      OR user_id = '' OR item_id = '' OR octet_length(user_id || item_id) > @max_id_bytes@) THEN
            PERFORM cfdb._checked_id(user_id, 'user_id'), cfdb._checked_id(item_id, 'item_id'),
                    cfdb._check_on_scale(rating, settings, format('the rating of %L by %L', item_id, user_id))
            FROM cfdb.settings, new_rows;
        END IF;
    END IF;

    CASE TG_OP
    WHEN 'INSERT' THEN
        INSERT INTO cfdb._changes (user_id, item_id, rating, sign)
        SELECT user_id, item_id, rating, 1 FROM new_rows;
    WHEN 'DELETE' THEN
        INSERT INTO cfdb._changes (user_id, item_id, rating, sign)
        SELECT user_id, item_id, rating, -1 FROM old_rows;
    WHEN 'UPDATE' THEN
        INSERT INTO cfdb._changes (user_id, item_id, rating, sign)
        SELECT user_id, item_id, rating, sum(sign)
        FROM (SELECT *, -1 AS sign FROM old_rows UNION ALL SELECT *, 1 FROM new_rows) versions
        GROUP BY user_id, item_id, rating, rated_at HAVING sum(sign) <> 0;
    ELSE
        PERFORM cfdb._log_notice('truncated', 'item', '{""}');
        INSERT INTO cfdb._changes (user_id, item_id, rating, sign)
        SELECT user_id, item_id, rating, -1 FROM cfdb.ratings;
    END CASE;
    GET DIAGNOSTICS logged = ROW_COUNT;
    IF logged > 0 THEN
        PERFORM cfdb._count_logged(logged), cfdb._keep_up_at_commit();
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER log_inserts AFTER INSERT ON cfdb.ratings
REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION cfdb._log_ratings();

CREATE OR REPLACE TRIGGER log_updates AFTER UPDATE ON cfdb.ratings
REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows
FOR EACH STATEMENT EXECUTE FUNCTION cfdb._log_ratings();

CREATE OR REPLACE TRIGGER log_deletes AFTER DELETE ON cfdb.ratings
REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION cfdb._log_ratings();

CREATE OR REPLACE TRIGGER log_truncate BEFORE TRUNCATE ON cfdb.ratings
FOR EACH STATEMENT EXECUTE FUNCTION cfdb._log_ratings();

-- The columns of users and items that caches depend on.
CREATE OR REPLACE FUNCTION cfdb._log_trust_or_weight() RETURNS trigger
LANGUAGE plpgsql @definer@ AS $$
BEGIN
    IF cfdb._restoring() THEN
        RETURN NULL;
    ELSIF TG_TABLE_NAME = 'users' THEN
        PERFORM cfdb._log_notice('trust', 'user', ARRAY[NEW.user_id]);
    ELSE
        PERFORM cfdb._log_notice('weight', 'item', ARRAY[NEW.item_id]);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER log_first_trust AFTER INSERT ON cfdb.users
FOR EACH ROW WHEN (NEW.trusted IS NOT NULL) EXECUTE FUNCTION cfdb._log_trust_or_weight();

CREATE OR REPLACE TRIGGER log_trust AFTER UPDATE ON cfdb.users
FOR EACH ROW WHEN (NEW.trusted IS DISTINCT FROM OLD.trusted OR NEW.user_id <> OLD.user_id)
EXECUTE FUNCTION cfdb._log_trust_or_weight();

CREATE OR REPLACE TRIGGER log_first_weight AFTER INSERT ON cfdb.items
FOR EACH ROW WHEN (NEW.weight <> 1) EXECUTE FUNCTION cfdb._log_trust_or_weight();

CREATE OR REPLACE TRIGGER log_weight AFTER UPDATE ON cfdb.items
FOR EACH ROW WHEN (NEW.weight <> OLD.weight OR NEW.item_id <> OLD.item_id)
EXECUTE FUNCTION cfdb._log_trust_or_weight();
