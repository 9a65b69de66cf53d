-- Work is counted in joined ratings, of which PostgreSQL does five to ten million a second.
CREATE OR REPLACE FUNCTION cfdb._task_overhead() RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT 8000::float8 $$;

-- Finding one entity's neighbors: its own entries, the ratings joined, and the candidates' totals,
-- which are looked up one by one or else scanned whole.
CREATE OR REPLACE FUNCTION cfdb._search_work(entries float8, joined float8, entities float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT cfdb._task_overhead() + 20 * entries + joined + 5 * least(4 * joined, entities)
$$;

-- Reading that many rows of totals one by one.
CREATE OR REPLACE FUNCTION cfdb._lookup_work(entities float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT 20 * entities $$;

CREATE OR REPLACE FUNCTION cfdb._splice_work(lists float8, k integer) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT lists * (150 + 2 * k) $$;
