import random
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cfdb import InvalidInput, Recommender
from tests.operations.shop import LINES, REVIEWS, ratings
from tests.writes.truth import WAITING, eventually

pytestmark = pytest.mark.usefixtures("shop")

REVIEW = "INSERT INTO reviews (author, sku, stars) VALUES "
MANY = "INSERT INTO reviews (author, sku, stars) SELECT n % 20, n % 21, 3 FROM generate_series(1, 3000) n"


def test_follow_waits_for_an_open_write_without_holding_up_others(rec, connect, sql):
    with ThreadPoolExecutor() as pool, connect(autocommit=False) as slow:
        slow.execute(REVIEW + "(1, 'a', 1)")
        following = pool.submit(rec.follow, "reviews", **REVIEWS)
        eventually(lambda: sql(WAITING) == [(1,)], pause=0.005)
        sql(REVIEW + "(2, 'a', 2)")
        slow.commit()
        following.result()
    assert ratings(sql) == {("1", "a"): 1, ("2", "a"): 2}


def test_writers_during_the_backfill_are_neither_missed_nor_failed(rec, connect, sql):
    rec.configure(feedback="implicit")
    sql("INSERT INTO orders SELECT n, n % 5 FROM generate_series(0, 9) n")
    sql("INSERT INTO lines (order_id, sku) SELECT n % 10, n % 7 FROM generate_series(1, 2000) n")

    def write(seed):
        rng, connection = random.Random(seed), connect()
        for _ in range(25):
            order, value = rng.randrange(10), rng.randrange(5)
            status = rng.choice(["paid", "refunded"])
            changes = [
                f"INSERT INTO lines (order_id, sku) VALUES ({order}, {value})",
                f"UPDATE orders SET customer = {value}, status = '{status}' WHERE id = {order}",
                f"DELETE FROM lines WHERE id = {rng.randrange(2000)}",
            ]
            connection.execute(rng.choice(changes))
            time.sleep(0.01)

    with ThreadPoolExecutor() as pool:
        writers = pool.map(write, range(4))
        rec.follow("lines", **LINES)
        list(writers)
    rec.refresh()
    expected = sql("""SELECT customer, sku, count(*) FROM lines JOIN orders ON orders.id = order_id
                      WHERE status = 'paid' GROUP BY 1, 2""")
    assert ratings(sql) == {(user, item): n for user, item, n in expected}
    assert rec.check().ok


def test_a_line_and_its_refund_that_do_not_see_each_other(rec, connect, sql):
    rec.configure(feedback="implicit")
    rec.follow("lines", **LINES)
    sql("INSERT INTO orders VALUES (1, 'ada')")
    with connect(autocommit=False) as refund:
        refund.execute("UPDATE orders SET status = 'refunded'")
        sql("INSERT INTO lines (order_id, sku) VALUES (1, 'a')")
        assert ratings(sql) == {("ada", "a"): 1}
    assert ratings(sql) == {}


def test_a_locked_rating_is_left_pending_and_the_rest_applied(rec, connect, sql):
    rec.follow("reviews", **REVIEWS)
    with connect(autocommit=False) as other:
        other.execute("SELECT cfdb.rate('1', 'a', 1)")
        sql(REVIEW + "(1, 'a', 5), (2, 'a', 4)")
        rec.refresh()
        assert rec.status().pending
        other.rollback()
    assert ratings(sql) == {("2", "a"): 4}
    rec.refresh()
    assert ratings(sql) == {("1", "a"): 5, ("2", "a"): 4}


def test_an_ordinary_commit_does_not_pay_for_a_backfill(rec, sql):
    sql(MANY)
    sql("SELECT cfdb.follow('reviews', 'author', 'sku', 'stars')")
    sql(REVIEW + "(99, 'a', 5)")
    assert ratings(sql) == {("99", "a"): 5}
    assert rec.status().needs_worker
    rec.refresh()
    assert (rec.status().ratings, rec.status().pending) == (421, 0)

    sql(MANY)
    sql(REVIEW + "(98, 'a', 5)")
    assert ("98", "a") in ratings(sql)
    assert sql("SELECT count(*) > 1500 FROM cfdb._inbox") == [(True,)]


def test_a_commit_does_not_scan_a_large_table_without_an_index(rec, sql):
    rec.configure(feedback="implicit")
    sql(
        "CREATE TABLE plays AS SELECT n % 3 AS user_id, 0 AS item_id, repeat('x', 500) "
        "FROM generate_series(1, 900) n"
    )
    rec.follow("plays")
    sql("INSERT INTO plays VALUES (1, 0)")
    assert ratings(sql)["1", "0"] == 301
    sql("INSERT INTO plays VALUES (3, 0), (4, 0)")
    sql("DELETE FROM plays WHERE user_id = 3")
    assert (ratings(sql)["3", "0"], rec.status().needs_worker) == (1, True)
    sql("CREATE INDEX ON plays (user_id); DELETE FROM plays WHERE user_id = 4")
    assert ("4", "0") not in ratings(sql)
    rec.refresh()
    assert ("3", "0") not in ratings(sql)


def test_a_serializable_write_is_queued_and_a_rolled_back_one_is_not(rec, sql):
    rec.follow("reviews", **REVIEWS)
    sql(f"BEGIN; {REVIEW} (1, 'a', 1); ROLLBACK")
    sql(f"BEGIN ISOLATION LEVEL SERIALIZABLE; {REVIEW} (2, 'a', 2); COMMIT")
    assert rec.status().pending == 1
    rec.refresh()
    assert ratings(sql) == {("2", "a"): 2}


def test_the_owner_reads_and_the_writer_needs_no_rights_on_cfdb(cfdb_url, sql, login):
    (owner, owner_url), (app, app_url) = login(), login()
    sql(f"CREATE SCHEMA recs AUTHORIZATION {owner}; ALTER TABLE reviews OWNER TO {app}")
    with Recommender(owner_url, "recs") as rec, psycopg.connect(app_url, autocommit=True) as writer:
        rec.migrate()
        with pytest.raises(InvalidInput, match="GRANT SELECT, TRIGGER"):
            rec.follow("reviews", **REVIEWS)
        writer.execute(f"GRANT SELECT, TRIGGER ON reviews TO {owner}")
        with Recommender(cfdb_url, "recs") as superuser:
            superuser.follow("reviews", **REVIEWS, where=f"current_user = '{owner}'")
        writer.execute(REVIEW + "(1, 'a', 1)")
        assert ratings(sql, "recs") == {("1", "a"): 1}

        # Rows that security hides must not pass for deleted ones.
        writer.execute(
            "ALTER TABLE reviews ENABLE ROW LEVEL SECURITY; UPDATE reviews SET stars = 2"
        )
        assert "row-level security" in rec.status().follow_problem
        assert ratings(sql, "recs") == {("1", "a"): 1}
        rec.unfollow("reviews")
    assert not sql("SELECT 1 FROM pg_trigger WHERE tgrelid = 'reviews'::regclass")
