"""`trending` with `kind` or `days` is a plain count."""

import math

import pytest

from cfdb import InvalidInput
from tests.serving.shops import day

# Rows of user, item, kind, value, day and basket. The latest is of day 100.
EVENTS = [
    *((user, "tent", "purchase", 1, 100, None) for user in ("ada", "ada", "bob")),
    *((None, "tent", "purchase", 1, 99, basket) for basket in ("g1", "g1", "g2")),
    ("cy", "pallet", "purchase", 5000, 99, None),
    ("ada", "stove", "purchase", 2, 95, None),
    ("ada", "stove", "return", 1, 96, None),
    ("bob", "stove", "purchase", 2, 95, None),
    ("bob", "stove", "purchase", -2, 96, None),
    *((f"u{user}", "sled", "purchase", 1, 80, None) for user in range(5)),
    *((f"u{user}", "map", "view", 1, 98, None) for user in range(3)),
    ("ada", "pegs", "dislike", 1, 98, None),
]


def test_bestsellers_count_the_users_of_the_latest_days(rec):
    assert rec.trending(kind="purchase") == []
    rec.track_many([(*event[:4], day(event[4]), event[5]) for event in EVENTS])
    rec.rate_many([("dee", "map", 5, day(97)), ("eve", "map", 1, day(97))])

    def counts(**options):
        return [row[:2] for row in rec.trending(**options)]

    week = [("tent", 4), ("pallet", 1), ("stove", 1)]
    assert counts(kind="purchase") == week
    assert counts(kind="purchase", days=30) == [("sled", 5), *week]
    assert counts(kind="purchase", days=0.5) == [("tent", 2)]
    assert counts(kind="view") == [("map", 3)]
    assert counts(kind="unheard of") == []
    assert counts(days=7) == [("map", 4), *week]
    rec.trust("cy", False)
    rec.refresh()
    assert counts(kind="purchase") == [("tent", 4), ("stove", 1)]

    for name, bad in [("days", 0), ("days", math.nan), ("days", "7"), ("kind", ""), ("kind", 5)]:
        with pytest.raises(InvalidInput, match=name):
            rec.trending(**{name: bad})
