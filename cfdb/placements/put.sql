-- Each placement's current experiment.
CREATE OR REPLACE VIEW cfdb.placements AS
SELECT DISTINCT ON (placement) * FROM cfdb.experiments ORDER BY placement, experiment DESC;

CREATE OR REPLACE FUNCTION cfdb._experiment(name text, number integer DEFAULT NULL) RETURNS cfdb.experiments
LANGUAGE plpgsql STABLE AS $$
DECLARE
    e cfdb.experiments;
BEGIN
    SELECT * INTO e FROM cfdb.experiments WHERE placement = name AND (experiment = number) IS NOT FALSE
    ORDER BY experiment DESC LIMIT 1;
    IF NOT FOUND THEN
        PERFORM cfdb._refuse(CASE WHEN number IS NULL
                                  THEN format('there is no placement %L; make it with put_placement', left(name, 60))
                                  ELSE format('there is no experiment %s of placement %L', number, left(name, 60)) END);
    END IF;
    RETURN e;
END $$;

-- Refuses an option that none of these variants' calls takes.
CREATE OR REPLACE FUNCTION cfdb._check_options_of(variants jsonb, options jsonb) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM cfdb._refuse(format('%L is no option of %s', left(name, 60), string_agg(DISTINCT variant ->> 'call', ' or ')))
    FROM jsonb_object_keys(options) name, jsonb_array_elements(variants) variant
    GROUP BY name HAVING NOT bool_or(@options_by_call@ -> (variant ->> 'call') ? name);
END $$;

-- A variant as it is stored.
CREATE OR REPLACE FUNCTION cfdb._checked_variant(name text, given jsonb, call text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    variant jsonb;
BEGIN
    IF jsonb_typeof(given) <> 'object' THEN
        PERFORM cfdb._refuse(format('variant %L must be an object of options, such as {}', left(name, 60)));
    END IF;
    given := jsonb_strip_nulls(given);
    variant := jsonb_build_object('name', cfdb._checked_id(name, 'the name of a variant'), 'call', coalesce(given ->> 'call', call),
                                  'share', coalesce((given ->> 'share')::float8, 1), 'options', given - 'call' - 'share');
    PERFORM cfdb._check_choice(variant ->> 'call', ARRAY(SELECT jsonb_object_keys(@options_by_call@)), 'call'),
            cfdb._check_range((variant ->> 'share')::float8, 0.001, 1000, 'share');
    PERFORM cfdb._check_options_of(jsonb_build_array(variant), variant -> 'options');
    RETURN variant;
END $$;

-- Stores a list's call and options under a name. `variants` is json, since jsonb would lose their
-- order, and the first is the control. Any change starts a new experiment. Returns its number.
CREATE OR REPLACE FUNCTION cfdb.put_placement(
    name text, call text DEFAULT 'recommend', variants json DEFAULT NULL, window_hours float8 DEFAULT 24,
    @served_options@
) RETURNS integer LANGUAGE plpgsql @definer@ AS $$
DECLARE
    wanted cfdb.experiments;
    latest cfdb.experiments;
BEGIN
    PERFORM cfdb._checked_id(name, 'name'), cfdb._check_range(window_hours, 0.001, 8760, 'window_hours');
    variants := coalesce(variants, '{"default": {}}');
    IF (CASE WHEN json_typeof(variants) = 'object' THEN (
            SELECT count(*) BETWEEN 1 AND 20 AND count(*) = count(DISTINCT key) FROM json_each(variants)) END) IS NOT TRUE THEN
        PERFORM cfdb._refuse('variants must give 1 to 20 different names their options, such as {"a": {}, "b": {"n": 5}}');
    END IF;
    wanted.options := @given_served_options@;
    wanted.variants := (SELECT jsonb_agg(cfdb._checked_variant(key, value::jsonb, call) ORDER BY ordinality)
                        FROM json_each(variants) WITH ORDINALITY);
    PERFORM cfdb._check_options_of(wanted.variants, wanted.options);
    -- A bad value must fail here, and not on a visitor's page.
    PERFORM FROM jsonb_array_elements(wanted.variants) variant,
                 cfdb._served_list(variant ->> 'call', NULL, '{trial}', cfdb._layered(wanted.options, variant -> 'options'));

    LOCK TABLE cfdb.experiments IN SHARE ROW EXCLUSIVE MODE;
    SELECT * INTO latest FROM cfdb.placements WHERE placement = name;
    IF (latest.options, latest.variants, latest.window_hours) = (wanted.options, wanted.variants, window_hours) THEN
        RETURN latest.experiment;
    END IF;
    wanted.experiment := coalesce(latest.experiment, 0) + 1;
    INSERT INTO cfdb.experiments VALUES (name, wanted.experiment, wanted.options, wanted.variants, window_hours);
    RETURN wanted.experiment;
END $$;

-- Deletes a placement with its experiments and impressions.
CREATE OR REPLACE FUNCTION cfdb.delete_placement(name text) RETURNS void
LANGUAGE sql @definer@ AS $$
    SELECT cfdb._experiment(name);
    DELETE FROM cfdb.experiments WHERE placement = name;
    DELETE FROM cfdb.impressions WHERE placement = name;
$$;
