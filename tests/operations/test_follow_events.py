"""Followed rows as events, and the catalog's other fields."""

import pytest
import sqlalchemy as sa

from cfdb import InvalidInput, Recommender
from cfdb.db.targets import engine_for
from tests.operations.shop import LINES, PURCHASES, REVIEWS, events, ratings, tables_naming

pytestmark = pytest.mark.usefixtures("shop")

ORDERS = """INSERT INTO orders VALUES (1, 'ada'), (2, NULL), (3, 'bob');
    INSERT INTO lines VALUES (10, 1, 'b', 2), (9, 1, 'c', 1), (11, 1, 'b', 2), (12, 2, 'a', 1),
                             (13, 3, 'a', -1)"""
ADA = [("ada", "c", 1), ("ada", "b", 2), ("ada", "b", 2)]
OTHERS = [(None, "a", 1), ("bob", "a", -1)]


@pytest.mark.parametrize("backfill", [False, True])
def test_order_lines_become_events_beside_reviews(rec, sql, backfill):
    steps = [lambda: rec.follow("lines", **PURCHASES), lambda: sql(ORDERS)]
    for step in steps[:: -1 if backfill else 1]:
        step()
    rec.follow("reviews", **REVIEWS)
    sql("INSERT INTO reviews VALUES (1, 7, 'a', 4)")
    assert (events(sql), ratings(sql)) == (ADA + OTHERS, {("7", "a"): 4})
    assert sql("SELECT kind, basket_id FROM cfdb.events WHERE item_id = 'c'") == [("purchase", "1")]
    assert rec.check().ok


def test_a_changed_row_changes_its_event_and_no_other(rec, sql):
    sql(ORDERS)
    rec.follow("lines", **PURCHASES)
    sql("INSERT INTO cfdb.events VALUES ('ada', 'b', 'purchase', 2, '2025-01-01', '1')")
    for change, expected in [
        ("UPDATE lines SET quantity = 5 WHERE id = 9", [("ada", "c", 5), *ADA[1:], *OTHERS]),
        ("DELETE FROM lines WHERE id = 10", [("ada", "c", 5), ADA[1], *OTHERS]),
        ("UPDATE orders SET status = 'refunded' WHERE id = 1", OTHERS),
        ("UPDATE orders SET customer = 'eve' WHERE id = 2", [("eve", "a", 1), OTHERS[1]]),
        ("TRUNCATE lines", []),
    ]:
        sql(change)
        assert events(sql) == [*expected, ("ada", "b", 2)]
        assert rec.check().ok


@pytest.mark.parametrize(
    ("kind", "kinds"),
    [("cart", ["view", "like"]), ("log.cart", ["view", "like"]), ("'cart'", ["cart"] * 3)],
)
def test_kind_is_a_column_or_a_constant(rec, sql, kind, kinds):
    sql("CREATE TABLE log (user_id int, item_id int, cart text)")
    rec.follow("log", kind=kind)
    for cart in ("view", None, "like"):
        sql("INSERT INTO log VALUES (1, 1, %s)", [cart])
    assert sql("SELECT array_agg(kind ORDER BY happened_at) FROM cfdb.events") == [(kinds,)]
    assert rec.status().unusable_rows == 3 - len(kinds)
    sql("DELETE FROM log WHERE cart = 'view'")
    assert len(events(sql)) == len(kinds) - 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": None}, "give kind too"),
        ({"rating": "quantity"}, "name the quantity as value"),
        ({"kind": "lines.sort"}, "kind must name a column"),
        ({"value": "amount"}, "value must name a column"),
    ],
)
def test_options_that_do_not_fit_are_refused(rec, options, message):
    with pytest.raises(InvalidInput, match=message):
        rec.follow("lines", **PURCHASES | options)


