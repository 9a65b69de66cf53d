"""A source, an option or a setting is added in one place, to a copy of the package."""

import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cfdb import Recommender
from cfdb.schema.tables import metadata
from tests.operations.shop import some_ratings
from tests.writes.truth import WAITING, eventually

ROOT = Path(__file__).parents[2]
NEW_OPTION = (
    "ranking/options.py",
    "class ListOptions(Filters, ExplainOptions, total=False):\n",
    '    spice: Annotated[float, Option("float8", "How hot", "0", (0, 9), position=99)]\n',
)


@pytest.fixture
def changed(tmp_path, cfdb_url):
    """Adds a line to the copy, and gives a function that runs its command line."""
    for folder in ("cfdb", "alembic", "migrations"):
        shutil.copytree(ROOT / folder, tmp_path / folder)

    def command(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "cfdb", "--url", cfdb_url, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(tmp_path)},
            capture_output=True,
            text=True,
            timeout=200,
        )
        return json.loads(done.stdout) if "json" in arguments else done.stdout + done.stderr

    def add(path, after, line):
        file = tmp_path / "cfdb" / path
        assert after in file.read_text()
        file.write_text(file.read_text().replace(after, after + line))
        return command

    return add


@pytest.mark.slow
def test_a_source_is_one_folder_and_one_line(rec, sql, changed, tmp_path):
    shutil.copytree(Path(__file__).parent / "long_titles", tmp_path / "cfdb/sources/long_titles")
    cfdb = changed(
        "sources/registry.py",
        "SOURCES = (\n",
        'Source("long_titles", (Value("title_length", 9, 1),), is_method=True),',
    )
    rec.rate_many([*some_ratings(), ("ada", "i1", 5)])
    rec.put_item("epic", "Dr. Strangelove")
    assert cfdb("migrate") == ""
    cfdb("build")

    assert rec.recommend("ada", 1, method="long_titles")[0][:3] == ("epic", 15, "long_titles")
    assert rec.recommend("ada", 1)[0][:3] == ("epic", pytest.approx(1), "hybrid")
    assert rec.explain("ada", "epic")[0] == ("long_titles", None, pytest.approx(1))
    assert "long_titles" in {row["method"] for row in cfdb("evaluate", "--format", "json")}
    rec.forget("ada")
    assert sql("SELECT count(*), bool_or(user_id = 'ada') FROM cfdb._title_lengths") == [
        (15, False)
    ]


def test_a_new_option_reaches_every_interface_and_skips_stored_lists(rec, sql, changed):
    cfdb = changed(*NEW_OPTION)
    rec.rate_many(some_ratings())
    sql("CREATE VIEW best AS SELECT * FROM cfdb.recommend('u1', 1)")
    before = sql("TABLE best")
    assert cfdb("migrate") == ""
    assert sql("TABLE best") == before
    assert rec.check().ok
    rec.precompute()
    sql("UPDATE cfdb._top_lists SET scores[1] = 77")

    def best(*options):
        return cfdb("recommend", "u1", "-n", "1", "--format", "json", *options)[0]["score"]

    assert (best(), best("--spice", "1")) == (77, before[0][1])
    assert "spice must be from 0 to 9" in cfdb("recommend", "u1", "--spice", "10")


def test_a_new_setting_needs_one_line(sql, changed):
    line = '    mood: Annotated[int, Setting("integer", "How cheerful", "3", (1, 5))]\n'
    cfdb = changed("schema/settings.py", 'builds decide", outdates="lists")]\n', line)
    assert cfdb("migrate") == ""
    assert sql("SELECT mood FROM cfdb.settings") == [(3,)]
    assert cfdb("configure", "mood=4", "--format", "json")["mood"] == 4
    assert "mood must be from 1 to 5" in cfdb("configure", "mood=6")


def test_an_upgrade_that_adds_an_option_fails_no_running_call(cfdb_url, rec, sql, connect, changed):
    cfdb = changed(*NEW_OPTION)
    rec.rate_many(some_ratings())
    rec.refresh()
    expected, done = rec.recommend("u1", diversity=0.5), threading.Event()

    def serve(client):
        calls = 0
        while not done.wait(0.002):
            assert client.recommend("u1", diversity=0.5) == expected
            client.dismiss("u2", "i1")
            calls += 1
        return calls

    # A reader holds the upgrade up, so that calls arrive while it has its locks.
    reader = connect(autocommit=False)
    reader.execute("TABLE cfdb.items")
    with Recommender(cfdb_url) as client, ThreadPoolExecutor() as pool:
        served = [pool.submit(serve, client) for _ in range(3)]
        upgrade = pool.submit(cfdb, "migrate")
        try:
            eventually(lambda: sql(WAITING)[0][0] > 1 or any(each.done() for each in served))
            reader.rollback()
            assert upgrade.result() == ""
        finally:
            reader.rollback()
            done.set()
        assert all(each.result() for each in served)
    assert sql("SELECT count(*) FROM cfdb.recommend('u1', 2, spice => 1)") == [(2,)]


def test_every_table_says_what_erasure_does_with_it():
    assert [table.name for table in metadata.tables.values() if "holds" not in table.info] == []
