"""A shop that uses all of cfdb. The release runs this file as a script, and the tests import it.
Only `fill` and `leave_backlog`, which the release alone runs, may use private names."""

import pickle
import random
import sys
from unittest.mock import patch

import psycopg

import cfdb
from cfdb import Recommender

STARS, BOUGHT = SCHEMAS = "cfdb", "bought"
ODD_TIMES = "Odd times"
LEVELS = "recommend", "write", "administer"
USERS, ITEMS, GROUPS = 120, 60, 4

TABLES = """
    CREATE TABLE products (sku text PRIMARY KEY, name text, labels text[], stock integer);
    CREATE TABLE reviews (id serial PRIMARY KEY, author text, sku text, stars real,
                          written timestamptz DEFAULT '2024-03-01 00:00+00');
    CREATE TABLE orders (id integer PRIMARY KEY, customer text, status text DEFAULT 'paid',
                         placed date DEFAULT '2024-03-01');
    CREATE TABLE lines (id serial PRIMARY KEY, order_id integer REFERENCES orders ON DELETE CASCADE,
                        sku text, quantity integer)"""

# The public tables and views, with the columns that they had in the release.
STORED = {
    "users": "user_id, trusted, created_at",
    "items": "item_id, title, tags, available, weight, created_at",
    "ratings": "user_id, item_id, rating, rated_at",
    "dismissals": "user_id, item_id",
    "item_aliases": "alias, item_id",
    "settings": "feedback, scale, k, similarity, shrinkage, damping, half_life, write_budget",
    "follows": "table_name, catalog, filter, unusable_rows, problem",
    "unusable_rows": "table_name, key::text, user_id, item_id, rating",
    "grants": "role, level",
    "suspects": "user_id, set_aside",
    "gray_sheep": "user_id, score",
    "global_stats": "n, mean",
    "user_stats": "user_id, n, mean, bias, counted",
    "item_stats": "item_id, n, mean, bias",
}


def run(url, statement, parameters=None):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else None


def tastes():
    """Rows of user, item, stars and time. Each user likes one group of items, and u0 disagrees
    with everyone."""
    rng = random.Random(0)
    quality = [rng.uniform(-1, 1) for _ in range(ITEMS)]
    for user in range(USERS):
        for item in range(ITEMS):
            own = user % GROUPS == item % GROUPS
            if rng.random() < (0.7 if own or user == 0 else 0.15):
                stars = min(5, max(1, round(rng.gauss(2.3 + 2 * own + quality[item], 0.4))))
                time = 1.7e9 + rng.randrange(10**7)
                yield f"u{user}", f"i{item}", 6 - stars if user == 0 else stars, time


def install(url, roles):
    """The shop's tables, and the two schemas with their settings, follows and grants."""
    run(url, TABLES)
    with Recommender(url, STARS) as stars, Recommender(url, BOUGHT) as bought:
        stars.migrate()
        stars.configure(k=12, shrinkage=5, damping=3)
        stars.follow("reviews", "author", "sku", "stars", "written")
        bought.migrate()
        bought.configure(feedback="implicit", k=15)
        paid = "orders.status <> 'refunded'"
        bought.follow("lines", "customer", "sku", "quantity", "placed", paid, "orders")
        for rec in (stars, bought):
            rec.follow_items("products", "sku", "name", "labels", "stock")
            for level in LEVELS:
                rec.grant(roles + level, level)


def fill(url, roles):
    install(url, roles)
    run(
        url,
        f"""INSERT INTO products SELECT 'i' || n, 'Product ' || n, ARRAY['group' || n % {GROUPS}], n
            FROM generate_series(0, {ITEMS}) n;
            INSERT INTO reviews (author, sku, stars, written) VALUES
                ('ann', 'i1', 2, '2024-01-01 00:00+00'), ('ann', 'i1', 5, '2024-02-01 00:00+00'),
                ('ann', 'i5', 4, DEFAULT), ('ben', 'i2', 4, DEFAULT), (NULL, 'i3', 3, DEFAULT);
            INSERT INTO orders (id, customer, status) VALUES
                (1, 'ann', 'paid'), (2, 'ann', 'paid'), (3, 'ben', 'refunded'), (4, 'cy', 'paid');
            INSERT INTO lines (order_id, sku, quantity) VALUES
                (1, 'i1', 2), (2, 'i1', 3), (2, 'i5', 1), (3, 'i2', 4), (4, 'i3', 1), (4, NULL, 1)""",
    )
    with Recommender(url, STARS) as stars, Recommender(url, BOUGHT) as bought:
        stars.rate_many(list(tastes()))
        bought.rate_many([(user, item, n - 2, at) for user, item, n, at in tastes() if n > 2])
        bought.record("dee", "i2", 7, "2024-02-01")
        bought.record("cy", "i3", 40, "2024-03-02")  # on top of a followed row
        for rec in (stars, bought):
            rec.put_item("i7", weight=2.5)
            rec.rate("u1", "i9 (copy)", 5, "2024-03-01")
            rec.merge_items("i9 (copy)", "i9")
            rec.dismiss("u1", "i13")
            rec.trust("u2", True)
            rec.trust("u3", False)
            # The factors need not be good, and most of the time would go to them.
            with patch.multiple("cfdb.compute.rating_blend", _FIRST_SWEEPS=4, _FINAL_SWEEPS=1):
                rec.build()
        # It takes a far larger shop for a build to find a gang.
        run(url, "INSERT INTO cfdb._flagged_users VALUES ('u2'), ('u3')")
        stars.precompute()
        bought.precompute()
    with psycopg.connect(url) as connection:
        return {schema: answers(connection, schema) for schema in SCHEMAS}


