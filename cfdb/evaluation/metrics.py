"""The metrics, user by user, and their confidence intervals. Frames in, frames out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from cfdb.numeric.matrices import Floats
from cfdb.numeric.validation import ndcg

# Standard errors on each side of a 95% interval.
Z = 1.96
_RESAMPLES = 300
_SHARES = ("ndcg", "recall", "precision", "coverage", "filler")


class Estimate(NamedTuple):
    metric: str
    value: float
    low: float
    high: float


def ranking_by_user(lists: pd.DataFrame, test: pd.DataFrame, n: int) -> pd.DataFrame:
    """A row for each user with a relevant test rating. An empty list scores 0."""
    relevant = test.loc[test["relevant"], ["user_id", "item_id"]]
    wanted = relevant.groupby("user_id").size()
    hits = lists.merge(relevant, on=["user_id", "item_id"])
    owners = wanted.index.get_indexer(pd.Index(hits["user_id"]))
    gain = ndcg(owners, hits["rank"].to_numpy(int) - 1, wanted.to_numpy(), n)
    found = np.bincount(owners, minlength=len(wanted))
    return pd.DataFrame({"ndcg": gain, "recall": found / wanted, "precision": found / n})


def cases_by_user(lists: pd.DataFrame, cases: pd.DataFrame, n: int) -> pd.DataFrame:
    """Each user's mean over their cases. Both frames have the column `case`."""
    wanted = cases.drop_duplicates(["case", "item_id"])
    scores = ranking_by_user(
        lists.assign(user_id=lists["case"]), wanted.assign(user_id=wanted["case"]), n
    )
    owners = wanted.groupby("case")["user_id"].first()
    return scores.assign(hit=scores["recall"] > 0).groupby(owners).mean()


def errors_by_user(predictions: Floats, test: pd.DataFrame) -> pd.DataFrame:
    errors = test["rating"] - predictions
    terms = pd.DataFrame({"tested": 1, "squared_error": errors**2, "absolute_error": errors.abs()})
    return terms.groupby(test["user_id"]).sum()


def estimate(metric: str, users: int, statistic: Callable[[Floats], float]) -> Estimate:
    """`statistic` takes how often each user counts. Users are resampled whole, since one
    person's ratings are not independent."""
    value = statistic(np.ones(users))
    if users < 2:
        return Estimate(metric, value, np.nan, np.nan)
    random = np.random.default_rng(0)
    draws = (random.integers(users, size=users) for _ in range(_RESAMPLES))
    margin = Z * np.std(
        [statistic(np.bincount(draw, minlength=users).astype(float)) for draw in draws]
    )
    ceiling = 1.0 if metric in _SHARES else np.inf
    return Estimate(metric, value, max(value - margin, 0.0), min(value + margin, ceiling))


def ratio(
    metric: str, sums: pd.Series, counts: pd.Series | None = None, power: float = 1
) -> Estimate:
    """The total of `sums` over that of `counts`, which is one a user unless given."""
    above = sums.to_numpy(float)
    below = np.ones(len(sums)) if counts is None else counts.to_numpy(float)
    return estimate(metric, len(sums), lambda times: (times @ above / (times @ below)) ** power)


def error_estimates(errors: pd.DataFrame) -> list[Estimate]:
    return [
        ratio("rmse", errors["squared_error"], errors["tested"], 0.5),
        ratio("mae", errors["absolute_error"], errors["tested"]),
    ]


def list_estimates(lists: pd.DataFrame, raters: pd.Series, population: int) -> list[Estimate]:
    """Coverage, novelty and filler. `raters` counts each catalog item's training ratings."""
    owners, users = pd.factorize(lists["user_id"])
    items = raters.index.get_indexer(pd.Index(lists["item_id"]))
    listed = pd.factorize(items)[0]

    def coverage(times: Floats) -> float:
        return np.count_nonzero(np.bincount(listed, times[owners])) / len(raters)

    bits = np.log2((population + 1) / (raters.to_numpy(float)[items] + 1))
    terms = pd.DataFrame({"rows": 1, "bits": bits, "filler": lists["source"] == "baseline"})
    sums = terms.groupby(owners).sum()
    return [
        estimate("coverage", len(users), coverage),
        ratio("novelty", sums["bits"], sums["rows"]),
        ratio("filler", sums["filler"], sums["rows"]),
    ]
