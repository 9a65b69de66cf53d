import asyncio
import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cfdb import AsyncRecommender

HEAVY = {"pandas", "numpy", "numba", "pyarrow", "alembic", "scipy"}
RATINGS = "user,item,rating\nada,dune,5\nada,alien,4\nbob,dune,5\nbob,heat,4\ncy,alien,2\n"


@pytest.fixture
def cfdb(command, cfdb_url):
    def succeed(*arguments):
        status, output, errors = command("--url", cfdb_url, *arguments)
        assert status == 0, errors
        return output

    return succeed


@pytest.fixture
def answer(cfdb):
    return lambda *arguments: json.loads(cfdb(*arguments, "--format", "json"))


def process(*arguments, **options):
    environment = {name: value for name, value in os.environ.items() if name != "CFDB_URL"}
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=environment, **options
    )


def test_reads_answer_as_python_does(films, cfdb, answer):
    def rows(results):
        assert results
        return [row._asdict() for row in results]

    options = "-n", 2, "--method", "user", "--exclude", "heat"
    expected = films.recommend("ada", 2, method="user", exclude=["heat"])
    assert answer("recommend", "ada", *options) == rows(expected)
    assert answer("recommend-for", "dune=5") == rows(films.recommend_for({"dune": 5}))
    assert answer("recommend-many", "-n", 1) == films.recommend_many(n=1).to_dict("records")
    assert [row["item_id"] for row in answer("trending")] == [row[0] for row in films.trending()]
    assert answer("similar-users", "ada") == rows(films.similar_users("ada"))
    assert answer("similar-items", "dune") == rows(films.similar_items("dune"))
    assert answer("bought-together", "dune", "heat") == rows(
        films.bought_together(["dune", "heat"])
    )
    assert answer("audience", "solaris") == rows(films.audience("solaris"))
    [(item, reason)] = films.because("ada", "heat").items()
    assert answer("because", "ada", "heat") == [{"item_id": item, "because": reason}]
    assert answer("recommend-many", "ada", "--because")[0]["because"]
    films.track("ada", "dune", "purchase")
    assert answer("buy-again", "ada")[0]["item_id"] == "dune"
    assert answer("explain", "ada", "heat") == rows(films.explain("ada", "heat"))
    prediction = films.predict("ada", "heat")
    assert float(cfdb("predict", "ada", "heat")) == pytest.approx(prediction, 1e-5)
    Path("pairs.csv").write_text("user_id,item_id\nada,heat\n")
    assert answer("predict-many", "pairs.csv")[0]["prediction"] == pytest.approx(prediction)


def test_writes(cfdb, sql):
    cfdb("rate", "guest", "dune", -1, "--at", "2020-01-02")
    for user, item in [("ada", "Dune"), ("ada", "heat"), ("ada", "alien"), ("bob", "dune")]:
        cfdb("rate", user, item, 4)
    cfdb("unrate", "ada", "heat")
    cfdb("delete-item", "alien")
    cfdb("forget", "bob")
    cfdb("merge-items", "Dune", "dune")
    cfdb("merge-users", "guest", "cy")
    cfdb("dismiss", "ada", "solaris")
    cfdb("trust", "cy", "false")
    cfdb("put-item", "dune", "--title", "Dune", "--tags", "a", "--tags", "b", "--no-available")
    assert sql("SELECT user_id, item_id, rating FROM cfdb.ratings ORDER BY 1") == [
        ("ada", "dune", 4),
        ("cy", "dune", -1),
    ]
    assert sql("TABLE cfdb.dismissals") == [("ada", "solaris")]
    assert sql("SELECT user_id FROM cfdb.users WHERE NOT trusted") == [("cy",)]
    assert sql("SELECT title, tags FROM cfdb.items WHERE NOT available") == [("Dune", ["a", "b"])]


def test_administration(cfdb, answer, sql):
    cfdb("uninstall", "--yes")
    assert sql("SELECT to_regnamespace('cfdb')") == [(None,)]
    cfdb("migrate")
    cfdb("configure", "feedback=implicit", "k=7", "write_budget=0", "shilling_defense=False")
    assert answer("settings").items() >= {"k": 7, "shilling_defense": False}.items()
    assert answer("configure", "k=")["k"] != 7
    Path("plays.csv").write_text(RATINGS)
    Path("items.csv").write_text("item,title\nheat,Heat\n")
    assert answer("load", "plays.csv", "--no-build")["added"] == 5
    assert answer("load-items", "items.csv")["read"] == 1
    cfdb("build", "--no-learn")
    cfdb("record", "ada", "dune", "--count", 2)
    assert sql("SELECT max(rating) FROM cfdb.ratings") == [(7,)]
    assert answer("status")["pending"] > 0
    cfdb("refresh")
    assert answer("check") == {"ok": True, "pending": 0, "problems": []}


def test_a_failed_check_exits_with_the_remedy(films, command, cfdb_url, sql):
    sql("DELETE FROM cfdb._user_lists")
    status, _, errors = command("--url", cfdb_url, "check")
    assert status == 1
    assert "cfdb build" in errors


