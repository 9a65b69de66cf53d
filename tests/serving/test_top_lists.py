"""Stored lists are only a cache of live scoring."""

import random
import time
from types import SimpleNamespace

import pytest

from cfdb import InvalidInput
from tests.writes.truth import eventually, workers

USERS = [f"u{user}" for user in range(40)]


@pytest.fixture
def stored(rec):
    rng = random.Random(0)
    rec.rate_many(
        (user, f"i{item}", rng.randint(2, 5))
        for user in USERS
        for item in rng.sample(range(60), 15)
    )
    for item in range(0, 60, 2):
        rec.put_item(f"i{item}", tags=["even"])
    assert rec.precompute() == len(USERS)
    return rec


def live(rec, user, n=10, **options):
    """Naming k takes the live path, and all of them is the default."""
    return rec.recommend(user, n, k=rec.settings()["k"], **options)


@pytest.fixture
def is_looked_up(stored, sql):
    """Marks the stored scores, to tell a lookup from live scoring."""
    sql("UPDATE cfdb._top_lists SET scores[1] = 99")
    return lambda user: stored.recommend(user)[0].score == 99


@pytest.mark.parametrize(
    ("options", "looked_up"),
    [
        ({}, True),
        ({"offset": 7}, True),
        ({"tags": ["even"]}, True),
        ({"exclude": ["i1", "i2", "i3"]}, True),
        ({"n": 50}, False),  # more than the lists hold
    ],
)
def test_stored_and_live_agree(stored, sql, options, looked_up):
    expected = {user: live(stored, user, **options) for user in [*USERS, "nobody"]}
    # Doubling loses no digit, and shows which answers came from a stored list.
    sql("UPDATE cfdb._top_lists SET scores = ARRAY(SELECT 2 * unnest(scores))")
    for user, rows in expected.items():
        factor = 2 if looked_up and user in USERS else 1
        marked = [row._replace(score=factor * row.score) for row in rows]
        assert stored.recommend(user, **options) == marked


def test_a_write_outdates_the_writers_list_at_once(stored, is_looked_up, connect):
    assert is_looked_up("u0")
    stored.rate("u0", "i0", 5)
    with connect() as queued_only:
        queued_only.execute("SET default_transaction_isolation = 'repeatable read'")
        queued_only.execute("SELECT cfdb.rate('u1', 'i0', 1)")
    assert [is_looked_up(user) for user in USERS[:3]] == [False, False, True]


@pytest.mark.parametrize(
    "change",
    [
        lambda rec: rec.build(),
        lambda rec: rec.configure(half_life=3),
        lambda rec: rec.put_item("new", tags=["even"]),
        lambda rec: rec.trust("u9", False),
        lambda rec: rec.build(learn=False),
        lambda rec: (rec.rate("brief", "i1", 5), rec.forget("brief")),
        lambda rec: rec.rate_many([("u9", f"i{item}", 1) for item in range(10)]),
    ],
)
def test_other_changes_outdate_every_list(stored, is_looked_up, change):
    change(stored)
    assert not is_looked_up("u0")
    stored.precompute()
    assert stored.recommend("u0") == live(stored, "u0")


def test_hidden_items_are_checked_live(stored, sql):
    first, second, *rest = (row.item_id for row in stored.recommend("u0", 5))
    sql("UPDATE cfdb._top_lists SET scores[3] = 99")
    stored.dismiss("u0", first)
    stored.put_item(second, available=False)
    rows = stored.recommend("u0", 3)
    assert [row.item_id for row in rows] == rest and rows[0].score == 99


def test_current_lists_are_left_alone(stored, sql):
    assert stored.precompute() == 0
    assert stored.precompute(["u0", "nobody"]) == 1
    stored.forget("u0")
    assert sql("SELECT 1 FROM cfdb._top_lists WHERE user_id = 'u0'") == []
    with pytest.raises(InvalidInput, match="users"):
        stored.precompute("u1")


def test_an_item_that_comes_back_is_in_the_stored_lists_again(stored, sql):
    expected = {user: live(stored, user) for user in USERS}
    best = [row.item_id for row in expected["u0"][:4]]
    for item in best:
        stored.put_item(item, available=False)
    stored.precompute(USERS)
    assert stored.recommend("u0") == live(stored, "u0") != expected["u0"]
    for item in best:
        stored.put_item(item, available=True)
    assert stored.precompute() == 0
    assert {user: stored.recommend(user) for user in USERS} == expected


def test_so_is_one_that_only_its_tags_vote_for(stored):
    stored.put_item("i1", tags=["rare"])
    stored.put_item("new", tags=["rare"], available=False)
    stored.precompute()
    stored.put_item("new", available=True)
    lists = [stored.recommend(user, 20) for user in USERS]
    assert lists == [live(stored, user, 20) for user in USERS]
    assert any(row.item_id == "new" for rows in lists for row in rows)


def test_one_write_has_the_worker_rescore_one_user(stored, sql, monkeypatch):
    fast = SimpleNamespace(monotonic=lambda: 20 * time.monotonic(), sleep=time.sleep)
    monkeypatch.setattr("cfdb.upkeep.worker.time", fast)
    stored.build()
    stored.precompute()
    stored.rate("u30", "i1", 5)
    outdated = "SELECT cardinality(cfdb._users_to_list(%s, NULL))"
    with workers(stored):
        eventually(lambda: sql(outdated, [False]) == [(0,)])
        time.sleep(2)  # a long quiet, by the worker's clock
    assert sql(outdated, [True]) == [(len(USERS) - 1,)]
    assert stored.recommend("u30") == live(stored, "u30")
