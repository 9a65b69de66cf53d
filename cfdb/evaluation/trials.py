"""Compares settings on the same users."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cfdb.db.connection import Link
from cfdb.evaluation import metrics
from cfdb.evaluation.holdout import Holdout
from cfdb.evaluation.replay import case_lists
from cfdb.evaluation.scratch import undone
from cfdb.evaluation.served import served_predictions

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

    holdout: Holdout
    test: pd.DataFrame
    metrics: tuple[str, ...]
    _rankings: dict[tuple[Any, ...], pd.DataFrame] = field(default_factory=dict)

    @property
    def likes(self) -> pd.DataFrame:
        return self.test[(self.test["case"] >= 0) & ~self.test["repeat"]]

    @property
    def rated(self) -> pd.DataFrame:
        return self.test[self.test["rating"].notna()]

    def measure(self, link: Link, settings: Mapping[str, Any]) -> Outcome:
        """`settings` are those now in force."""
        outcome, plan = {}, self.holdout.plan
        if "ndcg" in self.metrics:
            idle = () if plan.ranks_by_rating else PREDICTION_ONLY
            key = tuple(value for name, value in settings.items() if name not in idle)
            if key not in self._rankings:
                with undone(link):
                    lists = case_lists(link, self.holdout, self.likes)
                self._rankings[key] = metrics.cases_by_user(lists, self.likes, plan.n)
            outcome["ndcg"] = self._rankings[key]
        if "rmse" in self.metrics:
            predictions = served_predictions(link, self.rated, plan.methods[0])
            outcome["rmse"] = metrics.errors_by_user(predictions, self.rated)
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
