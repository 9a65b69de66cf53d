import subprocess

import pytest

from cfdb import Recommender, embedded
from tests.operations.shop import REVIEWS, answers, ratings, some_ratings


def run(program, url, *options, script=None):
    command = [embedded.program(program), "-d", url, *options]
    return subprocess.run(command, input=script, stdout=subprocess.PIPE, check=True).stdout


@pytest.mark.parametrize("data_only", [[], ["--data-only"], ["--data-only", "--disable-triggers"]])
def test_a_dump_restores_the_same_answers(cfdb_url, rec, sql, shop, data_only):
    server = sql("SELECT current_setting('server_version_num')::int / 10000")[0][0]
    if f") {server}.".encode() not in subprocess.check_output([embedded.program("pg_dump"), "-V"]):
        pytest.skip("pg_dump is not of the server's version")
    rec.rate_many(some_ratings())
    rec.follow("reviews", **REVIEWS)
    sql("INSERT INTO reviews (author, sku, stars, written) VALUES (1, 'i1', 5, '2020-01-01')")
    rec.refresh()
    before = answers(rec)
    scripts = [run("pg_dump", cfdb_url, "--schema-only")] if data_only else []
    scripts.append(run("pg_dump", cfdb_url, *data_only))
    sql("DROP SCHEMA cfdb CASCADE; DROP TABLE products, reviews, lines, orders")
    for script in scripts:
        run("psql", cfdb_url, "-Xq", "-v", "ON_ERROR_STOP=1", script=script)
    assert answers(rec) == before
    assert rec.check().ok
    sql("DELETE FROM reviews")
    assert ("1", "i1") not in ratings(sql)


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
