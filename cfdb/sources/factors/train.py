"""Learns the factors and their weight in predictions, and stores them if they beat the baseline."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfdb.db import copy
from cfdb.db.connection import Link
from cfdb.feedback.snapshot import Snapshot
from cfdb.prediction.blend import RatingModel, learn_rating_model
from cfdb.sources.training import Store, Training, store_nothing

# With fewer, beating the baseline is luck.
_FEWEST_RATINGS = 1000
# Cost caps on disk. Past this many users, those with a short history get no stored vector. Theirs is
# refitted within each call, from a prior that is not their own, and predicts a little worse.
_MOST_USERS = 200_000
_LONG_HISTORY = 10  # From here up `shortfall` reads the stored vector.


def train(training: Training, report: Callable[[float], None]) -> Store:
    snapshot, settings = training.snapshot, training.settings
    ratings = training.ratings.without_caches()
    learn = partial(
        learn_rating_model,
        damping=settings["damping"],
        progress=report,
        item_neighbors=training.item_lists,
        neighbor_damping=settings["neighbor_damping"],
    )
    implied = snapshot.implied[~snapshot.set_aside[snapshot.everyone.users]]
    has_events = not ratings.implicit and bool(implied.any())
    model = learn(ratings.take(~implied) if has_events else ratings)
    # Where ratings are too few for factors, events can still give some that rank.
    if ranks_only := has_events and not (
        model.beats_baseline and np.sum(~implied) >= _FEWEST_RATINGS
    ):
        model = learn(replace(ratings.take(ratings.liked), implicit=True))
    return (
        partial(_store, training.link, snapshot, model, ranks_only)
        if model.beats_baseline
        else store_nothing
    )


def _stored_users(snapshot: Snapshot) -> NDArray[np.intp]:
    """Users set aside were not trained on; their vectors come from their live history."""
    counts = np.bincount(
        snapshot.everyone.users[~snapshot.implied], minlength=len(snapshot.set_aside)
    )
    is_kept = counts >= _LONG_HISTORY
    is_kept[np.argsort(-counts, kind="stable")[:_MOST_USERS]] = True
    return np.flatnonzero(is_kept & ~snapshot.set_aside)


def _store(link: Link, snapshot: Snapshot, model: RatingModel, ranks_only: bool) -> dict[str, Any]:
    factors = model.factors
    items, users = copy.texts(snapshot.item_ids), copy.texts(snapshot.user_ids)
    trained = _stored_users(snapshot)

    def item_fields(start: int, stop: int) -> list[copy.Field]:
        return [
            items[start:stop],
            copy.numbers(factors.item_offsets[start:stop]),
            copy.vectors(factors.item_vectors[start:stop]),
            copy.vectors(factors.item_variances[start:stop]),
            copy.numbers(np.linalg.norm(factors.item_vectors[start:stop, 1:], axis=1), ">f4"),
        ]

    def user_fields(start: int, stop: int) -> list[copy.Field]:
        rows = trained[start:stop]
        vectors, priors = factors.user_vectors[rows], factors.user_priors[rows]
        return [users.take(rows), copy.vectors(vectors), copy.vectors(priors)]

    copy.copy_rows(link, "cfdb._item_factors", len(items), 2000, item_fields)
    if not (snapshot.everyone.implicit or ranks_only):
        copy.copy_rows(link, "cfdb._user_factors", len(trained), 2000, user_fields)
    return {
        "ranks_only": ranks_only,
        "factor_rating": model.w_factors,
        "item_rating": model.w_item,
        "new_item_intercept": factors.new_item_offset,
        "new_item_vector": factors.new_item_vector.astype(np.float32).tolist(),
        "new_item_variances": factors.new_item_variance.astype(np.float32).tolist(),
        "precisions": factors.precision.tolist(),
        "rating_std": model.std,
        "new_user_vector": factors.new_user_vector.tolist(),
        "new_user_prior": factors.new_user_prior.tolist(),
        "new_user_precisions": factors.new_user_precision.tolist(),
    }
