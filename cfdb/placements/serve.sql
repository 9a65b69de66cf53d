CREATE TYPE cfdb._served_options AS (@each option in served_options@ "@option.name@" @option.sql_type@ @between@,@end@);

-- Options laid over others. Exclusions add up.
CREATE OR REPLACE FUNCTION cfdb._layered(lower jsonb, upper jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{exclude, exclude_tags}'::text[] LOOP
        IF lower ? name AND upper ? name THEN
            upper := jsonb_set(upper, ARRAY[name], (lower -> name) || (upper -> name));
        END IF;
    END LOOP;
    RETURN lower || upper;
END $$;

CREATE OR REPLACE FUNCTION cfdb._some_items(items text[]) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN items IS NULL THEN cfdb._refuse('this placement''s list is about items; pass them to serve')::text[]
                ELSE items END
$$;

CREATE OR REPLACE FUNCTION cfdb._only_item(items text[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN cardinality(items) = 1 THEN items[1]
                ELSE cfdb._refuse('this placement''s list is about one item; pass it to serve') END
$$;

-- One call's list, with what the user keeps ignoring moved down.
CREATE OR REPLACE FUNCTION cfdb._served_list(call text, asker text, items text[], options jsonb)
RETURNS TABLE (item_id text, score float8, source text, rank integer) LANGUAGE plpgsql STABLE AS $$
DECLARE
    o cfdb._served_options := jsonb_populate_record(NULL::cfdb._served_options, options);
    n integer := coalesce(o.n, 10);
    size integer := n;
    skipped integer := coalesce(o."offset", 0);
    faded jsonb;
    listed cfdb._ranked[];
BEGIN
    IF n NOT BETWEEN 0 AND @max_shown@ THEN
        PERFORM cfdb._check_range(n, 0, @max_shown@, 'n');
    END IF;
    IF asker IS NOT NULL AND o.fade IS NOT FALSE AND skipped = 0 THEN
        SELECT jsonb_object_agg(id, steps), n + least(count(*), 2 * n, greatest(@max_shown@ - n - coalesce(cardinality(o.exclude || items), 0), 0))
        INTO faded, size FROM cfdb._faded(asker);
        IF faded IS NOT NULL AND options ? 'pin' THEN
            faded := faded - cfdb._items(ARRAY(SELECT jsonb_array_elements_text(options -> 'pin')), 'pin');
        END IF;
    END IF;
    CASE call
    @each served in served_calls@
    WHEN '@served.name@' THEN listed := ARRAY(SELECT ROW(entry.*)::cfdb._ranked FROM (@served.query@) entry);
    @end@
    END CASE;
    -- Each step is half a list down.
    RETURN QUERY
    SELECT entry.item_id, entry.score, entry.source, skipped + (row_number() OVER ())::integer
    FROM (SELECT * FROM unnest(listed) WITH ORDINALITY entry
          ORDER BY entry.ordinality + coalesce((faded -> entry.item_id)::float8 * (n + 1) / 2, 0), entry.ordinality DESC
          LIMIT n) entry;
END $$;

-- The variant that a user was first shown, perhaps under an id merged since. Else it is drawn by a
-- hash, anew for each experiment. A guest gets the control.
CREATE OR REPLACE FUNCTION cfdb._variant(e cfdb.experiments, asker text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    last integer := jsonb_array_length(e.variants) - 1;
    shown text;
    lot float8 := 0;
BEGIN
    IF asker IS NULL OR last = 0 THEN
        RETURN e.variants -> 0;
    END IF;
    -- The limit caps the cost for a user who has seen only other placements.
    SELECT variant INTO shown
    FROM (SELECT * FROM cfdb.impressions WHERE user_id = asker AND shown_at >= e.started_at ORDER BY shown_at LIMIT 500) earliest
    WHERE (placement, experiment) = (e.placement, e.experiment) LIMIT 1;
    FOR place IN 0 .. last LOOP
        IF e.variants -> place ->> 'name' = shown THEN
            RETURN e.variants -> place;
        END IF;
        lot := lot + (e.variants -> place -> 'share')::float8;
    END LOOP;
    lot := lot / 2 ^ 32 * ('x' || left(encode(sha256(convert_to(
        ARRAY[e.placement, e.experiment::text, asker]::text, 'UTF8')), 'hex'), 8))::bit(32)::bigint;
    FOR place IN 0 .. last LOOP
        lot := lot - (e.variants -> place -> 'share')::float8;
        IF lot < 0 OR place = last THEN
            RETURN e.variants -> place;
        END IF;
    END LOOP;
END $$;

-- The name of the variant that this user gets. Logs nothing.
CREATE OR REPLACE FUNCTION cfdb.variant_of(placement text, user_id text) RETURNS text
LANGUAGE sql STABLE @definer@ @by_index@ AS $$
    SELECT cfdb._variant(cfdb._experiment(placement), cfdb._checked_id(user_id, 'user_id')) ->> 'name'
$$;

CREATE OR REPLACE FUNCTION cfdb._serve(name text, asker text, items text[], given jsonb)
RETURNS TABLE (item_id text, score float8, source text, rank integer) LANGUAGE plpgsql AS $$
DECLARE
    e cfdb.experiments := cfdb._experiment(name);
    variant jsonb := cfdb._variant(e, CASE WHEN asker IS NOT NULL THEN cfdb._checked_id(asker, 'user_id') END);
    shown text[] := '{}';
BEGIN
    IF given <> '{}' THEN
        PERFORM cfdb._check_options_of(e.variants, given);
    END IF;
    FOR item_id, score, source, rank IN
        SELECT * FROM cfdb._served_list(variant ->> 'call', asker, items,
                                        cfdb._layered(cfdb._layered(e.options, given), variant -> 'options'))
    LOOP
        shown := shown || item_id;
        RETURN NEXT;
    END LOOP;
    INSERT INTO cfdb.impressions VALUES (name, e.experiment, variant ->> 'name', asker, shown);
END $$;

-- A placement's list under the user's variant. Logs what was shown.
CREATE OR REPLACE FUNCTION cfdb.serve(placement text, user_id text DEFAULT NULL, item_ids text[] DEFAULT NULL, @served_options@)
RETURNS TABLE (item_id text, score float8, source text, rank integer)
LANGUAGE plpgsql ROWS 10 @definer@ @by_index@ AS $$
BEGIN
    RETURN QUERY SELECT * FROM cfdb._serve(placement, user_id, item_ids, @given_served_options@);
END $$;

-- The same for the session's user, or for a guest, with titles. End users choose no options.
CREATE OR REPLACE FUNCTION cfdb.my_serve(placement text, item_ids text[] DEFAULT NULL)
RETURNS TABLE (item_id text, score float8, source text, rank integer, title text)
LANGUAGE plpgsql ROWS 10 @definer@ @by_index@ AS $$
BEGIN
    RETURN QUERY SELECT list.*, (SELECT i.title FROM cfdb.items i WHERE i.item_id = list.item_id)
                 FROM cfdb._serve(placement, cfdb._own_user(), item_ids, '{}') list;
END $$;
