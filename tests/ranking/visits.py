"""A log in which people walk along a shelf: item k is mostly followed by item k + 1."""

import numpy as np
import pandas as pd

from tests.serving import shops

OPENING = pd.Timestamp("2024-01-01", tz="UTC")
ITEMS = 300
COLORS = ["red", "green", "blue", "black", "white", "amber"]


def item(number):
    return f"i{number % ITEMS:03}"


def catalog():
    numbers = range(ITEMS)
    return shops.catalog(ITEMS)[["item_id"]].assign(
        title=[f"{COLORS[k % 6]} series{k // 6} {'large ' * (k % 4 == 0)}" for k in numbers],
        tags=[[f"aisle {k // 43}"] for k in numbers],
    )


def visits(count=700, users=250, seed=0):
    """One visit an hour. Some end in a basket, and some go back to an item."""
    rng, rows = np.random.default_rng(seed), []
    for visit in range(count):
        user, number = f"u{rng.integers(users)}", rng.integers(ITEMS)
        at = OPENING + pd.Timedelta(hours=visit)
        for _ in range(rng.integers(2, 9)):
            kind = rng.choice(["view", "cart", "dislike"], p=[0.8, 0.17, 0.03])
            at += pd.Timedelta(seconds=int(rng.integers(5, 200)))
            rows.append((user, item(number), kind, at, None))
            number += rng.choice([1, 2, -1, 40], p=[0.75, 0.1, 0.1, 0.05])
        if rng.random() < 0.3:
            at += pd.Timedelta(minutes=1)
            rows += [(user, item(number + k), "purchase", at, f"b{visit}") for k in (0, 7)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "kind", "happened_at", "basket_id"])
