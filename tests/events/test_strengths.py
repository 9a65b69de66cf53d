"""Random mixes of events and ratings, against the documented formula in naive Python."""

import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import psycopg
import pytest

from tests import reference
from tests.writes.truth import assert_statistics, eventually, workers

WEIGHTS = {"view": 1, "cart": 3, "like": 6, "purchase": 6, "dislike": -12, "odd": 1}


def strength(events, weights, implicit, bottom, top):
    purchases = [value for kind, value in events if kind == "purchase" and value > 0]
    returned = sum(
        abs(value)
        for kind, value in events
        if kind == "return" or (kind == "purchase" and value < 0)
    )
    weight = sum(
        weights[kind] for kind, value in events if kind not in ("purchase", "return") and value
    )
    if purchases:
        weight += weights["purchase"] * len(purchases) * max(1 - returned / sum(purchases), 0)
    if implicit or weight == 0:
        return weight if weight > 0 else None
    place = 1 - 0.25 / weight if weight >= 1 else max(0.25 + 0.5 * weight, 0)
    return bottom + place * (top - bottom)


def assert_neighbors(rec, sql):
    settings, pairs = rec.settings(), {}
    weights = WEIGHTS | dict(sql("SELECT kind, weight FROM cfdb.kinds"))
    for user, item, *event in sql("SELECT user_id, item_id, kind, value FROM cfdb.events"):
        pairs.setdefault((user, item), []).append(event)
    scale = settings["feedback"] == "implicit", *(settings["scale"] or (1, 5))
    strengths = {
        pair: strength(events, weights, *scale) for pair, events in pairs.items() if pair[0]
    }
    strengths |= {
        row[:2]: row[2] for row in sql("SELECT user_id, item_id, rating FROM cfdb.ratings")
    }
    table = pd.Series(strengths, dtype=float).dropna().unstack()
    for side, rows in (("user", table), ("item", table.T)):
        alike = reference.similarities(rows, settings["similarity"], settings["shrinkage"])
        due = {
            (rows.index[own], rows.index[other]): alike[own, other]
            for own, other in zip(*np.nonzero(alike > 2e-6), strict=True)
            if own != other
        }
        stored = sql(f"SELECT * FROM cfdb.{side}_neighbors WHERE similarity > 2e-6")
        assert {row[:2]: row[2] for row in stored} == pytest.approx(due, abs=1e-5)
    assert rec.check().problems == []


def write(rng, run):
    user, other = (f"u{rng.randrange(6)}" for _ in range(2))
    item, twin = (f"i{rng.randrange(7)}" for _ in range(2))
    kind, value = rng.choice([*WEIGHTS, "purchase", "return"]), rng.choice([1, 1, 2, -1, 0])
    insert = "INSERT INTO cfdb.events (user_id, item_id, kind, value) VALUES (%s, %s, %s, %s)"
    statement, parameters = rng.choice(
        [
            *[(insert, [rng.choice([user] * 9 + [None]), item, kind, value])] * 20,
            *[("SELECT cfdb.rate(%s, %s, %s)", [user, item, rng.randint(1, 5)])] * 4,
            ("SELECT cfdb.unrate(%s, %s)", [user, item]),
            ("DELETE FROM cfdb.events WHERE user_id = %s AND kind = %s", [user, kind]),
            (
                "UPDATE cfdb.events SET kind = %s WHERE (user_id, item_id) = (%s, %s)",
                [kind, user, item],
            ),
            rng.choice(
                [
                    ("SELECT cfdb.forget(%s)", [user]),
                    ("SELECT cfdb.merge_users(%s, %s)", [user, other]),
                    ("SELECT cfdb.merge_items(%s, %s)", [item, twin]),
                    ("SELECT cfdb.delete_item(%s)", [item]),
                    ("SELECT cfdb.put_kind('cart', %s)", [rng.choice([0.5, -0.25, 3])]),
                ]
            ),
        ]
    )
    run(statement, parameters)


@pytest.mark.parametrize("earlier_events", [0, 1000])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"feedback": "implicit"},
        {"scale": (0, 10), "similarity": "pearson"},
        {"similarity": "adjusted_cosine"},
    ],
    ids=str,
)
def test_neighbors_follow_the_documented_strengths(rec, sql, settings, earlier_events):
    rng = random.Random(earlier_events + len(str(settings)))
    rec.configure(**settings)
    sql("SELECT setval('cfdb.events_seq_seq', %s + 1)", [earlier_events])
    for step in range(1, 181):
        write(rng, sql)
        if step % 15 == 0:
            assert rec.check().problems == []
            assert_statistics(sql)
            assert [(rec.status().events,)] == sql("SELECT count(*) FROM cfdb.events")
        if step % 45 == 0:
            rng.choice([rec.refresh, lambda: sql("SELECT cfdb.refresh()")])()
            rec.refresh()
            assert_neighbors(rec, sql)
    sql("TRUNCATE cfdb.events")
    rec.refresh()
    assert_neighbors(rec, sql)


def test_writers_beside_a_worker_that_is_killed(cfdb_url, rec, sql):
    sql("SELECT setval('cfdb.events_seq_seq', 1000)")
    done = threading.Event()

    def writer(seed):
        rng = random.Random(seed)
        with psycopg.connect(cfdb_url, autocommit=True, application_name="writer") as connection:
            for _ in range(250):
                with contextlib.suppress(psycopg.errors.DeadlockDetected):  # as on plain tables
                    write(rng, connection.execute)

    def killer():
        while not done.wait(0.15):
            sql("""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                   WHERE datname = current_database() AND state = 'active' AND pid <> pg_backend_pid()
                     AND application_name <> 'writer' AND backend_type = 'client backend'""")

    with workers(rec), ThreadPoolExecutor(5) as pool:
        eventually(lambda: rec.status().worker_running)
        killing = pool.submit(killer)
        try:
            list(pool.map(writer, range(4)))
        finally:
            done.set()
        killing.result()
    rec.refresh()
    rec.refresh()
    assert rec.status().pending == 0
    assert_neighbors(rec, sql)


def test_an_event_waits_for_no_one(rec, sql, connect):
    rec.track("ada", "tent")
    open_writer = connect(autocommit=False)
    open_writer.execute(
        "SELECT cfdb.track('ada', 'tent'), cfdb.put_item('tent', 'Tent'), cfdb.refresh()"
    )
    sql("SET lock_timeout = '200ms'; SELECT cfdb.track('ada', 'tent', 'purchase')")
    open_writer.rollback()
    rec.refresh()
    assert (rec.status().events, rec.check().problems) == (2, [])