def test_a_mistake_gets_one_line(command, cfdb_url, stored, subtests):
    for named, *arguments in [
        ("rating", "rate", "ada", "dune", "nan"),
        ("rating", "rate", "ada", "dune", "-inf"),
        ("rating", "rate", "ada", "dune", "good"),
        ("rating", "rate", "ada", "dune"),
        ("user_id", "rate", "", "dune", 3),
        ("item_id", "rate", "ada", "\udcff", 3),
        ("at must", "rate", "ada", "dune", 3, "--at", "soon"),
        ("n must", "recommend", "ada", "-n", 10**9),
        ("method", "recommend", "ada", "--method", "\x1b[2J\n"),
        ("--colour", "recommend", "ada", "--colour"),
        ("dune=5", "recommend-for", "dune"),
        ("name=value", "configure", "k"),
        ("progress", "configure", "progress=1"),
        ("absent.csv", "load", "absent.csv"),
        ("--schema", "status", "--schema", "x"),
        ("app:***@", "postgresql://app:hunter2@db/shop"),
    ]:
        with subtests.test(ascii(arguments)):
            status, output, errors = command("--url", cfdb_url, *arguments)
            assert (status > 0, output) == (True, "")
            assert errors.startswith("Error: ")
            assert errors[:-1].isprintable()
            assert named in errors.lower()
    assert stored() == []


def test_a_load_interrupted_in_its_build_says_what_is_left(command, cfdb_url, monkeypatch, stored):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("cfdb.upkeep.build.build", interrupt)
    Path("ratings.csv").write_text(RATINGS)
    status, _, errors = command("--url", cfdb_url, "load", "ratings.csv")
    assert (status, len(stored())) == (130, 5)
    assert "were stored" in errors and "cfdb build" in errors


def test_uninstall_asks_first(films, command, cfdb_url, monkeypatch, stored):
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    assert command("--url", cfdb_url, "uninstall")[0] == 1
    assert stored()


def test_only_load_makes_a_database(command):
    for arguments in (["recommend", "ada"], ["load", "absent.csv"]):
        assert command(*arguments)[0] == 1
    assert not Path(".cfdb").exists()


def test_users_text_stays_text(rec, cfdb, answer):
    item, title = "=1+1", '[red]\x1b]0;x\x07"a",\nb\u202e'
    rec.rate("ada", item, 5)
    rec.put_item(item, title)
    table = cfdb("recommend", "bob").splitlines()
    assert len(table) == 2
    assert table[1].isprintable()
    assert r"[red]\x1b" in table[1]
    [row] = csv.DictReader(io.StringIO(cfdb("recommend", "bob", "--format", "csv")))
    assert (row["item_id"], row["title"]) == ("'=1+1", title)
    assert answer("recommend", "bob")[0].items() >= {"item_id": item, "title": title}.items()


def test_serving_imports_no_heavy_library(cfdb_url):
    def imported(*arguments):
        result = process("-X", "importtime", *arguments, check=True)
        return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}

    assert not imported("-m", "cfdb", "--help") & (HEAVY | {"sqlalchemy", "psycopg"})
    assert not imported("-m", "cfdb", "--url", cfdb_url, "recommend", "bob") & (
        HEAVY | {"sqlalchemy"}
    )
    serve = """if True:
        import asyncio, sys, cfdb
        rec = cfdb.Recommender(sys.argv[1])
        rec.rate("ada", "dune", 5), rec.recommend("bob"), cfdb.recommended("bob")
        asyncio.run(cfdb.AsyncRecommender(sys.argv[1]).recommend("bob"))"""
    assert imported("-c", serve, cfdb_url) & (HEAVY | {"psycopg"}) == {"psycopg"}


def test_the_embedded_database(command):
    async def rate():
        async with await AsyncRecommender.embedded(".cfdb") as rec:
            await rec.rate("di", "dune", 3)

    Path("ratings.csv").write_text(RATINGS)
    try:
        status, _, errors = command("load", "ratings.csv", "--no-build")
        assert (status, "./.cfdb" in errors) == (0, True)
        assert command("stop")[2] == "Stopped.\n"
        assert "heat" in process("-m", "cfdb", "recommend", "ada", check=True).stdout
        asyncio.run(rate())
        count = process("-m", "cfdb", "psql", "-XAtc", "SELECT count(*) FROM cfdb.ratings")
        assert count.stdout == "6\n"
    finally:
        command("stop")


def test_a_comma_stays_in_its_id_and_is_pointed_out(films, command, cfdb_url):
    listing = "--url", cfdb_url, "recommend", "ada", "--exclude"
    _, output, errors = command(*listing, "heat,solaris")
    assert "heat" in output and "repeat the option" in errors
    _, output, errors = command(*listing, "heat", "--exclude", "solaris")
    assert "heat" not in output and not errors


def test_tables_give_the_title_of_every_item(films, cfdb):
    for item in ("dune", "heat", "alien", "bob"):
        films.put_item(item, f"The {item}")
    Path("pairs.csv").write_text("user_id,item_id\nada,heat\nada,unknown\n")
    assert "The heat" in cfdb("recommend-many", "ada")
    assert "The heat" in cfdb("predict-many", "pairs.csv")
    assert "The alien" in cfdb("similar-items", "dune")
    assert "The dune" in cfdb("explain", "ada", "heat", "--method", "item")
    by_users = cfdb("explain", "ada", "heat", "--method", "user", "--neighbors")
    assert "bob" in by_users and "The bob" not in by_users
    assert "The" not in cfdb("recommend-many", "ada", "--format", "csv")
