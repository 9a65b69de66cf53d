-- Gives every public function that takes ids, apart from those of the `own` level, its bigint and uuid forms.
DO $$
DECLARE
    routine record;
    types text[];
    signature text;
    arguments text[];
BEGIN
    FOR routine IN
        SELECT oid, proname, provolatile, proargnames[:pronargs] AS names,
               ARRAY(SELECT name FROM unnest(proargnames[:pronargs]) name
                     WHERE name IN ('user_id', 'item_id', 'source', 'into')) AS ids
        FROM pg_proc
        WHERE pronamespace = '@schema@'::regnamespace AND proname = ANY (@public_functions@)
          AND NOT starts_with(proname, 'my_')
          AND xmin = (SELECT xmin FROM pg_proc WHERE oid = 'cfdb._version'::regproc)
    LOOP
        FOR types IN
            SELECT DISTINCT (ARRAY[first, second])[:cardinality(routine.ids)]
            FROM unnest('{text, bigint, uuid}'::text[]) first, unnest('{text, bigint, uuid}'::text[]) second
        LOOP
            CONTINUE WHEN 'text' = ALL (types);
            signature := pg_get_function_arguments(routine.oid);
            arguments := ARRAY(SELECT quote_ident(name) || CASE WHEN name = ANY (routine.ids) THEN '::text'
                                                                ELSE '' END
                               FROM unnest(routine.names) name);
            FOR place IN 1 .. cardinality(types) LOOP
                -- Only the text form may leave an id out, or a call without it would be ambiguous.
                signature := regexp_replace(signature, quote_ident(routine.ids[place]) || ' text( DEFAULT NULL::text)?',
                                            quote_ident(routine.ids[place]) || ' ' || types[place]);
            END LOOP;
            EXECUTE format(
                'CREATE OR REPLACE FUNCTION %1$s.%2$I(%3$s) RETURNS %4$s LANGUAGE sql %5$s AS %6$L',
                '@schema@', routine.proname, signature, pg_get_function_result(routine.oid),
                CASE routine.provolatile WHEN 's' THEN 'STABLE' ELSE 'VOLATILE' END,
                format('SELECT * FROM %s.%I(%s)', '@schema@', routine.proname,
                       array_to_string(arguments, ', ')));
        END LOOP;
    END LOOP;
END $$;
