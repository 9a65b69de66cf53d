"""Ratings for the detectors' tests: a generated crowd with tastes, and the real sets."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import datasets
from cfdb.numeric.ratings import Ratings

DATA = Path(__file__).parents[3] / "shared" / "data"


def crowd(seed=0, users=500, items=400, genres=6):
    """Each user prefers famous items and one genre, and rates by quality and that genre."""
    rng = np.random.default_rng(seed)
    genre, quality = rng.integers(genres, size=items), rng.normal(3, 0.8, items)
    frames = []
    for user in range(users):
        favored = genre == rng.integers(genres)
        appeal = (1 + 9 * favored) / (np.arange(items) + 10)
        chosen = rng.choice(items, rng.integers(20, 60), replace=False, p=appeal / appeal.sum())
        stars = np.clip(np.round(rng.normal(quality + 0.5 * favored, 0.6)[chosen]), 1, 5)
        frames.append(frame(f"user-{user}", [f"item-{item}" for item in chosen], stars))
    return pd.concat(frames, ignore_index=True)


def frame(users, items, values):
    return pd.DataFrame({"user_id": users, "item_id": items, "rating": values})


def indexed(ratings, implicit=False, item_ids=None):
    """The frame as Ratings, with the user ids and item ids in index order."""
    users, user_ids = pd.factorize(ratings["user_id"], sort=True)
    item_ids = pd.Index(sorted(set(ratings["item_id"])) if item_ids is None else item_ids)
    items = item_ids.get_indexer(ratings["item_id"])
    values = ratings["rating"].to_numpy(float)
    shape = len(user_ids), len(item_ids)
    ends = (values.min(), values.max()) if len(values) else ()
    arrays = Ratings(users.astype(np.int32), items.astype(np.int32), values, shape, implicit, *ends)
    return arrays, user_ids, item_ids


def real(name):
    if not (DATA / name).is_dir():
        pytest.skip(f"{name} is not in {DATA}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFDB_DATA", str(DATA))
        return datasets.load(name)
