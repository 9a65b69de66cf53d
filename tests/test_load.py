"""What `load` and `load_items` do to the tables."""

import subprocess
import sys
from dataclasses import astuple
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from cfdb import InvalidInput, Recommender

STORED = "SELECT user_id, item_id, rating FROM cfdb.ratings ORDER BY 1, 2"


def frame(*rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating", "timestamp"][: len(rows[0])])


@pytest.fixture(scope="module")
def large():
    """Enough rows for the bulk path."""
    random = np.random.default_rng(0)
    cells = random.choice(400 * 300, 25_000, replace=False)
    columns = cells // 300, cells % 300, random.integers(1, 6, len(cells)), 1e9 + cells
    return frame(*zip(*columns, strict=True))


def test_reports_and_repeats(rec, sql):
    source = frame(("a", "x", 1), ("a", "x", 2), ("b", "x", 3))
    assert astuple(rec.load(source))[:5] == (3, 2, 0, 1, 0)
    before = sql("TABLE cfdb.ratings ORDER BY 1, 2")
    assert astuple(rec.load(source, build=False))[:5] == (3, 0, 2, 1, 0)
    assert sql("TABLE cfdb.ratings ORDER BY 1, 2") == before
    assert rec.status().writes_since_model == 0


def test_a_load_replaces_even_a_later_rating(rec, sql):
    rec.rate("a", "x", 5)
    rec.load(frame(("a", "x", 1, 1e9)), build=False)
    assert sql("SELECT rating, rated_at FROM cfdb.ratings") == [
        (1, datetime.fromtimestamp(1e9, UTC))
    ]


def test_modes(rec, sql):
    rec.configure(feedback="implicit")
    rec.load(frame(("a", "x", 2), ("a", "y", 1)), build=False)
    rec.load(frame(("a", "x", 3), ("b", "x", 1)), build=False, mode="add")
    assert sql(STORED) == [("a", "x", 5), ("a", "y", 1), ("b", "x", 1)]
    assert rec.load(frame(("b", "x", 7)), mode="replace").removed == 2
    assert sql(STORED) == [("b", "x", 7)]
    assert rec.check().ok


def test_aliases_are_resolved(rec, sql):
    rec.merge_items("old", "new")
    rec.load(frame(("a", "old", 1, 2e8), ("a", "new", 2, 1e8), ("b", "old", 3, 1e8)), build=False)
    assert sql(STORED) == [("a", "new", 1), ("b", "new", 3)]


@pytest.mark.parametrize("layout", ["users-by-items", "items-by-users"])
def test_utility_matrix(rec, sql, tmp_path, layout):
    lines = ["user,x,y", "a,+,?", "b,-,+"] if layout[0] == "u" else ["item,a,b", "x,+,-", "y,?,+"]
    (tmp_path / "matrix.csv").write_text("\n".join(lines))
    rec.load(tmp_path / "matrix.csv", layout=layout, missing="?", values={"+": 1, "-": 0})
    assert sql(STORED) == [("a", "x", 1), ("b", "x", 0), ("b", "y", 1)]


@pytest.mark.parametrize(
    ("bad", "options"),
    [(9, {}), (np.nan, {}), (np.inf, {}), (2, {"mode": "add"}), (2, {"mode": "x"}), (2, {"x": 1})],
)
def test_bad_input_changes_nothing(rec, sql, bad, options):
    rec.configure(scale=(1, 5))
    rec.rate("a", "x", 5)
    with pytest.raises(InvalidInput):
        rec.load(frame(("a", "x", 1), ("b", "x", bad)), **{"mode": "replace", **options})
    assert sql(STORED) == [("a", "x", 5)]


def test_the_bulk_path_equals_the_ordinary_one(rec, sql, cfdb_url, large):
    definitions = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'cfdb' ORDER BY 1"
    indexes = sql(definitions)
    with Recommender(cfdb_url, schema="ordinary") as ordinary:
        ordinary.migrate()
        ordinary.load(large[:1], build=False)
        for each in (rec, ordinary):
            each.load(large, build=False)
            each.refresh()
    for name in ("ratings", "global_stats", "user_stats", "item_stats", "user_neighbors"):
        assert sql(f"TABLE cfdb.{name} ORDER BY 1, 2") == sql(
            f"TABLE ordinary.{name} ORDER BY 1, 2"
        )
    assert sql(definitions) == indexes
    rec.rate("later", "0", 5)
    assert sql("SELECT n FROM cfdb.global_stats") == [(len(large) + 1,)]
    assert rec.check().ok


def test_a_load_rolls_back_with_the_callers_transaction(rec, connect, large):
    connection = connect(autocommit=False)
    inside = Recommender(connection)
    inside.load(large)
    assert len(inside.recommend(0)) == 10
    connection.rollback()
    assert rec.status().ratings == 0
    rec.rate("a", "x", 5)
    assert rec.check().ok


def test_items_keep_what_the_source_lacks(rec, sql):
    rec.put_item("x", title="Old", tags=["kept"], weight=2)
    report = rec.load_items(pd.DataFrame({"item_id": ["x", "y"], "title": ["New", "Other"]}))
    assert (report.added, report.replaced) == (1, 1)
    assert sql("SELECT item_id, title, tags, weight FROM cfdb.items ORDER BY 1") == [
        ("x", "New", ["kept"], 2),
        ("y", "Other", [], 1),
    ]


def test_progress_goes_to_stderr_only_when_asked(rec, capsys):
    rec.load(frame(("a", "x", 1)))
    assert capsys.readouterr() == ("", "")
    rec.load(frame(("a", "x", 1)), progress=True)
    printed = capsys.readouterr()
    assert printed.out == "" and "Storing ratings" in printed.err


def test_a_failed_load_command_keeps_the_feedback(rec, cfdb_url, tmp_path):
    (tmp_path / "bad.csv").write_text("user,item,count\na,x,many\n")
    words = ["--url", cfdb_url, "load", tmp_path / "bad.csv", "--feedback", "implicit"]
    assert (
        subprocess.run([sys.executable, "-m", "cfdb", *words], capture_output=True).returncode == 1
    )
    assert rec.settings()["feedback"] == "explicit"
