-- The full name of a function of two ratings that gives a number or a boolean.
CREATE OR REPLACE FUNCTION cfdb._resolve_agreement_function(name text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    numbers regtype[] := '{float8, float4, numeric, int8, int4, int2}';
    parts text[] := parse_ident(split_part(name, '(', 1));
    matches text[];
BEGIN
    SELECT array_agg(format('%I.%I(%s)', nspname, proname, oidvectortypes(proargtypes))) INTO matches
    FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace
    WHERE proname = parts[cardinality(parts)] AND nspname = coalesce(parts[cardinality(parts) - 1], nspname)
      AND prokind = 'f' AND NOT proretset AND pronargs = 2
      AND ARRAY[proargtypes[0], proargtypes[1]]::regtype[] <@ numbers
      AND prorettype = ANY (numbers || 'boolean'::regtype);
    IF cardinality(matches) IS DISTINCT FROM 1 THEN
        PERFORM cfdb._refuse(format('agreement_function %L must name exactly one SQL function of two '
                                    'numbers that returns a number or a boolean; add its schema', name));
    END IF;
    -- Upkeep runs it with the rights of cfdb's owner, so its author must have those already.
    IF NOT (SELECT pg_has_role(proowner, (SELECT relowner FROM pg_class WHERE oid = 'cfdb.ratings'::regclass),
                               'USAGE')
                   AND (pronamespace <> 'pg_catalog'::regnamespace OR provolatile = 'i')
            FROM pg_proc WHERE oid = matches[1]::regprocedure) THEN
        PERFORM cfdb._refuse(format('agreement_function %L must belong to the owner of cfdb', name));
    END IF;
    RETURN matches[1];
END $$;

CREATE OR REPLACE FUNCTION cfdb._check_settings(old cfdb.settings, new cfdb.settings) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM @each setting in settings@ @setting.check@ @between@,@end@ FROM (SELECT (new).*) given;
    IF new.similarity <> 'agreement' THEN
        PERFORM cfdb._check_range(new.min_similarity, 0, 1, 'min_similarity under ' || new.similarity);
    END IF;
    IF new.own_user_from !~ '^[[:alnum:]_]+([.][[:alnum:]_]+)+(->.+)?$' THEN
        PERFORM cfdb._refuse('own_user_from must name a setting, such as app.user_id, or a key in one that holds '
                             'JSON, such as request.jwt.claims->sub');
    END IF;
    IF new.feedback <> old.feedback AND EXISTS (SELECT FROM cfdb.ratings) THEN
        PERFORM cfdb._refuse('feedback is fixed once there are ratings; use a second schema');
    END IF;
    IF new.scale IS NULL THEN
        RETURN;
    ELSIF new.feedback = 'implicit' THEN
        PERFORM cfdb._refuse('counts have no scale; unset it under implicit feedback');
    ELSIF (cardinality(new.scale) = 2 AND -@max_rating@ <= new.scale[1] AND new.scale[1] < new.scale[2]
           AND new.scale[2] <= @max_rating@) IS NOT TRUE THEN
        PERFORM cfdb._refuse('scale must be two finite numbers, low then high');
    ELSIF new.scale IS DISTINCT FROM old.scale THEN
        PERFORM cfdb._check_on_scale(rating, new, format('the stored rating of %L by %L', item_id, user_id))
        FROM cfdb.ratings WHERE rating NOT BETWEEN new.scale[1] AND new.scale[2] LIMIT 1;
    END IF;
END $$;

-- Stores settings, unseen by others until the commit, and says which caches they outdate.
-- A JSON null restores a default.
CREATE OR REPLACE FUNCTION cfdb._store_settings(
    changes jsonb, OUT lists_stale boolean, OUT models_stale boolean, OUT totals_stale boolean
) LANGUAGE plpgsql AS $$
DECLARE
    old cfdb.settings;
    new cfdb.settings;
    stored cfdb._settings;
    name text;
BEGIN
    SELECT false, false, false, cfdb._lock_builds() INTO lists_stale, models_stale, totals_stale;
    SELECT * INTO old FROM cfdb.settings;
    SELECT * INTO stored FROM cfdb._settings;
    FOR name IN SELECT jsonb_object_keys(changes) LOOP
        PERFORM cfdb._check_choice(name, ARRAY(SELECT jsonb_object_keys(to_jsonb(old))), 'a setting');
        BEGIN
            stored := jsonb_populate_record(stored, jsonb_build_object(name, changes -> name));
            IF name = 'agreement_function' AND stored.agreement_function IS NOT NULL THEN
                stored.agreement_function := cfdb._resolve_agreement_function(stored.agreement_function);
            END IF;
        EXCEPTION WHEN invalid_text_representation OR numeric_value_out_of_range THEN
            PERFORM cfdb._refuse(format('%s cannot be %s: %s', name, changes -> name, SQLERRM));
        END;
    END LOOP;
    stored.singleton := true;
    DELETE FROM cfdb._settings WHERE true;
    INSERT INTO cfdb._settings VALUES (stored.*);
    SELECT * INTO new FROM cfdb.settings;
    PERFORM cfdb._check_settings(old, new), cfdb._outdate_top_lists();

    @each setting in outdating_settings@
    @setting.outdates@_stale := @setting.outdates@_stale OR new.@setting.name@ IS DISTINCT FROM old.@setting.name@;
    @end@
    totals_stale := totals_stale OR models_stale;
END $$;

-- Brings the totals in line with the scale and the shilling defense. Returns whether anyone's
-- standing changed.
CREATE OR REPLACE FUNCTION cfdb._settle_totals() RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    moved boolean;
BEGIN
    PERFORM cfdb._lock_upkeep();
    PERFORM cfdb._fold();
    moved := cfdb._review_everyone();
    PERFORM cfdb._recount_events();
    RETURN moved;
END $$;

-- Changes settings, given as a JSON object, and recomputes what they outdate by SQL alone.
CREATE OR REPLACE FUNCTION cfdb.configure(settings jsonb) RETURNS void
LANGUAGE plpgsql @definer@ AS $$
DECLARE
    outdated record := cfdb._store_settings(settings);
BEGIN
    PERFORM cfdb._lock_upkeep();
    PERFORM cfdb._fold();
    IF outdated.totals_stale THEN
        outdated.models_stale := cfdb._settle_totals() OR outdated.models_stale;
    END IF;
    IF outdated.models_stale THEN
        PERFORM cfdb._clear_models();
    END IF;
    IF outdated.lists_stale THEN
        PERFORM cfdb._rebuild_user_lists(), cfdb._rebuild_item_lists();
    END IF;
    IF outdated.totals_stale THEN
        PERFORM cfdb.refresh();
    END IF;
END $$;
