"""An application's tables, some ratings, and the answers to compare."""

import random

TABLES = """
    CREATE TABLE products (sku text PRIMARY KEY, name text, labels text[], stock integer);
    CREATE TABLE reviews (id serial PRIMARY KEY, author bigint, sku text, stars real,
                          written timestamptz, hidden boolean DEFAULT false);
    CREATE TABLE orders (id integer PRIMARY KEY, customer text, status text DEFAULT 'paid',
                         placed date DEFAULT '2024-01-01');
    CREATE TABLE lines (id serial PRIMARY KEY, order_id integer REFERENCES orders ON DELETE CASCADE,
                        sku text, quantity integer DEFAULT 1)"""
REVIEWS = {"user": "author", "item": "sku", "rating": "stars", "at": "written"}
LINES = {
    "user": "customer",
    "item": "sku",
    "rating": "quantity",
    "at": "placed",
    "via": "orders",
    "where": "orders.status <> 'refunded'",
}
PURCHASES = LINES | {"rating": None, "kind": "purchase", "value": "quantity", "basket": "order_id"}


def events(sql):
    return sql("SELECT user_id, item_id, value FROM cfdb.events ORDER BY happened_at, seq")


def ratings(sql, schema="cfdb"):
    rows = sql(f"SELECT user_id, item_id, rating FROM {schema}.ratings")
    return {(user, item): rating for user, item, rating in rows}


def some_ratings(users=15, items=12):
    rng = random.Random(0)
    return [
        (f"u{user}", f"i{item}", rng.randint(1, 5), 1.6e9 + rng.randrange(10**12) / 1e4)
        for user in range(users)
        for item in rng.sample(range(items), 5)
    ]


def answers(rec):
    return [
        [rec.recommend(user, method=method) for method in ("hybrid", "user", "item")]
        + [rec.predict(user, "i1"), rec.similar_items("i1"), rec.trending()]
        for user in ("u0", "u1", "stranger")
    ]


def tables_naming(sql, name):
    """cfdb's tables that hold this word, in any case."""
    tables = sql("SELECT tablename FROM pg_tables WHERE schemaname = 'cfdb'")
    query = "SELECT 1 FROM cfdb.{} t WHERE t::text ~* '\\m{}\\M'"
    return [table for (table,) in tables if sql(query.format(table, name))]
