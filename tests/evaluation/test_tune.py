import asyncio
import json
import subprocess
import sys
import time

import pytest

import cfdb
from cfdb import InvalidInput
from cfdb.db.connection import Link
from cfdb.evaluation import trials
from cfdb.evaluation.deadline import OutOfTime, TimedLink
from cfdb.evaluation.scratch import undone
from cfdb.sources.linear import train


@pytest.fixture(scope="module")
def ratings(ratings):
    """Without times, so that the default is the quicker random split."""
    return ratings.drop(columns="rated_at")


def test_a_real_gain_is_stored(loaded, fingerprint):
    loaded.configure(k=1)
    before, options = fingerprint(), {"method": "user", "space": {"k": [2, 20]}}
    found = loaded.tune(store=False, **options)
    assert (found.changes, found.stored) == ({"k": 20}, False)
    assert fingerprint() == before

    result = loaded.tune(**options)
    assert (
        result.after["ndcg"] > result.before["ndcg"]
        and result.after["rmse"] < result.before["rmse"]
    )
    assert loaded.settings()["k"] == 20 and loaded.check().ok
    assert "Stored k=20" in repr(result)


def test_settings_stay_without_a_gain_and_models_are_learned_once(loaded, fingerprint, monkeypatch):
    learn, calls = train.validate, []
    monkeypatch.setattr(train, "validate", lambda *given: calls.append(1) or learn(*given))
    before = fingerprint()
    result = loaded.tune(space={"shrinkage": [10.001], "damping": [5.001]})
    assert (result.changes, len(result.trials), len(calls)) == ({}, 3, 1)
    assert fingerprint() == before


def test_a_winner_that_fails_on_other_users_is_not_stored(loaded, monkeypatch):
    loaded.configure(k=1)
    monkeypatch.setattr(trials.Gain, "exceeds", lambda gain, standard_errors: standard_errors <= 1)
    result = loaded.tune(method="user", space={"k": [20]})
    assert result.trials["kept"].all() and "may be chance" in result.verdict
    assert loaded.settings()["k"] == 1


def test_the_search_stops_in_time_to_check_its_winner(loaded, monkeypatch):
    loaded.configure(k=1)
    clock, measure, spent = time.monotonic, trials.Panel.measure, []

    def slowly(*given):
        outcome = measure(*given)
        spent.append(1000)
        return outcome

    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(spent))
    monkeypatch.setattr(trials.Panel, "measure", slowly)
    result = loaded.tune(8500, method="user", space={"k": range(2, 40)})
    assert result.stored and "ended the search early" in result.verdict
    assert sum(spent) <= 8500


def test_the_deadline_cancels_a_running_statement(connect):
    link = Link(connect(), "cfdb")
    with pytest.raises(OutOfTime), undone(link):
        TimedLink(link, time.monotonic() + 0.05).run("SELECT pg_sleep(600)")
    assert link.value("SHOW statement_timeout") == "0"


def test_refusals_change_nothing(loaded, fingerprint):
    before = fingerprint()
    for options, cause in (
        ({"budget": 0}, "budget"),
        ({"budget": 1e-6}, "ran out"),
        ({"metric": "auc"}, "metric"),
        ({"method": "linear", "metric": "rmse"}, "predicts no ratings"),
        ({"space": {"feedback": ["implicit"]}}, "setting to search"),
        ({"space": {"k": [0]}}, "k"),
        ({"space": {"similarity": ["euclid"]}}, "similarity"),
        ({"method": "user", "max_users": 1}, "Too few users"),
        ({"method": "user", "liked_from": 6}, "Too few users"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            loaded.tune(**options)
    assert fingerprint() == before


def test_it_works_on_an_async_connection(loaded, cfdb_url):
    loaded.configure(k=1)

    async def tune():
        async with cfdb.AsyncRecommender(cfdb_url) as recommender:
            return await recommender.tune(method="user", space={"k": [20]})

    assert asyncio.run(tune()).stored
    assert loaded.settings()["k"] == 20


def test_the_commands(loaded, cfdb_url):
    def run(*arguments):
        command = [sys.executable, "-m", "cfdb", "--url", cfdb_url, *arguments, "--format", "json"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        return json.loads(done.stdout), done.stderr

    loaded.configure(k=1)
    tried, notes = run("tune", "--method", "user", "--try", "k=20")
    assert [trial["k"] for trial in tried] == [1, 20] and "Stored k=20" in notes
    scores, notes = run(
        "evaluate",
        "--method",
        "user",
        "--split",
        "per-user",
        "--max-users",
        "30",
        "--exclude",
        "i0",
    )
    assert {score["method"] for score in scores} == {"user", "baseline"}
    assert "Scored 30 of 120 users" in notes
