-- User lists are computed on read where storing them would take over 5 million entries and five times
-- as many as there are ratings, while the average user's search joins at most 50,000 ratings. All three
-- are cost caps. Under adjusted_cosine a search needs the norms that are kept with the lists.
CREATE OR REPLACE FUNCTION cfdb._wants_user_lists() RETURNS boolean
LANGUAGE sql STABLE @by_scan@ AS $$
    SELECT coalesce(store_user_lists, similarity = 'adjusted_cosine' OR NOT EXISTS (
        SELECT FROM cfdb._global_totals totals
        WHERE users * cfdb._capacity(k) > greatest(5e6, 5 * (totals.n + totals.implied))
          AND (SELECT sum(n::float8 * n) FROM cfdb._item_totals) <= 50000 * users))
    FROM cfdb.settings
$$;

-- Starts or stops keeping user lists. Whoever starts must fill or queue them. Needs the upkeep lock.
CREATE OR REPLACE FUNCTION cfdb._keep_user_lists(stored boolean) RETURNS void
LANGUAGE plpgsql @by_scan@ AS $$
BEGIN
    UPDATE cfdb._global_totals SET has_user_lists = stored WHERE has_user_lists <> stored;
    IF NOT stored THEN
        PERFORM cfdb._clear_user_lists();
        UPDATE cfdb._user_totals SET floor = NULL, adjusted_norm = NULL, last_move = NULL
        WHERE num_nonnulls(floor, adjusted_norm, last_move) > 0;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cfdb._has_lists(side text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN side = 'item' OR NOT EXISTS (SELECT FROM cfdb._global_totals WHERE singleton AND NOT has_user_lists);
END $$;
