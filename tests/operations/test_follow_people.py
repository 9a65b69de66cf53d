"""Followed rows beside forgetting, merging and direct writes."""

import pytest

from tests.operations.shop import LINES, REVIEWS, ratings, tables_naming

pytestmark = pytest.mark.usefixtures("shop")

VOTES = """
    CREATE TABLE votes (id serial, user_id {type}, item_id {type}, n int, note {type} {key});
    INSERT INTO votes (user_id, item_id, n) VALUES ('Ada', 'a', 4), ('Ada', 'b', 2), ('bob', 'a', 3)"""
NO_CASE = """CREATE EXTENSION citext;
    CREATE COLLATION no_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"""


@pytest.mark.parametrize("key", ["", ", PRIMARY KEY (user_id, item_id)"])
def test_only_a_new_or_changed_rating_brings_a_forgotten_person_back(rec, sql, key):
    sql(VOTES.format(type="text", key=key))
    rec.follow("votes", rating="n")
    rec.forget("Ada")
    for step in (
        lambda: sql("UPDATE votes SET note = 'seen'"),
        lambda: rec.configure(scale=(1, 5)),
        lambda: sql("ALTER TABLE votes ALTER n TYPE numeric"),
        lambda: (rec.unfollow("votes"), rec.follow("votes", rating="id")),
        lambda: rec.follow("votes", rating="n"),
    ):
        step()
        rec.refresh()
        assert ratings(sql) == {("bob", "a"): 3}
        assert tables_naming(sql, "ada") == []
    assert rec.check().ok
    sql("UPDATE votes SET n = 5 WHERE id = 1; INSERT INTO votes VALUES (4, 'Ada', 'c', 1)")
    assert ratings(sql) == {("bob", "a"): 3, ("Ada", "a"): 5, ("Ada", "c"): 1}


def test_a_person_forgotten_while_the_table_cannot_be_read_stays_so(rec, sql):
    sql(VOTES.format(type="text", key=""))
    rec.follow("votes", rating="n")
    sql("ALTER TABLE votes RENAME n TO m; INSERT INTO votes VALUES (4, 'Ada', 'c', 1)")
    rec.forget("Ada")
    assert tables_naming(sql, "ada") == []
    sql("ALTER TABLE votes RENAME m TO n")
    rec.refresh()
    assert ratings(sql) == {("bob", "a"): 3}
    assert sql("TABLE cfdb._departures") == []


def test_the_rows_of_a_merged_user_count_for_the_account(rec, sql):
    rec.configure(feedback="implicit")
    rec.follow("lines", **LINES)
    sql("""INSERT INTO orders VALUES (1, 'guest'), (2, 'ada'), (3, 'guest');
           INSERT INTO lines VALUES (1, 1, 'a', 2), (2, 2, 'a', 3), (3, 3, 'a', 10)""")
    rec.record("guest", "a", 100)
    rec.merge_users("guest", "ada")
    for change, count in [
        ("UPDATE orders SET status = 'sent'; UPDATE lines SET sku = sku", 115),
        ("UPDATE orders SET status = 'refunded' WHERE id = 3", 105),
        ("UPDATE orders SET customer = 'ada' WHERE id = 1", 105),
        ("UPDATE orders SET status = 'paid' WHERE id = 3", 115),
        ("DELETE FROM lines WHERE id < 3", 110),
    ]:
        sql(change)
        assert ratings(sql) == {("ada", "a"): count}
    assert rec.check().ok
    rec.forget("ada")
    sql("UPDATE orders SET status = 'sent'")
    assert ratings(sql) == {}
    assert tables_naming(sql, "ada") == tables_naming(sql, "guest") == []


def test_followed_quantities_net_out_and_add_to_recorded_counts(rec, sql):
    rec.configure(feedback="implicit")
    rec.follow("lines", **LINES)
    sql("INSERT INTO orders VALUES (1, 'ada')")
    rec.record("ada", "a", 40)
    for change, expected in [
        ("INSERT INTO lines VALUES (1, 1, 'a', 1), (2, 1, 'b', 3)", {"a": 41, "b": 3}),
        (
            "DELETE FROM lines WHERE id = 1; INSERT INTO lines VALUES (3, 1, 'b', -1)",
            {"a": 40, "b": 2},
        ),
        ("INSERT INTO lines VALUES (4, 1, 'b', -2), (5, 1, 'a', -50)", {}),
        ("DELETE FROM lines WHERE id > 3", {"a": 40, "b": 2}),
        ("SELECT cfdb.record('ada', 'b', 5), cfdb.unfollow('lines')", {"a": 40, "b": 7}),
    ]:
        sql(change)
        assert {item: n for (_, item), n in ratings(sql).items()} == expected
    rec.follow("lines", **LINES)
    assert ratings(sql)["ada", "b"] == 7
    sql("TRUNCATE lines")
    assert ratings(sql) == {("ada", "a"): 40, ("ada", "b"): 5}
    assert rec.check().ok


