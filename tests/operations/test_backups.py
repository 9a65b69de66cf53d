import subprocess

import pytest

from cfdb import Recommender, embedded
from tests.operations.shop import PURCHASES, REVIEWS, answers, ratings, some_ratings


def run(program, url, *options, script=None):
    command = [embedded.program(program), "-d", url, *options]
    return subprocess.run(command, input=script, stdout=subprocess.PIPE, check=True).stdout


def skip_other_versions(sql):
    server = sql("SELECT current_setting('server_version_num')::int / 10000")[0][0]
    if f") {server}.".encode() not in subprocess.check_output([embedded.program("pg_dump"), "-V"]):
        pytest.skip("pg_dump is not of the server's version")


@pytest.mark.parametrize("data_only", [[], ["--data-only"], ["--data-only", "--disable-triggers"]])
def test_a_dump_restores_the_same_answers(cfdb_url, rec, sql, shop, data_only):
    skip_other_versions(sql)
    rec.rate_many(some_ratings())
    rec.follow("reviews", **REVIEWS)
    sql("INSERT INTO reviews (author, sku, stars, written) VALUES (1, 'i1', 5, '2020-01-01')")
    rec.follow("lines", **PURCHASES)
    sql("INSERT INTO orders VALUES (1, 'u1'); INSERT INTO lines VALUES (1, 1, 'i2', 2)")
    rec.put_kind("cart", 2)
    rec.track_many([(f"u{number % 9}", f"i{number % 13}", "cart") for number in range(320)])
    rec.refresh()
    rec.track("u0", "i1", "purchase")
    before = answers(rec)
    scripts = [run("pg_dump", cfdb_url, "--schema-only")] if data_only else []
    scripts.append(run("pg_dump", cfdb_url, *data_only))
    sql("DROP SCHEMA cfdb CASCADE; DROP TABLE products, reviews, lines, orders")
    for script in scripts:
        run("psql", cfdb_url, "-Xq", "-v", "ON_ERROR_STOP=1", script=script)
    assert answers(rec) == before
    assert rec.check().ok
    rec.track("u1", "i1")
    assert (
        sql("SELECT count(DISTINCT seq) FROM cfdb.events") == [(rec.status().events,)] == [(323,)]
    )
    sql("DELETE FROM reviews; DELETE FROM lines")
    assert ("1", "i1") not in ratings(sql)
    assert rec.status().events == 322


def test_writes_in_the_session_of_a_restore_are_followed(cfdb_url, rec, sql, shop):
    skip_other_versions(sql)
    rec.follow("reviews", **REVIEWS)
    sql("INSERT INTO reviews VALUES (1, 1, 'a', 5)")
    schema, data = (run("pg_dump", cfdb_url, part) for part in ("--schema-only", "--data-only"))
    sql("DROP SCHEMA cfdb CASCADE; DROP TABLE products, reviews, lines, orders")
    data += b"""INSERT INTO public.reviews VALUES (2, 2, 'a', 4);
                UPDATE public.reviews SET stars = 3 WHERE id = 1; SELECT cfdb.rate('3', 'a', 2);"""
    for script in (schema, data):
        run("psql", cfdb_url, "-Xq", "-v", "ON_ERROR_STOP=1", script=script)
    rec.refresh()
    assert ratings(sql) == {("1", "a"): 3, ("2", "a"): 4, ("3", "a"): 2}
    assert rec.check().ok


def test_export_then_load_gives_the_same_answers(cfdb_url, rec, tmp_path):
    rec.rate_many([*some_ratings(), ("=007", "NA", 0.1, 0)])
    rec.put_item("i2", "Dune, I", ["a", "b c"], available=False)
    rec.refresh()
    assert rec.export(tmp_path / "ratings.csv") == 76
    rec.export_items(tmp_path / "items.csv")
    with Recommender(cfdb_url, "copy") as copy:
        copy.migrate()
        copy.load_items(tmp_path / "items.csv")
        copy.load(tmp_path / "ratings.csv", build=False)
        copy.refresh()
        assert answers(copy) == answers(rec)
