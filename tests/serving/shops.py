"""A small shop in which user u likes the items of genre u % GENRES and dislikes the rest."""

import uuid
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd
import psycopg
import pytest

from cfdb import Recommender

USERS, ITEMS, GENRES = 160, 140, 4
METHODS = ["hybrid", "user", "item", "linear", "factors", "baseline"]
OPENING = pd.Timestamp("2020-01-01", tz="UTC")
DAYS = 500


@dataclass
class Shop:
    rec: Recommender
    connection: psycopg.Connection
    implicit: bool
    built: bool

    def sql(self, statement, parameters=None):
        statement = statement.replace("cfdb.", f"{self.rec.schema}.")
        cursor = self.connection.execute(statement, parameters)
        return None if cursor.description is None else cursor.fetchall()

    def history(self, user):
        return dict(self.sql("SELECT item_id, rating FROM cfdb.ratings WHERE user_id = %s", [user]))

    def is_personal(self, method):
        return method != "baseline" and (self.built or method not in ("linear", "factors"))

    def orders(self, method):
        """The options for each order that the method can rank in."""
        rates = not self.implicit and method != "linear"
        return [{"method": method, "rank_by": by} for by in ("relevance", "rating")[: 1 + rates]]


@contextmanager
def empty_shop(server, implicit=False, built=True):
    """In a schema of its own, for the caller to stock."""
    schema = f"shop_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        rec = Recommender(connection, schema)
        rec.migrate()
        try:
            yield Shop(rec, connection, implicit, built)
        finally:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")


def item(number):
    return f"i{number:03}"


def genre(item_id):
    return int(item_id[1:]) % GENRES


def day(number):
    return OPENING + pd.Timedelta(days=number)


def catalog(size=ITEMS):
    numbers = range(size)
    return pd.DataFrame(
        {
            "item_id": map(item, numbers),
            "title": [f"Volume {number}" for number in numbers],
            "tags": [[f"genre-{number % GENRES}"] for number in numbers],
            "created_at": OPENING,
        }
    )


def purchases(implicit):
    """Items with low numbers are rated more."""
    random = np.random.default_rng(0)
    own = np.arange(USERS)[:, None] % GENRES == np.arange(ITEMS) % GENRES
    chance = np.where(own, 1, 0.03 if implicit else 0.12) * np.linspace(0.75, 0.25, ITEMS)
    users, items = np.nonzero(random.random(own.shape) < chance)
    return pd.DataFrame(
        {
            "user_id": [f"u{user}" for user in users],
            "item_id": map(item, items),
            "rating": random.integers(1, 3, len(users)) + 3 * own[users, items],
            "rated_at": map(day, random.integers(DAYS, size=len(users))),
        }
    )


def ids(rows):
    return [row.item_id for row in rows]


def scores(rows):
    return {row.item_id: row.score for row in rows}


def assert_ordered(rows):
    assert rows == sorted(rows, key=lambda row: (-row.score, row.item_id))


def assert_explained(rec, user, rows, **options):
    for row in rows:
        parts = rec.explain(user, row.item_id, **options)
        assert sum(part.contribution for part in parts) == pytest.approx(row.score, abs=1e-8)
