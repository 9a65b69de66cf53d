"""Learns the item weights, and stores them if they beat the baseline."""

from collections.abc import Callable
from typing import Any

from cfdb.sources.linear.validation import VALIDATION, LinearModel, validate
from cfdb.sources.training import Store, Training, store_nothing


def past_model(training: Training) -> LinearModel | None:
    return validate(training.replay.trial, bool(training.timed)) if training.replay else None


def train(training: Training, report: Callable[[float], None]) -> Store:
    past = training.once(past_model)
    if past is None or training.replay is None:
        return store_nothing
    report(0.6)
    model = past.refitted(training.wide_ratings, len(training.replay.past))

    def store() -> dict[str, Any]:
        training.store_links("_item_weights", model.weights)
        return {"max_history": VALIDATION.max_history, "signal_power": model.power}

    return store
