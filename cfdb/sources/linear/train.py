"""Learns the item weights and the blend, and stores them if they beat the baseline."""

from collections.abc import Callable
from functools import partial
from typing import Any

from cfdb.db import copy
from cfdb.db.connection import Link
from cfdb.feedback.snapshot import Snapshot
from cfdb.neighbors.lists import item_weights, runs_in_sql
from cfdb.sources.linear.blend import BLEND, RankingModel, learn_ranking
from cfdb.sources.linear.neighborhood import Neighborhood
from cfdb.sources.linear.weights import LINEAR
from cfdb.sources.training import Store, Training


def train(training: Training, report: Callable[[float], None]) -> Store:
    link, snapshot, settings = training.link, training.snapshot, training.settings
    # Only SQL can run an agreement function, and a term that was not validated gets no weight.
    neighborhood = (
        None
        if runs_in_sql(settings)
        else Neighborhood(
            settings["similarity"],
            settings["k"],
            settings["shrinkage"],
            settings["min_similarity"],
            item_weights(link, snapshot),
        )
    )
    model = learn_ranking(training.ratings, neighborhood, report)
    return partial(_store, link, snapshot, model) if model.beats_baseline else dict


def _store(link: Link, snapshot: Snapshot, model: RankingModel) -> dict[str, Any]:
    names, weights = copy.texts(snapshot.item_ids), model.weights

    def fields(start: int, stop: int) -> list[copy.Field]:
        indptr = weights.indptr[start : stop + 1]
        return [
            names[start:stop],
            copy.number_arrays(weights.data, indptr, ">f4"),
            copy.text_arrays(names, weights.indices, indptr),
        ]

    copy.copy_rows(link, "cfdb._item_weights", len(names), 1000, fields)
    return {
        "max_history": BLEND.max_history,
        "signal_power": LINEAR.signal_power,
        "user_relevance": model.user,
        "popular_relevance": model.popular,
        "newcomer_relevance": model.newcomer,
    }
