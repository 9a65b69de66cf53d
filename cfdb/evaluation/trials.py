"""Compares settings on the same users."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cfdb.db.connection import Link
from cfdb.evaluation import metrics
from cfdb.evaluation.served import served_lists, served_predictions

# A smaller relative gain is not worth rebuilding the live neighbors for.
_LEAST_GAIN = 0.001
# The settings that play no part in ranking by relevance.
PREDICTION_ONLY = ("damping", "neighbor_damping")

# For each metric, every user's figures.
Outcome = dict[str, pd.DataFrame]


class Gain(NamedTuple):
    """The relative rise of nDCG plus the relative fall of RMSE."""

    value: float
    standard_error: float

    def exceeds(self, standard_errors: float) -> bool:
        return self.value > max(standard_errors * self.standard_error, _LEAST_GAIN)


@dataclass
class Panel:
    """The users on whom settings are measured."""

    test: pd.DataFrame
    method: str
    n: int
    metrics: tuple[str, ...]
    _rankings: dict[tuple[Any, ...], pd.DataFrame] = field(default_factory=dict)

    def measure(self, link: Link, settings: Mapping[str, Any]) -> Outcome:
        """`settings` are those now in force."""
        outcome = {}
        if "ndcg" in self.metrics:
            key = tuple(value for name, value in settings.items() if name not in PREDICTION_ONLY)
            if key not in self._rankings:
                lists = served_lists(link, self.test, self.method, self.n)
                self._rankings[key] = metrics.ranking_by_user(lists, self.test, self.n)
            outcome["ndcg"] = self._rankings[key]
        if "rmse" in self.metrics:
            predictions = served_predictions(link, self.test, self.method)
            outcome["rmse"] = metrics.errors_by_user(predictions, self.test)
        return outcome


def values(outcome: Outcome) -> dict[str, float]:
    found = {}
    if "ndcg" in outcome:
        found["ndcg"] = float(outcome["ndcg"]["ndcg"].mean())
    if "rmse" in outcome:
        totals = outcome["rmse"].sum()
        found["rmse"] = float(np.sqrt(totals["squared_error"] / totals["tested"]))
    return found


def gain(before: Outcome, after: Outcome) -> Gain:
    """Paired by user, which cancels the noise of who happens to be easy to serve."""
    parts = []
    # RMSE is a root, so it moves half as much as the squared errors.
    for metric, column, weight in (("ndcg", "ndcg", 1), ("rmse", "squared_error", -0.5)):
        if metric in before:
            old, new = before[metric][column], after[metric][column]
            parts.append(weight * (new - old) / (max(old.sum(), new.sum()) or 1))
    by_user = pd.concat(parts, axis=1).sum(axis=1)
    std = by_user.std() if len(by_user) > 1 else np.inf
    return Gain(float(by_user.sum()), float(std * np.sqrt(len(by_user))))
