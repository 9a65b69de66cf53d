"""A write to a followed table adds little work to its commit."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.operations.shop import LINES, ratings

pytestmark = pytest.mark.usefixtures("shop")

CHECKOUT = """INSERT INTO orders VALUES ({0}, 'new{0}');
    INSERT INTO lines (order_id, sku) SELECT {0}, n FROM generate_series(1, 20) n"""


@pytest.fixture
def busy(rec, sql, shop):
    rec.configure(feedback="implicit")
    sql("""INSERT INTO orders SELECT -n, n FROM generate_series(1, 30) n;
           INSERT INTO lines (order_id, sku) SELECT id, n FROM orders, generate_series(1, 20) n""")
    rec.follow("lines", **LINES)


def touched(connection, statement):
    """How many rows of each table a statement reads or writes, its commit included."""
    totals = """SELECT relname, seq_tup_read + coalesce(idx_tup_fetch, 0) + n_tup_ins + n_tup_upd + n_tup_del
                FROM pg_stat_user_tables"""

    def so_far():
        connection.execute("SELECT pg_stat_force_next_flush()")
        return dict(connection.execute(totals).fetchall())

    before = so_far()
    connection.execute(statement)
    return {table: rows - before[table] for table, rows in so_far().items()}


def test_a_checkout_holds_its_product_rows_for_no_neighbor_work(busy, rec, sql):
    lists = (
        "SELECT xmin::text FROM cfdb._item_lists UNION ALL SELECT xmin::text FROM cfdb._user_lists"
    )
    before = sorted(sql(lists))
    for order in range(30):
        sql(CHECKOUT.format(order))
    assert sorted(sql(lists)) == before
    assert rec.status().ratings == 1200
    # Lists add up the log, so it must stay short though no worker runs.
    assert sql("SELECT count(*) <= 200 FROM cfdb._changes") == [(True,)]


def test_checkouts_apply_at_once_beside_each_other_and_the_worker(busy, sql, connect):
    def check_out(order):
        with connect() as connection:
            connection.execute(CHECKOUT.format(order))
            query = f"SELECT count(*) FROM cfdb.ratings WHERE user_id = 'new{order}'"
            return connection.execute(query).fetchone()[0]

    with connect(autocommit=False) as worker, ThreadPoolExecutor(2) as pool:
        worker.execute("SELECT cfdb.refresh()")
        assert list(pool.map(check_out, range(6))) == [20] * 6


def test_an_update_of_an_unused_column_does_nothing_in_cfdb(busy, sql, connect):
    sql("ALTER TABLE lines ADD note text; ALTER TABLE orders ADD paid_by text")
    rows = touched(
        connect(), "UPDATE lines SET note = 'x', sku = sku; UPDATE orders SET paid_by = 'x'"
    )
    assert {table for table, n in rows.items() if n} == {"lines", "orders"}


def test_a_filter_on_the_whole_row_sees_every_update(rec, sql):
    sql("INSERT INTO reviews VALUES (1, 1, 'a', 5)")
    rec.follow("reviews", "author", "sku", "stars", where="reviews::text NOT LIKE '%,t)'")
    sql("UPDATE reviews SET hidden = true")
    assert ratings(sql) == {}


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
def test_a_pair_with_many_rows_costs_a_commit_no_more(rec, sql, connect, key):
    rec.configure(feedback="implicit")
    sql(f"""CREATE TABLE plays (id serial {key}, user_id int, item_id int); CREATE INDEX ON plays (user_id);
            INSERT INTO plays (user_id, item_id) SELECT 1, 1 FROM generate_series(1, 4000)""")
    rec.follow("plays")
    for statement in (
        "INSERT INTO plays VALUES (-1, 1, 1), (-2, 1, 1)",
        "DELETE FROM plays WHERE ctid = '(0,1)'",
    ):
        rows = touched(connect(), "SET enable_seqscan = off;" + statement)
        assert rows["plays"] + rows["_mirror"] < 1000
        assert ratings(sql) == {("1", "1"): 4002}
    rec.refresh()
    assert ratings(sql) == {("1", "1"): 4001}
    assert rec.check().ok
