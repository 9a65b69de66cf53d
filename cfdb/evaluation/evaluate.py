"""Scores the methods on held-out ratings."""

from dataclasses import dataclass

import pandas as pd

from cfdb.db.connection import Link
from cfdb.errors import InvalidInput
from cfdb.evaluation import metrics
from cfdb.evaluation.holdout import Holdout, Sizes, hold_out
from cfdb.evaluation.plan import Plan
from cfdb.evaluation.served import Report, predicts, served_lists, served_predictions
from cfdb.progress import stage
from cfdb.schema.settings import Settings


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    scores: pd.DataFrame  # method, metric, value, low, high (95%), baseline
    by_user: pd.DataFrame  # method, user_id, history and that user's part in each metric
    items: pd.DataFrame  # most rated first: title, raters, test_likes, times listed by each method
    plan: Plan
    settings: Settings
    sizes: Sizes
    liked_from: float
    sampled_users: int
    ranked_users: int  # those of the sample who have a relevant test rating

    @property
    def table(self) -> pd.DataFrame:
        """The values alone: a row for each method and a column for each metric."""
        return self._wide(self.scores["value"])

    @property
    def left_out_users(self) -> int:
        """Those who have no test rating or are set aside."""
        return self.sizes.users - self.sizes.testable_users

    def readable(self) -> pd.DataFrame:
        """A row for each metric, as text: each method's value and the margin of its interval."""
        value, low, high = (self.scores[name] for name in ("value", "low", "high"))
        margins = (high - value).combine(value - low, max)
        suffixes = margins.map(" ±{:.3f}".format).where(margins.notna(), "")
        cells = self._wide(value.map("{:.3f}".format) + suffixes).fillna("")
        return cells.T.rename_axis(index="metric", columns=None).reset_index()

    def summary(self) -> str:
        sizes = self.sizes
        return (
            f"{self.plan.split.capitalize()} split: {sizes.train_ratings:,} training and "
            f"{sizes.test_ratings:,} test ratings. Scored {self.sampled_users:,} of "
            f"{sizes.testable_users:,} users; left out {self.left_out_users:,} (no test rating, or "
            f"set aside).\nLists of {self.plan.n} are scored for the {self.ranked_users:,} with "
            "a held-out like. Intervals are 95%."
        )

    def __repr__(self) -> str:
        return f"{self.readable().to_string(index=False)}\n{self.summary()}"

    def _wide(self, cells: pd.Series) -> pd.DataFrame:
        wide = self.scores.assign(cell=cells).pivot(index="method", columns="metric", values="cell")
        order = self.scores.loc[self.scores["method"] == "baseline", "metric"]
        return wide.reindex(index=self.scores["method"].unique(), columns=list(order))


def evaluate(live: Link, plan: Plan, progress: bool) -> Evaluation:
    """The plan's methods include the baseline."""
    estimates, by_user = [], []
    with hold_out(live, plan, progress) as holdout:
        likes = holdout.test[holdout.test["relevant"]]
        if likes.empty and not predicts(holdout.settings, "baseline"):
            raise InvalidInput(
                "No held-out count is a like of an available item, so there is nothing to score. "
                "Load more, or lower liked_from."
            )
        items = holdout.catalog.assign(test_likes=_counts(likes, holdout))
        for method in plan.methods:
            with stage(f"Scoring {method}", progress) as report:
                found, users, lists = _score(holdout, method, plan.n, report)
            estimates += [(method, *each) for each in found]
            by_user.append(users.reset_index().assign(method=method))
            items[method] = _counts(lists, holdout)
    scores = pd.DataFrame(estimates, columns=["method", *metrics.Estimate._fields])
    baseline = scores[scores["method"] == "baseline"].set_index("metric")["value"]
    return Evaluation(
        scores.assign(baseline=scores["metric"].map(baseline)),
        pd.concat(by_user, ignore_index=True),
        items,
        plan,
        holdout.settings,
        holdout.sizes,
        holdout.liked_from,
        holdout.test["user_id"].nunique(),
        likes["user_id"].nunique(),
    )


def _counts(rows: pd.DataFrame, holdout: Holdout) -> pd.Series:
    return rows["item_id"].value_counts().reindex(holdout.catalog.index, fill_value=0)


def _score(
    holdout: Holdout, method: str, n: int, report: Report
) -> tuple[list[metrics.Estimate], pd.DataFrame, pd.DataFrame]:
    """The method's estimates, its figures by user and its lists."""
    test, estimates = holdout.test, []
    users = test.groupby("user_id")[["history"]].first()
    lists = served_lists(holdout.scratch, test, method, n, report)
    if test["relevant"].any():
        ranking = metrics.ranking_by_user(lists, test, n)
        estimates += [metrics.ratio(name, ranking[name]) for name in ranking.columns]
        users = users.join(ranking)
    if not lists.empty:
        estimates += metrics.list_estimates(lists, holdout.catalog["raters"], holdout.sizes.users)
    if predicts(holdout.settings, method):
        errors = metrics.errors_by_user(served_predictions(holdout.scratch, test, method), test)
        estimates += metrics.error_estimates(errors)
        users = users.join(errors)
    return estimates, users, lists
