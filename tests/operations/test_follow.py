import random
import subprocess
import sys
import uuid

import pytest
import sqlalchemy as sa

from cfdb import InvalidInput, Recommender
from tests.operations.shop import LINES, REVIEWS, ratings, tables_naming

pytestmark = pytest.mark.usefixtures("shop")

REVIEW = "INSERT INTO reviews (author, sku, stars, written) VALUES "


def test_the_latest_review_stands_and_deleting_it_restores_the_one_before(rec, sql):
    sql(REVIEW + "(7, 'a', 2, '2020-01-01'), (7, 'a', 0.1, '2022-01-01')")
    rec.follow("reviews", **REVIEWS, where="NOT hidden")
    assert ratings(sql) == {("7", "a"): 0.1}
    for change, expected in [
        (REVIEW + "(7, 'a', 4, '2021-01-01')", {("7", "a"): 0.1}),
        ("DELETE FROM reviews WHERE id = 2", {("7", "a"): 4}),
        ("UPDATE reviews SET hidden = true WHERE id = 3", {("7", "a"): 2}),
        ("UPDATE reviews SET author = 8, id = 9 WHERE id = 1", {("8", "a"): 2}),
        ("TRUNCATE reviews", {}),
    ]:
        sql(change)
        assert ratings(sql) == expected
    rec.refresh()
    assert rec.check().ok


def test_random_changes_to_orders_equal_a_query(rec, sql):
    rec.configure(feedback="implicit")
    sql("CREATE TABLE plays (user_id text, item_id text)")
    rec.follow("lines", **LINES)
    rec.follow("plays")
    rng = random.Random(1)
    changes = [
        *["INSERT INTO orders (id, customer) VALUES ({n}, {user}) ON CONFLICT DO NOTHING"] * 2,
        *["INSERT INTO lines (order_id, sku) SELECT id, {item} FROM orders WHERE id <= {n}"] * 3,
        *["INSERT INTO plays VALUES ({user}, {item}), ({user}, 'x')"] * 2,
        "UPDATE orders SET status = CASE status WHEN 'paid' THEN 'refunded' ELSE 'paid' END WHERE id = {n}",
        "UPDATE orders SET customer = {user} WHERE id = {n}",
        "UPDATE lines SET quantity = {n}, sku = {item} WHERE id % 5 = {n}",
        "UPDATE lines SET order_id = (SELECT max(id) FROM orders) WHERE id % 7 = {n}",
        "DELETE FROM orders WHERE id = {n}",
        "DELETE FROM plays WHERE ctid = (SELECT min(ctid) FROM plays WHERE item_id = {item})",
    ]
    for _ in range(120):
        user, item = (rng.choice(ids) for ids in (["'a'", "'b'", "NULL"], ["'x'", "'y'", "''"]))
        sql(rng.choice(changes).format(n=rng.randrange(5), user=user, item=item))
        rows = sql("""
            SELECT customer, sku, sum(quantity), count(*) FROM (
                SELECT customer, sku, quantity FROM lines JOIN orders ON orders.id = order_id
                WHERE status = 'paid' UNION ALL SELECT *, 1 FROM plays) every GROUP BY 1, 2""")
        assert ratings(sql) == {(u, i): total for u, i, total, _ in rows if u and i}
        assert rec.status().unusable_rows == sum(n for u, i, _, n in rows if not (u and i))
    assert ratings(sql)
    assert rec.check().ok


def test_unusable_rows_are_counted_and_spare_the_others(rec, sql):
    rec.configure(scale=(1, 5))
    sql(
        "CREATE TABLE votes (id serial PRIMARY KEY, user_id text, item_id text, n text, at text, x int)"
    )
    rec.follow("votes", rating="n", at="at", where="1 / x = 1")
    good = ["u", "a", "4", "2020-01-01", 1]
    bad = [(0, None), (0, "u" * 9000), (1, ""), (2, None), (2, "NaN"), (2, "9"), (2, "9" * 400)]
    bad += [(3, "soon"), (3, "infinity"), (4, 0)]
    rows = [good] + [[*good[:place], value, *good[place + 1 :]] for place, value in bad]
    values = ", ".join(["(DEFAULT, %s, %s, %s, %s, %s)"] * len(rows))
    sql(f"INSERT INTO votes VALUES {values}", [cell for row in rows for cell in row])
    assert ratings(sql) == {("u", "a"): 4}
    assert rec.status().unusable_rows == len(bad)
    assert sql("SELECT key FROM cfdb.unusable_rows WHERE rating = 9") == [([7],)]

    sql("UPDATE votes SET x = 1, item_id = 'b' WHERE x = 0")
    rec.configure(scale=(1, 10))
    rec.refresh()
    assert ratings(sql) == {("u", "a"): 9, ("u", "b"): 4}
    assert rec.status().unusable_rows == len(bad) - 2


