-- The least similarity that can enter a list; null when none can.
CREATE OR REPLACE FUNCTION cfdb._floor(similarities float8[], complete boolean) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN complete THEN 0 ELSE similarities[cardinality(similarities)] END
$$;
