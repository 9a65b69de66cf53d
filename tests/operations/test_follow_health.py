"""Following either works, or says that it does not and can be repaired."""

import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cfdb import InvalidInput
from tests.operations.shop import REVIEWS, ratings
from tests.writes.truth import eventually

pytestmark = pytest.mark.usefixtures("shop")

REVIEW = "INSERT INTO reviews (author, sku, stars) VALUES "


def test_disabled_triggers_are_reported_and_their_writes_caught_up(rec, sql):
    rec.follow("reviews", **REVIEWS)
    sql(f"ALTER TABLE reviews DISABLE TRIGGER USER; {REVIEW} (1, 'a', 5), (2, 'a', 5)")
    assert "disabled" in rec.status().follow_problem
    assert not rec.check().ok
    rec.forget(2)
    sql("ALTER TABLE reviews ENABLE TRIGGER USER")
    assert "fires no trigger" in rec.status().follow_problem
    rec.refresh()
    assert (ratings(sql), rec.status().follow_problem) == ({("1", "a"): 5}, None)


def test_partitions_that_come_go_or_are_emptied(rec, sql):
    rec.configure(feedback="implicit")
    sql("""CREATE TABLE views (user_id int, item_id int) PARTITION BY LIST (item_id);
           CREATE TABLE one PARTITION OF views FOR VALUES IN (1); INSERT INTO views VALUES (1, 1);
           CREATE TABLE two AS SELECT 1 AS user_id, 2 AS item_id""")
    rec.follow("views")
    for change, items in [
        ("ALTER TABLE views ATTACH PARTITION two FOR VALUES IN (2)", "12"),
        ("ALTER TABLE views DETACH PARTITION one", "2"),
        ("TRUNCATE two", ""),
    ]:
        sql(change)
        assert "fires no trigger" in rec.status().follow_problem
        assert "1 rows differ" in rec.check().problems[0]
        rec.refresh()
        assert ratings(sql) == {("1", item): 1 for item in items}
        assert rec.status().follow_problem is None


def test_children_of_inherits_are_followed_and_new_ones_reported(rec, sql):
    sql("CREATE TABLE early () INHERITS (reviews)")
    rec.follow("reviews", **REVIEWS)
    sql("INSERT INTO early VALUES (1, 1, 'a', 5)")
    assert (ratings(sql), rec.status().follow_problem) == ({("1", "a"): 5}, None)
    sql("CREATE TABLE late () INHERITS (reviews); INSERT INTO late VALUES (1, 2, 'a', 4)")
    assert "late are missing" in rec.status().follow_problem
    rec.follow("reviews", **REVIEWS)
    sql("UPDATE reviews SET stars = stars - 1")
    assert ratings(sql) == {("1", "a"): 4, ("2", "a"): 3}


def test_a_virtual_column_cannot_identify_rows(rec, sql):
    if sql("SHOW server_version_num")[0][0] < "180000":
        pytest.skip("virtual columns need PostgreSQL 18")
    sql("CREATE TABLE log (n int, item_id int, user_id int GENERATED ALWAYS AS (n + 1) VIRTUAL)")
    with pytest.raises(InvalidInput, match="STORED"):
        rec.follow("log", rating="n")
    sql("ALTER TABLE log ADD PRIMARY KEY (n)")
    rec.follow("log", rating="n")
    sql("INSERT INTO log VALUES (1, 7)")
    assert ratings(sql) == {("2", "7"): 1}


@pytest.mark.parametrize(
    "setting",
    ["default_transaction_isolation = serializable", "session_replication_role = replica"],
)
def test_writes_that_their_commit_cannot_apply_are_reported(rec, sql, setting):
    rec.follow("reviews", **REVIEWS)
    sql(f"SET {setting}")
    sql(REVIEW + "(1, 'a', 5)")
    assert "wait for refresh()" in rec.status().follow_problem
    rec.refresh()
    assert (ratings(sql), rec.status().follow_problem) == ({("1", "a"): 5}, None)


def test_the_worker_catches_up_after_a_full_disk(rec, sql):
    rec.follow("reviews", **REVIEWS)
    sql("""CREATE TABLE full_disk AS SELECT;
           CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               IF EXISTS (TABLE public.full_disk) THEN RAISE disk_full; END IF; RETURN NEW; END $$;
           CREATE TRIGGER no_room BEFORE INSERT ON cfdb.ratings FOR EACH ROW EXECUTE FUNCTION no_room()""")
    sql(REVIEW + "(1, 'a', 5)")
    assert "disk_full" in rec.status().follow_problem
    sql("DELETE FROM full_disk")
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        pool.submit(rec.run_worker, stop=stop)
        try:
            eventually(lambda: ratings(sql) == {("1", "a"): 5})
        finally:
            stop.set()
    assert rec.status().follow_problem is None


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM cfdb.ratings WHERE user_id = '1'",
        "UPDATE cfdb.ratings SET rating = 1",
        "UPDATE cfdb.items SET title = 'Heat'",
        "TRUNCATE cfdb.users, cfdb.items",
        "DELETE FROM banned",
    ],
)
def test_check_finds_what_differs_from_the_tables_and_build_repairs_it(rec, sql, damage):
    sql(f"""{REVIEW} (1, 'a', 5), (2, 'a', 4); INSERT INTO products VALUES ('a', 'Dune');
            CREATE TABLE banned AS SELECT 2 AS who""")
    rec.follow("reviews", **REVIEWS, where="author NOT IN (TABLE public.banned)")
    rec.follow_items("products", item="sku", title="name")
    assert rec.check().ok
    sql(damage)
    assert rec.check().problems[0].startswith("following public.")
    rec.build(learn=False)
    assert rec.check().ok
    assert ratings(sql) == {("1", "a"): 5} | ({("2", "a"): 4} if "banned" in damage else {})
    assert sql("SELECT title FROM cfdb.items") == [("Dune",)]


def test_the_trigger_function_serves_no_other_table(rec, sql, login):
    rec.follow("reviews", **REVIEWS)
    role, url = login()
    sql(f"GRANT USAGE ON SCHEMA cfdb TO {role}")
    sql("GRANT EXECUTE ON FUNCTION cfdb._on_followed_write_1 TO PUBLIC")
    with psycopg.connect(url, autocommit=True) as other:
        other.execute("""CREATE TEMP TABLE reviews (id int);
            CREATE TRIGGER t AFTER INSERT ON reviews FOR EACH ROW
            EXECUTE FUNCTION cfdb._on_followed_write_1('anything', '{id}');
            INSERT INTO reviews VALUES (1)""")
    assert rec.status().pending == 0


@pytest.mark.parametrize(
    "ending",
    [
        "SET TRANSACTION READ ONLY",
        "SET CONSTRAINTS ALL IMMEDIATE",
        "RESET ALL",
        f"SAVEPOINT s; {REVIEW} (3, 'a', 1); ROLLBACK TO s",
    ],
)
def test_no_row_is_lost_however_its_transaction_ends(rec, sql, ending):
    rec.follow("reviews", **REVIEWS)
    sql(f"BEGIN; {REVIEW} (1, 'a', 5), (2, 'a', 4); {ending}; COMMIT")
    rec.refresh()
    assert ratings(sql) == {("1", "a"): 5, ("2", "a"): 4}
