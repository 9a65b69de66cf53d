"""What the caches should hold, from the public tables and the dense reference."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from tests import reference

MEASURES = ["cosine", "pearson", "adjusted_cosine", "jaccard", "agreement"]
CLOSENESS = """
    CREATE FUNCTION public.closeness(a float8, b float8) RETURNS float8
    LANGUAGE sql IMMUTABLE RETURN greatest(2 - abs(a - b), 0)"""
INSERT = "INSERT INTO cfdb.ratings (user_id, item_id, rating) VALUES (%s, %s, %s)"
WAITING = """SELECT count(*) FROM pg_stat_activity
             WHERE datname = current_database() AND wait_event_type = 'Lock'"""


def closeness(a, b):
    return np.maximum(2 - np.abs(a - b), 0)


def crowd(users=12, items=8, share=0.5, seed=0):
    rng = random.Random(seed)
    return [
        (f"u{user}", f"i{item}", rng.choice([1, 3, 4, 5]))
        for user in range(users)
        for item in range(items)
        if rng.random() < share
    ]


def frame(rows):
    return pd.DataFrame(rows, columns=["user_id", "item_id", "rating"])


def stored(sql):
    rows = sql("SELECT user_id, item_id, rating FROM cfdb.ratings")
    return {(user, item): rating for user, item, rating in rows}


def pending(sql):
    return sql("SELECT pending FROM cfdb.status")[0][0]


def _counted(sql, ratings):
    aside = {user for (user,) in sql("SELECT user_id FROM cfdb.user_stats WHERE NOT counted")}
    return {pair: rating for pair, rating in ratings.items() if pair[0] not in aside}


def assert_statistics(sql):
    everyone = stored(sql)
    counted = _counted(sql, everyone)
    mean = np.mean(list(counted.values())) if counted else None
    assert sql("SELECT n, mean FROM cfdb.global_stats") == [pytest.approx((len(counted), mean))]
    [(damping,)] = sql("SELECT damping FROM cfdb.settings")
    for axis, (side, ratings) in enumerate([("user", everyone), ("item", counted)]):
        given = {}
        for pair, rating in ratings.items():
            given.setdefault(pair[axis], []).append(rating)
        rows = sql(f"SELECT {side}_id, n, mean, bias FROM cfdb.{side}_stats")
        assert sorted(row[0] for row in rows) == sorted(given)
        for id, n, own_mean, bias in rows:
            assert n == len(given[id])
            assert abs(own_mean - sum(given[id]) / n) < 1e-9
            assert mean is None or abs(bias - (sum(given[id]) - n * mean) / (n + damping)) < 1e-9


def assert_lists(sql, sides=("user", "item")):
    [(k, measure, shrinkage, custom, least)] = sql(
        "SELECT k, similarity, shrinkage, agreement_function, min_similarity FROM cfdb.settings"
    )
    ratings = _counted(sql, stored(sql))
    users, items = (sorted({pair[axis] for pair in ratings}) for axis in (0, 1))
    dense = np.full((len(users), len(items)), np.nan)
    for (user, item), rating in ratings.items():
        dense[users.index(user), items.index(item)] = rating
    weights = dict(sql("SELECT item_id, weight FROM cfdb.items"))
    for side in sides:
        ids, rows = (users, dense) if side == "user" else (items, dense.T)
        weighed = [weights.get(item, 1) for item in items] if side == "user" else None
        agree = closeness if custom else np.equal
        scores = reference.similarities(rows, measure, shrinkage, weighed, agree)
        expected = [
            (ids[own], ids[other], score)
            for own, best in enumerate(reference.top_neighbors(scores, k))
            for other, score in best
            if score >= least
        ]
        found = sql(f"SELECT * FROM cfdb.{side}_neighbors ORDER BY 1, 3 DESC, 2")
        assert [row[:2] for row in found] == [row[:2] for row in expected]
        assert np.allclose([row[2] for row in found], [row[2] for row in expected], 0, 1e-5)


def assert_exact(sql):
    """Nothing is pending, and everything that holds then does."""
    assert sql("SELECT pending FROM cfdb.status") == [(0,)]
    assert_statistics(sql)
    assert_lists(sql)
    assert not sql(
        """SELECT user_id FROM cfdb.ratings EXCEPT SELECT user_id FROM cfdb.users
           UNION ALL (SELECT item_id FROM cfdb.ratings EXCEPT SELECT item_id FROM cfdb.items)
           UNION ALL (SELECT user_id FROM cfdb.user_stats LEFT JOIN cfdb.users USING (user_id)
                      WHERE counted <> coalesce(trusted, counted))"""
    )


def tables_naming(sql, pattern):
    """Searches the text of every row, so arrays and columns added later are covered too."""
    tables = [name for (name,) in sql("SELECT tablename FROM pg_tables WHERE schemaname = 'cfdb'")]
    search = "SELECT 1 FROM cfdb.{} whole WHERE whole::text ~ %s LIMIT 1"
    return {table for table in tables if sql(search.format(table), [pattern])}


def eventually(condition, pause=0.02):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)


@contextmanager
def workers(rec, count=1):
    stop = threading.Event()
    with ThreadPoolExecutor(count) as pool:
        running = [pool.submit(rec.run_worker, stop, 0.02) for _ in range(count)]
        try:
            yield
        finally:
            stop.set()
    for worker in running:
        worker.result()