def leave_backlog(url):
    """Returns the tables that have no row, and the answers once the backlog is applied."""
    with Recommender(url, ODD_TIMES) as odd:
        odd.migrate()
        run(
            url,
            f"""INSERT INTO "{ODD_TIMES}".ratings VALUES ('ann', 'a', 5, 'infinity'),
                    ('ben', 'b', 4, '-infinity'), ('ben', 'a', 5, '2024-01-01 00:00+00')""",
        )
    for schema in SCHEMAS:
        with Recommender(url, schema) as rec:
            rec.configure(write_budget=0)
            rec.rate("u4", "i2", 5, "2024-03-03")  # Its neighbor lists stay queued.
    with psycopg.connect(url) as connection:
        # At this level a commit only logs.
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute("""
            INSERT INTO reviews (author, sku, stars) VALUES ('eve', 'i6', 5);
            DELETE FROM reviews WHERE author = 'ben';
            UPDATE orders SET status = 'paid' WHERE id = 3;
            UPDATE products SET name = 'Renamed' WHERE sku = 'i8'""")
        for schema in SCHEMAS:
            rec = Recommender(connection, schema)
            rec.rate("newcomer", "novelty", 4, "2024-03-04")
            rec.rate("u1", "i2", 5, "2024-03-04")
            rec.trust("u6", False)
            rec.forget("u7")
        Recommender(connection, BOUGHT).record("dee", "i2", 2, "2024-03-04")
    # What a killed worker leaves.
    run(url, "INSERT INTO cfdb._worker (expires_at) VALUES (now())")

    with psycopg.connect(url) as connection, connection.transaction(force_rollback=True):
        names = "SELECT tablename FROM pg_tables WHERE schemaname = 'cfdb'"
        found = {
            "empty tables": {
                name
                for (name,) in connection.execute(names).fetchall()
                if not connection.execute(f"SELECT FROM cfdb.{name} LIMIT 1").rowcount
            }
        }
        for schema in SCHEMAS:
            Recommender(connection, schema).refresh()
        return found | {schema: answers(connection, schema) for schema in SCHEMAS}


def answers(connection, schema):
    """What a schema holds and serves, as {subject: {question: rows}}."""
    rec = Recommender(connection, schema)
    users = ["u0", "u1", "u2", "u3", "u4", "u5", "ann"]
    # The release had a formula of its own for their predictions.
    gray = {user for (user,) in connection.execute(f"SELECT user_id FROM {schema}.gray_sheep")}
    predicted_users = [user for user in [*users, "stranger"] if user not in gray]
    pairs = [(user, item) for user in predicted_users for item in ("i1", "i2", "i60")]

    def select(columns, name):
        query = f"SELECT {columns} FROM {schema}.{name}"
        return sorted(connection.execute(query).fetchall(), key=lambda row: str(row[:2]))

    def lists(method):
        return {user: [row[:4] for row in rec.recommend(user, 5, method=method)] for user in users}

    def served(method):
        predicts = schema == STARS and method != "linear"
        predicted = rec.predict_many(pairs, method).tolist() if predicts else []
        return lists(method) | {"predictions": [(value,) for value in predicted]}

    return {
        "stored": {name: select(columns, name) for name, columns in STORED.items()},
        "neighbors": {
            side: select(f"{side}_id, neighbor_id, similarity", f"{side}_neighbors")
            for side in ("user", "item")
        },
        **{
            method: served(method)
            for method in ("baseline", "user", "item", "linear", "factors", "hybrid")
        },
    }


def keep_trading(url):
    """What an application and its jobs do while a deploy has yet to replace them."""
    with Recommender(url, STARS) as stars, Recommender(url, BOUGHT) as bought:
        stars.rate("fay", "i1", 5)
        bought.record("fay", "i1", 2)
        found = {}
        for rec in (stars, bought):
            rec.migrate()
            rec.rate_many([("gus", "i1", 5), ("gus", "i2", 1)])
            rec.unrate("gus", "i2")
            rec.put_item("fresh", "Fresh", ["group1"])
            rec.dismiss("fay", "i5")
            rec.merge_users("gus", "hal")
            rec.forget("u8")
            rec.refresh()
            best = rec.recommend("fay", 5)
            found[rec.schema] = {
                "list": [row.item_id for row in best],
                "score": best[0].score,
                "explained": sum(part.contribution for part in rec.explain("fay", best[0].item_id)),
                "lengths": [
                    len(rows)
                    for rows in (
                        rec.recommend_for({"i1": 5}, 3),
                        rec.recommend_many(["fay"], 3),
                        rec.trending(3),
                        rec.similar_items("i1", 3),
                        rec.similar_users("u1", 3),
                    )
                ],
                "ratings": rec.status().ratings,
                "k": rec.settings()["k"],
            }
        return found | {"prediction": stars.predict("fay", "i9")}


if __name__ == "__main__":
    result = globals()[sys.argv[1]](*sys.argv[2:])
    pickle.dump((cfdb.__file__, result), sys.stdout.buffer)