def test_names_are_identifiers_and_ids_are_text(rec, sql):
    sql("""CREATE SCHEMA "My app";
           CREATE TABLE "My app"."a""; --%s" ("Who?" uuid, "it's %I" int, "Like" bool, at bigint,
                                              PRIMARY KEY ("Who?", "it's %I"))""")
    table = sa.Table('a"; --%s', sa.MetaData(), schema="My app")
    rec.follow(table, user="Who?", item="it's %I", rating="Like", at="at")
    who = uuid.uuid4()
    sql(f"""INSERT INTO "My app"."a""; --%s" VALUES ('{who}', 7, true, 86400)""")
    assert ratings(sql) == {(str(who), "7"): 1}
    assert sql("SELECT extract(epoch FROM rated_at) FROM cfdb.ratings") == [(86400,)]
    assert list(rec.followed_rows(who).values()) == [1]
    assert rec.followed_rows("no uuid") == {}


def test_partitions_and_sessions_in_other_time_zones(rec, sql):
    rec.configure(feedback="implicit")
    sql("""CREATE TABLE views (user_id int, item_id int, at timestamptz, PRIMARY KEY (user_id, at))
           PARTITION BY RANGE (at); CREATE TABLE early PARTITION OF views
           FOR VALUES FROM (MINVALUE) TO ('2021-01-01'); INSERT INTO views VALUES (1, 1, '2020-05-05')""")
    rec.follow("views", at="at")
    sql("SET timezone = 'Asia/Tokyo'; CREATE TABLE late PARTITION OF views DEFAULT")
    sql(
        "INSERT INTO late VALUES (1, 2, '2024-01-01'); UPDATE views SET at = '2025-01-01' WHERE item_id = 1"
    )
    assert ratings(sql) == {("1", "1"): 1, ("1", "2"): 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": "reviews; SELECT 1"}, "not one of the application's tables"),
        ({"table": "cfdb.ratings"}, "not one of the application's tables"),
        ({"user": "author::text"}, r"user must name a column of public.reviews \(id, author"),
        ({"rating": None}, "feedback is explicit"),
        ({"where": "nonsense > 1"}, "nonsense"),
        ({"where": "stars"}, "boolean"),
        ({"via": "orders"}, "via_column"),
        ({"via_column": "id"}, "needs via"),
    ],
)
def test_bad_options_change_nothing(connect, sql, options, message):
    with connect(autocommit=False) as connection, pytest.raises(InvalidInput, match=message):
        Recommender(connection).follow(**{"table": "reviews", **REVIEWS, **options})
    assert sql("TABLE cfdb.follows") == []
    assert not sql("SELECT 1 FROM pg_trigger WHERE tgrelid = 'reviews'::regclass")


def test_a_parent_without_a_foreign_key_may_come_after_its_rows(rec, sql):
    rec.configure(feedback="implicit")
    sql("ALTER TABLE lines DROP CONSTRAINT lines_order_id_fkey, ADD placed date")
    rec.follow("lines", **LINES | {"at": "orders.placed", "via_column": "order_id"})
    sql("INSERT INTO lines (order_id, sku) VALUES (1, 'a')")
    sql("INSERT INTO orders (id, customer) VALUES (1, 'ada')")
    assert sql("SELECT user_id, extract(year FROM rated_at) FROM cfdb.ratings") == [("ada", 2024)]
    sql("TRUNCATE orders")
    assert ratings(sql) == {}


def test_rows_of_an_alias_count_for_its_item(rec, sql):
    rec.configure(feedback="implicit")
    rec.follow("lines", **LINES)
    sql(
        "INSERT INTO orders VALUES (1, 'ada'); INSERT INTO lines VALUES (1, 1, 'old', 2), (2, 1, 'new', 3)"
    )
    rec.merge_items("old", "new")
    sql("INSERT INTO lines VALUES (3, 1, 'old', 10)")
    assert ratings(sql) == {("ada", "new"): 15}
    sql("DELETE FROM lines WHERE id = 1")
    assert ratings(sql) == {("ada", "new"): 13}


def test_the_catalog_follows_products(rec, sql):
    def catalog():
        return sql("SELECT item_id, title, tags, available FROM cfdb.items ORDER BY 1")

    sql("INSERT INTO products VALUES ('a', 'Dune', '{scifi,NULL}', 3), ('b', NULL, NULL, 0)")
    rec.rate("ada", "a", 5)
    rec.put_item("a", weight=2)
    rec.follow_items("products", item="sku", title="name", tags="labels", available="stock")
    assert catalog() == [("a", "Dune", ["scifi"], True), ("b", None, [], False)]
    sql(
        "UPDATE products SET stock = 1, name = 'Heat' WHERE sku = 'b'; DELETE FROM products WHERE sku = 'a'"
    )
    assert catalog() == [("a", "Dune", ["scifi"], False), ("b", "Heat", [], True)]
    assert ratings(sql) == {("ada", "a"): 5}
    assert sql("SELECT weight FROM cfdb.items WHERE item_id = 'a'") == [(2,)]

    rec.follow_items("products", item="sku", tags="name")
    rec.put_item("b", available=False)
    sql("UPDATE products SET name = 'crime'; INSERT INTO products VALUES ('a', 'epic')")
    assert catalog() == [("a", "Dune", ["epic"], True), ("b", "Heat", ["crime"], False)]