def test_deleting_a_review_leaves_the_direct_rating(rec, sql):
    rec.follow("reviews", **REVIEWS)
    rec.rate_many([(1, "a", 5, 0), (1, "b", 5)])
    sql("""INSERT INTO reviews VALUES (1, 1, 'a', 2, '2020-01-01'), (2, 1, 'b', 2, '2020-01-01'),
                                      (3, 1, 'c', 2, '2020-01-01')""")
    rec.rate(1, "c", 5)
    assert ratings(sql) == {("1", "a"): 2, ("1", "b"): 5, ("1", "c"): 5}
    sql("UPDATE reviews SET stars = 3 WHERE id = 2")
    assert ratings(sql)["1", "b"] == 3
    assert rec.check().ok
    sql("DELETE FROM reviews")
    assert ratings(sql) == {("1", item): 5 for item in "abc"}


def test_a_review_dated_in_the_future_yields_to_the_next(rec, sql):
    rec.follow("reviews", **REVIEWS)
    sql("INSERT INTO reviews VALUES (1, 1, 'a', 5, '2999-01-01'), (2, 2, 'a', 5, '0001-01-01')")
    sql("INSERT INTO reviews VALUES (3, 1, 'a', 1, now())")
    assert (ratings(sql), rec.status().unusable_rows) == ({("1", "a"): 1}, 1)


def test_a_deleted_item_stays_deleted_until_its_table_is_followed_again(rec, sql):
    sql(VOTES.format(type="text", key="") + "; INSERT INTO products VALUES ('a', 'Dune')")
    rec.follow("votes", rating="n")
    rec.follow_items("products", item="sku", title="name")
    rec.delete_item("a")
    sql("UPDATE votes SET note = 'seen'; UPDATE products SET stock = 3")
    assert rec.check().ok
    rec.build(learn=False)
    assert (ratings(sql), rec.status().items) == ({("Ada", "b"): 2}, 1)
    rec.follow("votes", rating="n")
    assert len(ratings(sql)) == 3


@pytest.mark.parametrize("type", ["citext", "text COLLATE no_case"])
def test_columns_that_ignore_case_are_compared_so(rec, sql, type):
    sql(NO_CASE)
    sql(VOTES.format(type=type, key=", PRIMARY KEY (id)"))
    sql(f"""CREATE TABLE carts (code {type} PRIMARY KEY, user_id text);
            CREATE TABLE picks (code {type} REFERENCES carts, item_id text);
            INSERT INTO carts VALUES ('X', 'eve'); INSERT INTO picks VALUES ('x', 'p')""")
    rec.configure(feedback="implicit")
    rec.follow("votes", rating="n", where="note IS DISTINCT FROM 'Spam'")
    rec.follow("picks", via="carts")
    sql("""INSERT INTO votes VALUES (4, 'ADA', 'A', 1, ''), (5, 'bob', 'c', 1, 'SPAM');
           UPDATE carts SET user_id = 'zoe'""")
    assert ratings(sql) == {("Ada", "a"): 5, ("Ada", "b"): 2, ("bob", "a"): 3, ("zoe", "p"): 1}
    assert rec.check().ok
    assert rec.forget("ada") == {"public.votes": 3}
    rec.merge_users("BOB", "zoe")
    sql("UPDATE votes SET user_id = lower(user_id)")
    assert ratings(sql) == {("zoe", "a"): 3, ("zoe", "p"): 1}
    assert tables_naming(sql, "ada") == tables_naming(sql, "bob") == []


@pytest.mark.parametrize("order", [1, -1])
def test_items_date_from_their_first_review_whichever_table_is_followed_first(rec, sql, order):
    sql("""INSERT INTO products VALUES ('a');
           INSERT INTO reviews VALUES (1, 1, 'a', 5, '2020-06-01'), (2, 2, 'a', 5, '2022-06-01')""")
    calls = lambda: rec.follow_items("products", "sku"), lambda: rec.follow("reviews", **REVIEWS)
    for call in calls[::order]:
        call()
    assert sql("SELECT extract(year FROM created_at) FROM cfdb.items") == [(2020,)]


def test_an_unrated_review_stays_away_until_it_changes(rec, sql):
    rec.follow("reviews", **REVIEWS)
    sql("INSERT INTO reviews VALUES (1, 1, 'a', 5)")
    assert rec.unrate(1, "a")
    assert rec.check().ok
    rec.build(learn=False)
    assert ratings(sql) == {}
    sql("UPDATE reviews SET stars = 2")
    assert ratings(sql) == {("1", "a"): 2}
