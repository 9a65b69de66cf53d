-- Parses `where`. It runs on every item, and end users can send one, so the forms whose cost has no
-- bound are refused. That comes first, since parsing already compiles a regular expression.
CREATE OR REPLACE FUNCTION cfdb._condition(given text) RETURNS jsonpath
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    quoted constant text := '"((?:\\.|[^"\\])*)"';
    bare text := regexp_replace(left(given, 4000), quoted, '""', 'g');
    parsed jsonpath;
    problem text := CASE
        WHEN length(given) > 4000 THEN 'it is longer than 4000 characters'
        WHEN bare ~ '''' THEN 'text takes double quotes'
        WHEN bare ~ '\$[\w"]' THEN 'an attribute is written $.name'
        WHEN bare ~ '\*\*|,|/\*|\\|\?.*\?.*\?' THEN 'outside quotes it may not have **, commas, comments, backslashes or over two ? filters'
    END;
BEGIN
    IF problem IS NULL AND bare ~* 'like_regex' THEN
        SELECT 'like_regex may not have over 100 characters, {counts}, look-arounds, back references or character codes'
        INTO problem FROM regexp_matches(given, '(like_regex\s*)?' || quoted, 'gi') part
        WHERE part[1] IS NOT NULL AND (length(part[2]) > 100 OR part[2] ~ '\{|\(\?[^:]|\\[0-9ux]');
    END IF;
    IF problem IS NULL THEN
        BEGIN
            parsed := given::jsonpath;
            -- Only a condition has a value where there are no attributes.
            IF jsonb_path_query_array_tz('{}', parsed, silent => true) IN ('[true]', '[false]', '[null]') THEN
                RETURN parsed;
            END IF;
            problem := 'it compares nothing';
        EXCEPTION WHEN syntax_error OR data_exception OR feature_not_supported OR statement_too_complex THEN
            problem := SQLERRM;
        END;
    END IF;
    RETURN cfdb._refuse(format('where must be a SQL/JSON path condition such as $.price <= 5 && $.brand == "acme", '
                               'but in %L: %s', left(given, 60), problem));
END $$;
