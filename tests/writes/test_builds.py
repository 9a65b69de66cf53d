"""Builds, loads and changes of settings, with another client acting between their statements."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg.conninfo import make_conninfo
from psycopg.errors import QueryCanceled

from cfdb import Recommender
from cfdb.db.connection import Link
from cfdb.files import store
from cfdb.upkeep import models
from tests.writes import truth
from tests.writes.truth import INSERT, WAITING, assert_exact, eventually, frame


def two_tastes():
    rng = random.Random(0)
    return [
        (f"p{user:03}", f"i{item}", 5 if (user + item) % 2 else 1)
        for user in range(200)
        for item in rng.sample(range(20), 12)
    ]


def load(rec):
    rec.load(frame([(f"loaded-{user}", *rest) for user, *rest in truth.crowd(5)]), build=False)
    rec.build(learn=False)


@pytest.mark.parametrize(
    ("measure", "job"),
    [
        ("cosine", lambda rec: rec.build()),
        ("adjusted_cosine", lambda rec: rec.build(learn=False)),
        ("agreement", load),
        ("jaccard", lambda rec: rec.configure(similarity="pearson", k=3, scale=(0, 5))),
    ],
    ids=["build", "build-adjusted", "load", "configure"],
)
def test_no_reader_sees_an_empty_cache_and_no_write_is_missed(
    crowded, sql, before_each_statement, measure, job
):
    crowded.configure(similarity=measure)
    sql("SET lock_timeout = '5s'")
    rng, expected = random.Random(0), truth.stored(sql)

    def read_and_write(statement):
        for side in ("user", "item"):
            assert sql(f"SELECT count(*) FROM cfdb.{side}_neighbors")[0][0] >= 6
        assert sql("SELECT * FROM cfdb.recommend('stranger', 1)")
        pair = f"u{rng.randrange(14)}", f"i{rng.randrange(8)}"
        if (kind := rng.random()) < 0.6:
            expected[pair] = rng.randint(1, 5)
            sql("SELECT cfdb.rate(%s, %s, %s)", [*pair, expected[pair]])
        elif kind < 0.8:
            expected.pop(pair, None)
            sql("SELECT cfdb.unrate(%s, %s)", pair)
        elif kind < 0.9:
            sql("SELECT cfdb.put_item(%s, weight => %s)", [pair[1], rng.randint(1, 3)])
        else:
            sql("SELECT cfdb.trust('u3', %s)", [rng.random() < 0.5])

    stop = before_each_statement(read_and_write)
    job(crowded)
    stop()
    assert crowded.check().problems == []
    sql("SELECT cfdb.refresh(1e12)")  # Task by task: a rebuild would hide one that was dropped.
    assert_exact(sql)
    found = truth.stored(sql)
    assert {pair: found[pair] for pair in found if "loaded" not in pair[0]} == expected


def test_users_forgotten_at_every_step_of_a_build_stay_forgotten(rec, sql, before_each_statement):
    rec.configure(k=2, write_budget=0, shilling_defense=True)
    rec.rate_many(two_tastes())
    rec.dismiss("p000", "i1")
    rec.trust("p001", False)
    rec.build()
    assert "_user_factors" in truth.tables_naming(sql, "p002")
    people, gone = (f"p{n:03}" for n in itertools.count()), []

    def forget_one(statement):
        if gone:
            served = "SELECT FROM cfdb.user_neighbors WHERE ARRAY[user_id, neighbor_id] && %s"
            assert not sql(served, [gone])
        gone.append(next(people))
        # Python's call waits for the upkeep lock, which this very thread may hold.
        if sql("SELECT lock_holder FROM cfdb.status") == [(None,)]:
            rec.forget(gone[-1])
        else:
            sql("SELECT cfdb.forget(%s)", gone[-1:])

    stop = before_each_statement(forget_one)
    rec.build()
    stop()
    rec.forget(gone[-1])
    assert 20 < len(gone) < 150
    assert not truth.tables_naming(sql, "|".join(gone))
    assert "_user_factors" in truth.tables_naming(sql, "p199")
    rec.refresh()
    assert rec.check().problems == []


@pytest.mark.parametrize("separator", [";", "; COMMIT; BEGIN;"], ids=["together", "apart"])
def test_a_user_who_returns_during_a_build_gets_nothing_of_their_past(
    rec, sql, monkeypatch, separator
):
    rec.load(frame(two_tastes()))
    assert "_user_factors" in truth.tables_naming(sql, "p002")
    find = models.find_gray_sheep

    def return_while_training(ratings):
        sql(
            f"BEGIN; SELECT cfdb.forget('p002'){separator} SELECT cfdb.rate('p002', 'i1', 3); COMMIT"
        )
        return find(ratings)

    monkeypatch.setattr(models, "find_gray_sheep", return_while_training)
    rec.build()
    assert "_user_factors" not in truth.tables_naming(sql, "p002")
    assert "_user_factors" in truth.tables_naming(sql, "p003")


def test_a_build_in_the_callers_transaction_beside_another(crowded, sql, connect):
    other, caller = connect(autocommit=False), connect(autocommit=False)
    other.execute("SELECT cfdb._lock_builds()")
    with ThreadPoolExecutor(1) as pool:
        building = pool.submit(Recommender(caller).build, False)
        eventually(lambda: sql(WAITING) == [(1,)])
        other.execute("SELECT cfdb.refresh()")
        other.commit()
        building.result()
    caller.commit()
    assert_exact(sql)


def test_builds_in_a_row_reuse_their_space(rec, sql):
    tables = ["_user_lists", "_user_holders", "_user_factors"]
    for table in tables:
        sql(f"ALTER TABLE cfdb.{table} SET (autovacuum_enabled = false)")
    sizes = "SELECT pg_table_size('cfdb.' || name) FROM unnest(%s::text[]) name"
    rec.load(frame(two_tastes()))
    rec.build()
    rec.build()
    settled = sql(sizes, [tables])
    for _ in range(6):
        rec.build()
    for (after,), (before,) in zip(sql(sizes, [tables]), settled, strict=True):
        assert after < 2.2 * before


def test_a_roles_statement_timeout_stops_no_load_or_rebuild(cfdb_url, sql, monkeypatch):
    execute = Link._execute

    def as_on_large_data(link, statement, *arguments):
        slow = statement.startswith("VACUUM") or "textsend(item_id)" in statement
        if slow and execute(link, "SHOW statement_timeout", None, False) != [("0",)]:
            raise QueryCanceled("canceling statement due to statement timeout")
        return execute(link, statement, *arguments)

    monkeypatch.setattr(Link, "_execute", as_on_large_data)
    monkeypatch.setattr(store, "BULK_ROWS", 1)
    with Recommender(make_conninfo(cfdb_url, options="-c statement_timeout=1min")) as rec:
        rec.configure(write_budget=0)
        rec.load(frame(two_tastes()))
        assert rec.status().model_age is not None
        rec.rate_many((user, item, 3) for user, item, _ in two_tastes()[::5])
        rec.refresh()
    assert_exact(sql)


def test_replacing_everything_leaves_nothing_of_the_old(crowded, sql):
    crowded.build()
    rows = [(f"new-{user}", f"new-{item}", rating) for user, item, rating in truth.crowd(seed=3)]
    crowded.load(frame(rows), mode="replace")
    assert len(truth.stored(sql)) == len(rows)
    assert_exact(sql)


@pytest.mark.parametrize(
    "activity", ["SELECT FROM cfdb.ratings", "SELECT cfdb.put_item('i1')", "SELECT"]
)
def test_a_first_load_takes_its_shortcut_only_if_no_one_is_in_the_way(
    rec, sql, connect, before_each_statement, monkeypatch, activity
):
    monkeypatch.setattr(store, "BULK_ROWS", 1)
    other, statements = connect(autocommit=False), []
    other.execute(activity)
    before_each_statement(statements.append)
    rec.load(frame(truth.crowd()), build=False)
    assert any("DROP INDEX cfdb" in each for each in statements) == (activity == "SELECT")
    other.execute(INSERT, ["new", "i1", 5])
    other.commit()
    rec.refresh()
    assert_exact(sql)


def test_two_first_loads_at_once(rec, sql, monkeypatch):
    monkeypatch.setattr(store, "BULK_ROWS", 1)
    rows = truth.crowd(30)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda part: rec.load(frame(part), build=False), [rows[20:], rows[::-1]]))
    rec.refresh()
    assert len(truth.stored(sql)) == len(rows)
    assert_exact(sql)