def test_forgetting_merging_and_deleting_stay_done(rec, sql):
    sql(ORDERS)
    rec.follow("lines", **PURCHASES)
    for step, expected in [
        (lambda: rec.merge_users("bob", "zoe"), [*ADA, OTHERS[0], ("zoe", "a", -1)]),
        (lambda: rec.delete_item("c"), [*ADA[1:], OTHERS[0], ("zoe", "a", -1)]),
        (lambda: rec.forget("ada"), [OTHERS[0], ("zoe", "a", -1)]),
        (lambda: rec.merge_items("a", "d"), [(None, "d", 1), ("zoe", "d", -1)]),
    ]:
        step()
        sql("UPDATE orders SET placed = placed + 1")
        assert events(sql) == expected
        assert rec.check().ok
    assert tables_naming(sql, "ada") == tables_naming(sql, "bob") == []
    sql("UPDATE orders SET status = 'refunded' WHERE id = 3")
    assert events(sql) == [(None, "d", 1)]


@pytest.mark.parametrize(
    "damage", ["DELETE FROM cfdb.events WHERE value < 0", "UPDATE cfdb.events SET value = 7"]
)
def test_check_finds_damaged_events_and_build_repairs_them(rec, sql, damage):
    sql(ORDERS)
    rec.follow("lines", **PURCHASES)
    sql(damage)
    assert "events are missing or differ" in rec.check().problems[0]
    rec.build(learn=False)
    assert events(sql) == ADA + OTHERS


def test_an_expired_event_stays_away_and_is_no_fault(rec, sql):
    sql(ORDERS + "; UPDATE orders SET placed = current_date WHERE id > 1")
    rec.follow("lines", **PURCHASES)
    for days in (30, 30_000):
        rec.configure(event_retention=days)
        rec.refresh()
        sql("UPDATE lines SET quantity = quantity + 1 WHERE id = 9")
        assert rec.check().ok
        rec.build(learn=False)
        assert events(sql) == OTHERS


def test_following_counts_again_with_a_kind_turns_them_into_events(rec, sql):
    rec.configure(feedback="implicit")
    sql(ORDERS)
    rec.follow("lines", **LINES)
    rec.forget("bob")
    rec.follow("lines", **PURCHASES)
    assert (events(sql), ratings(sql)) == ([*ADA, OTHERS[0]], {})


def test_the_catalog_takes_descriptions_attributes_and_dates(rec, sql):
    def item():
        return sql("""SELECT tags, description, attributes, extract(year FROM created_at)
                      FROM cfdb.items""")[0]

    sql("""ALTER TABLE products ADD "a, b" text DEFAULT 'acme', ADD specs json DEFAULT '{"kg": 2}',
                                ADD added date DEFAULT '2020-06-01';
           INSERT INTO products VALUES ('a', 'Tent', '{red}', 3)""")
    fields = {"item": "sku", "description": "name", "created_at": "added"}
    rec.follow_items("products", **fields, tags=["labels", "a, b"], attributes=["stock", "a, b"])
    assert item() == (["red", "acme"], "Tent", {"stock": 3, "a, b": "acme"}, 2020)
    rec.follow_items("products", **fields, tags="name, labels", attributes="specs")
    assert item() == (["Tent", "red"], "Tent", {"kg": 2}, 2020)
    sql("UPDATE products SET specs = NULL, added = NULL, name = NULL")
    assert item() == (["red"], None, {}, 2020)
    assert rec.check().ok


@pytest.mark.parametrize("declared", [None, "shared"])
def test_a_model_is_followed_in_the_tenants_schema(cfdb_url, rec, sql, declared):
    sql("""CREATE SCHEMA tenant; CREATE TABLE tenant.products AS SELECT 'theirs' AS sku;
           INSERT INTO products VALUES ('other')""")
    engine = engine_for(cfdb_url).execution_options(schema_translate_map={declared: "tenant"})
    table = sa.Table("products", sa.MetaData(), schema=declared)
    Recommender(engine).follow_items(table, item="sku")
    assert sql("SELECT item_id FROM cfdb.items") == [("theirs",)]
    with engine.begin() as connection:
        Recommender(connection).unfollow(table)
    engine.dispose()
    assert sql("TABLE cfdb.follows") == []
