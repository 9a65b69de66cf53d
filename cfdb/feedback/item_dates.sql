-- An item that was given no `created_at` dates from its insertion, until an older rating shows that
-- it was there before. So a catalog and its ratings may arrive in either order.
CREATE OR REPLACE FUNCTION cfdb._note_undated_items() RETURNS trigger
LANGUAGE plpgsql @definer@ AS $$
BEGIN
    INSERT INTO cfdb._undated_items SELECT item_id, created_at FROM new_rows WHERE created_at = now()
    ON CONFLICT (item_id) DO UPDATE SET assumed_at = excluded.assumed_at;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER note_undated AFTER INSERT ON cfdb.items
REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION cfdb._note_undated_items();

-- An item that someone is writing is left to the next build. Needs the upkeep lock.
CREATE OR REPLACE FUNCTION cfdb._backdate_items(ids text[]) RETURNS void
LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    WITH older AS MATERIALIZED (
        SELECT item.item_id, first_rated
        FROM cfdb._undated_items undated JOIN cfdb.items item USING (item_id),
             cfdb._first_rating_of_item(undated.item_id)
        WHERE undated.item_id = ANY (ids) AND created_at = assumed_at AND first_rated < created_at
          AND cfdb._is_real_time(first_rated)
        FOR NO KEY UPDATE OF item SKIP LOCKED
    ), dated AS (
        UPDATE cfdb.items SET created_at = first_rated FROM older WHERE items.item_id = older.item_id
    )
    UPDATE cfdb._undated_items undated SET assumed_at = first_rated FROM older WHERE undated.item_id = older.item_id;
END $$;