def test_changing_the_table_never_fails_a_write(rec, sql):
    rec.follow("reviews", **REVIEWS)
    sql(REVIEW + "(1, 'a', 1, now())")
    sql("ALTER TABLE reviews RENAME TO notes; ALTER TABLE notes ALTER id TYPE text, ADD extra json")
    sql("ALTER TABLE notes ALTER stars TYPE numeric USING stars * 2")
    sql("INSERT INTO notes VALUES ('x', 2, 'a', 3)")
    assert ratings(sql) == {("1", "a"): 2, ("2", "a"): 3}

    for column in ("stars", "id"):
        sql(f"ALTER TABLE notes RENAME {column} TO other")
        sql("UPDATE notes SET author = author + 10")
        assert f"reviews.{column} does not exist" in rec.status().follow_problem
        assert rec.status().pending == 0
        sql(f"ALTER TABLE notes RENAME other TO {column}")
        rec.refresh()
        assert rec.status().follow_problem is None
    assert ratings(sql) == {("21", "a"): 2, ("22", "a"): 3}

    sql("DROP TABLE notes")
    assert "dropped" in rec.status().follow_problem
    rec.unfollow("reviews")
    assert (rec.status().follow_problem, rec.status().ratings) == (None, 2)


@pytest.mark.parametrize("backfill_pending", [False, True])
def test_forgetting_reports_the_rows_and_keeps_no_trace(rec, sql, backfill_pending):
    rec.configure(feedback="implicit")
    sql("INSERT INTO orders VALUES (1, 'ada', 'paid'), (2, 'ada', 'refunded'), (3, 'bob', 'paid')")
    sql("INSERT INTO lines (order_id, sku) SELECT 1 + n % 3, 'a' FROM generate_series(1, 3000) n")
    if backfill_pending:
        sql("SELECT cfdb.follow('lines', 'customer', 'sku', via => 'orders')")
        assert ratings(sql) == {}
    else:
        rec.follow("lines", **LINES)
    rec.forget("ada")
    assert rec.followed_rows("ada") == {"public.lines": 2000, "public.orders": 2}
    assert ratings(sql) == {("bob", "a"): 1000}
    assert tables_naming(sql, "ada") == []

    sql("""SELECT cfdb.forget('bob'); DELETE FROM orders;
           INSERT INTO orders VALUES (4, 'bob'); INSERT INTO lines (order_id, sku) VALUES (4, 'b')""")
    rec.refresh()
    assert ratings(sql) == {("bob", "b"): 1}


def test_unfollow_and_uninstall_leave_the_tables_as_they_were(rec, sql):
    def triggers():
        return sql("""SELECT tgname FROM pg_trigger JOIN pg_class ON pg_class.oid = tgrelid
                      WHERE relnamespace = 'public'::regnamespace ORDER BY 1""")

    before = triggers()
    rec.configure(feedback="implicit")
    rec.follow("lines", **LINES)
    sql("INSERT INTO orders VALUES (1, 'ada'); INSERT INTO lines VALUES (1, 1, 'a', 2)")
    rec.unfollow("lines")
    sql("UPDATE lines SET quantity = 3")
    assert (triggers(), ratings(sql)) == (before, {("ada", "a"): 2})
    with pytest.raises(InvalidInput, match="not followed"):
        rec.unfollow("lines")
    rec.follow("lines", **LINES)
    assert ratings(sql) == {("ada", "a"): 3}
    rec.uninstall()
    assert triggers() == before


def test_the_command_line(cfdb_url, sql, login, tmp_path):
    def cfdb(*arguments):
        command = [sys.executable, "-m", "cfdb", "--url", cfdb_url, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    sql(REVIEW + "(1, 'a', 5, now()), (NULL, 'a', 5, now()); INSERT INTO products VALUES ('b')")
    assert "1 rows" in cfdb("follow", "reviews", "--user=author", "--item=sku", "--rating=stars")
    assert "2 items" in cfdb("follow-items", "products", "--item=sku")
    cfdb(
        "follow",
        "reviews",
        "--user=author",
        "--item=sku",
        "--kind=like",
        "--value=stars",
        "--basket=sku",
    )
    assert sql("SELECT kind, value, basket_id FROM cfdb.events") == [("like", 5, "a")] * 2
    cfdb("follow", "reviews", "--user=author", "--item=sku", "--rating=stars")
    cfdb("unfollow", "reviews")
    assert sql("SELECT table_name FROM cfdb.follows") == [("products",)]
    assert "1 ratings" in cfdb("export", str(tmp_path / "ratings.csv"))
    role, _ = login()
    cfdb("grant", role, "write")
    assert sql("TABLE cfdb.grants") == [(role, "write")]
