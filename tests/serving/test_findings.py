"""Duplicates, suspects, gray sheep and the audit, from the stored data to the terminal."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from benchmarks.fakes import fake_profiles
from tests.numeric.crowds import crowd
from tests.serving.shops import ITEMS, USERS, ids, item

TARGET = "item-300"


@pytest.fixture
def attacked(rec):
    """The ids of a gang that pushes the target."""
    honest = crowd(users=300)
    fakes = fake_profiles(honest, "average", TARGET, True, 0.05, seed=0)
    rec.load(pd.concat([honest, fakes]), build=False)
    return set(fakes["user_id"])


def test_an_empty_database_has_no_findings(rec):
    report = rec.audit()
    assert (report.users, report.items_shown, report.favorites_share) == (0, 0, 0)
    for frame in (report.duplicates, report.suspects, report.gray_sheep):
        assert frame.empty
        assert {"score", "reason"} <= set(frame)


def test_duplicates_include_unrated_items_and_merge_nothing(rec):
    rec.put_item("z", "The Matrix (1999)")
    rec.put_item("copy", "MATRIX, THE [Blu-ray] (1999)")
    rec.put_item("sequel", "The Matrix 2 (2003)")
    rec.rate("ada", "z", 5)
    (pair,) = rec.duplicates().itertuples()
    assert (pair.item_id, pair.other_id, pair.title) == ("z", "copy", "The Matrix (1999)")
    assert "1 and 0 raters" in pair.reason
    assert "copy" in ids(rec.recommend("ada"))
    rec.merge_items(pair.other_id, pair.item_id)
    assert rec.duplicates().empty
    assert ids(rec.recommend("ada")) == ["sequel"]


def test_a_build_sets_suspects_aside_unless_trusted(rec, sql, attacked):
    found = rec.suspects()
    assert set(found["user_id"]) == attacked
    assert found["reason"].str.contains(f"pushes item {TARGET}").all()
    assert not found["set_aside"].any()
    pushed = rec.predict("user-0", TARGET, "baseline")

    rec.trust("fake-0")
    rec.build(learn=False)
    assert set(rec.suspects().query("set_aside")["user_id"]) == attacked - {"fake-0"}
    assert set(sql("TABLE cfdb.suspects")) == {(user, user != "fake-0") for user in attacked}
    assert rec.predict("user-0", TARGET, "baseline") < pushed - 0.5
    assert len(rec.recommend("fake-1")) == 10
    assert rec.check().ok


def test_a_gray_sheep_is_found(rec):
    ratings = crowd(users=200, items=100)
    contrary = ratings["user_id"] == "user-0"
    rec.load(ratings.assign(rating=ratings["rating"].mask(contrary, 6 - ratings["rating"])))
    found = rec.gray_sheep()
    assert found["user_id"][0] == "user-0"
    assert "closest group" in found["reason"][0]


def test_the_audit_counts_the_cold_and_the_shown(open_shop):
    rec = open_shop().rec
    rec.put_item("bare")
    rec.put_item("tagged", tags=["cookery"])
    rec.put_item("titled", "Cookery")
    rec.put_item("withdrawn", available=False)
    rec.rate("newcomer", item(0), 5)
    report, shown = rec.audit(), rec.recommend_many()["item_id"].value_counts()
    assert (report.users, report.cold_users) == (USERS + 1, 1)
    assert (report.items, report.cold_items, report.unreachable_items) == (ITEMS + 3, 3, 1)
    assert report.items_shown == len(shown)
    assert report.favorites_share == pytest.approx(shown.head(10).sum() / shown.sum())


def test_the_audit_command_speaks_to_people_and_programs(rec, cfdb_url):
    rec.put_item("a", "Dune (1965)")
    rec.put_item("b\x1b[31m", "DUNE (1965)")
    rec.rate("ada", "a", 5)

    def audit(*arguments):
        command = [sys.executable, "-m", "cfdb", "--url", cfdb_url, "audit", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    text = audit()
    assert "Duplicates: 1" in text
    assert "b\\x1b[31m" in text
    report = json.loads(audit("--format", "json"))
    assert report["duplicates"][0]["other_id"] == "b\x1b[31m"
    assert (report["cold_users"], report["suspects"]) == (1, [])
