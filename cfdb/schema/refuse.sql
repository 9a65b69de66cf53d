-- Raises the error that Python reports as InvalidInput.
CREATE OR REPLACE FUNCTION cfdb._refuse(message text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = message;
END $$;

-- Returns a usable id, or refuses it under the argument's name.
CREATE OR REPLACE FUNCTION cfdb._checked_id(id text, argument text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN octet_length(id) BETWEEN 1 AND @max_id_bytes@ THEN id
                ELSE cfdb._refuse(argument || ' must be an id of 1 to @max_id_bytes@ bytes') END
$$;

-- Returns a usable rating or count. NaN sorts above every number, so it fails here too.
CREATE OR REPLACE FUNCTION cfdb._checked_rating(rating float8, argument text) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF rating IS NULL OR abs(rating) > @max_rating@ THEN
        PERFORM cfdb._refuse(format('%s must be a finite number of at most @max_rating@, not %s',
                                    argument, coalesce(rating::text, 'null')));
    END IF;
    RETURN rating;
END $$;

CREATE OR REPLACE FUNCTION cfdb._check_range(value float8, low float8, high float8, argument text)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN (value BETWEEN low AND high) IS NOT TRUE THEN cfdb._refuse(format(
        '%s must be from %s to %s, not %s', argument, low, high, coalesce(value::text, 'null'))) END
$$;

CREATE OR REPLACE FUNCTION cfdb._check_choice(value text, choices text[], argument text)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN (value = ANY (choices)) IS NOT TRUE THEN cfdb._refuse(format(
        '%s must be one of %s, not %L', argument, array_to_string(choices, ', '), left(value, 60)))
    END
$$;

CREATE OR REPLACE FUNCTION cfdb._check_size(size integer, argument text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN size > @max_list@ THEN cfdb._refuse(
        argument || ' holds more than the limit of @max_list@ entries; split it') END
$$;

-- Checks an object of numbers, such as {"sale": 2}.
CREATE OR REPLACE FUNCTION cfdb._check_numbers(given jsonb, low float8, high float8, argument text) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    IF jsonb_typeof(given) <> 'object' OR (SELECT count(*) FROM jsonb_object_keys(given)) > @max_rules@ THEN
        RETURN cfdb._refuse(argument || ' must give a number for each of at most @max_rules@ names, such as {"name": 2}');
    END IF;
    RETURN (SELECT cfdb._refuse(format('%s of %L must be a number from %s to %s, not %s',
                                       argument, left(key, 60), low::numeric, high::numeric, left(value::text, 60)))
            FROM jsonb_each(given)
            WHERE CASE jsonb_typeof(value) WHEN 'number' THEN value::numeric NOT BETWEEN low::numeric AND high::numeric ELSE true END
            LIMIT 1);
END $$;

CREATE OR REPLACE FUNCTION cfdb._checked_time(moment timestamptz, argument text) RETURNS timestamptz
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN moment NOT BETWEEN @possible_times@
                THEN cfdb._refuse(format('%s must be within the years 1 to 9999, not %s', argument, moment))::timestamptz
                ELSE moment END
$$;
