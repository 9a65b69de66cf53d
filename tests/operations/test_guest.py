"""cfdb in a database that is someone else's."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo

import cfdb
from cfdb import Recommender
from tests.operations.shop import REVIEWS, ratings, some_ratings
from tests.writes.truth import assert_statistics

SQL_STATEMENT = re.compile(r"(?<!DO )(?:DELETE FROM|UPDATE) (?:cfdb|pg_temp)\.")


def has_where(text):
    """Whether the statement that begins the text has a WHERE of its own."""
    depth = 0
    for token in re.findall(r'\bWHERE\b|[();"]|\$\$', text):
        depth += (token == "(") - (token == ")")
        if depth < 0 or (depth == 0 and token != ")"):
            return token == "WHERE"
    return False


def test_every_update_and_delete_has_the_where_that_safeupdate_demands():
    assert not has_where("UPDATE t SET a = (SELECT 1 WHERE true); SELECT WHERE true")
    package = Path(cfdb.__file__).parent
    bare = [
        (path.name, text[found.start() : found.end() + 20])
        for path in [*package.rglob("*.sql"), *package.rglob("*.py")]
        if "testing" not in path.parent.name
        for text in [path.read_text()]
        for found in SQL_STATEMENT.finditer(text)
        if not has_where(text[found.end() :])
    ]
    assert bare == []


def test_a_commit_folds_only_a_share_of_a_backlog(rec, sql, shop):
    rec.follow("reviews", **REVIEWS)
    sql("""BEGIN ISOLATION LEVEL REPEATABLE READ;
           INSERT INTO cfdb.ratings SELECT 'u' || n / 10, 'i' || n % 37, 1 + n % 5
           FROM generate_series(1, 4000) n;
           UPDATE cfdb.ratings SET rating = 2 WHERE item_id = 'i1';
           COMMIT""")
    rec.rate("first", "i1", 5)
    sql("INSERT INTO reviews (author, sku, stars) VALUES (1, 'i1', 5)")
    status = rec.status()
    assert 100 < status.users < 220 and status.needs_worker
    assert_statistics(sql)
    rec.refresh()
    assert (rec.status().users, rec.check().problems) == (403, [])


def test_a_commit_folds_all_of_its_own_rows(rec):
    rec.configure(write_budget=0)
    rec.rate_many([(user, "dune", 5) for user in range(1500)])
    assert rec.status().users == 1500


def test_a_transaction_that_turns_read_only_commits(rec, sql, shop):
    rec.follow("reviews", **REVIEWS)
    sql("""BEGIN; INSERT INTO cfdb.ratings VALUES ('a', 'x', 5);
           INSERT INTO reviews (author, sku, stars) VALUES (1, 'x', 4);
           SET TRANSACTION READ ONLY; COMMIT""")
    rec.refresh()
    assert ratings(sql) == {("a", "x"): 5, ("1", "x"): 4}


def test_uninstall_waits_for_a_reader_without_holding_the_applications_tables(
    rec, sql, shop, connect
):
    rec.rate_many(some_ratings())
    rec.follow("reviews", **REVIEWS)
    reader = connect(autocommit=False)
    reader.execute("SELECT cfdb.recommend('u1'); SET LOCAL lock_timeout = '900ms'")
    with ThreadPoolExecutor() as pool:
        leaving = pool.submit(rec.uninstall)
        try:
            for _ in range(10):
                reader.execute("SELECT pg_sleep(0.05)")
            reader.execute("INSERT INTO reviews (author, sku, stars) VALUES (1, 'x', 4)")
            assert not leaving.done()
        finally:
            reader.commit()
        leaving.result()
    assert sql("SELECT count(*), to_regnamespace('cfdb') FROM reviews") == [(1, None)]


def test_a_build_outlasts_the_roles_transaction_timeout(cfdb_url, rec, sql, connect):
    if not sql("SELECT FROM pg_settings WHERE name = 'transaction_timeout'"):
        pytest.skip("transaction_timeout came with PostgreSQL 17")
    rec.rate_many(some_ratings())
    holder = connect(autocommit=False)
    holder.execute("SELECT cfdb.refresh()")
    hasty = make_conninfo(cfdb_url, options="-c transaction_timeout=500ms")
    with Recommender(hasty) as builder, ThreadPoolExecutor() as pool:
        building = pool.submit(builder.build, learn=False)
        holder.execute("SELECT pg_sleep(1.5)")
        holder.commit()
        building.result()
    assert rec.check().ok
