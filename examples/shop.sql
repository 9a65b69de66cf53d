-- Recommendations from psql alone. After `cfdb migrate`, no Python runs:
--
--     psql "$CFDB_URL" -f examples/shop.sql
\set ON_ERROR_STOP on

CREATE TEMPORARY TABLE products (sku text PRIMARY KEY, name text NOT NULL);
INSERT INTO products VALUES
    ('dune', 'Dune'), ('alien', 'Alien'), ('solaris', 'Solaris'),
    ('amelie', 'Amelie'), ('chocolat', 'Chocolat');

-- Ratings are a table. Triggers keep the statistics and neighbors.
INSERT INTO cfdb.ratings (user_id, item_id, rating) VALUES
    ('bob', 'dune', 5), ('bob', 'alien', 5), ('bob', 'solaris', 5),
    ('cy', 'amelie', 5), ('cy', 'chocolat', 5), ('cy', 'alien', 1),
    ('di', 'dune', 4), ('di', 'solaris', 5), ('di', 'chocolat', 2)
ON CONFLICT DO NOTHING;

-- A rating commits or rolls back with whatever else the transaction does.
BEGIN;
SELECT cfdb.rate('ada', 'dune', 5), cfdb.rate('ada', 'alien', 4) \gset
COMMIT;

BEGIN;
SELECT cfdb.rate('ada', 'solaris', 1) \gset
ROLLBACK;

SELECT r.rank, p.name, round(cfdb.predict('ada', p.sku)::numeric, 1) AS stars
FROM cfdb.recommend('ada', 3) r JOIN products p ON p.sku = r.item_id
ORDER BY r.rank;
