"""Scores the methods on held-out ratings and events."""

from dataclasses import dataclass

import pandas as pd

from cfdb.db.connection import Link
from cfdb.errors import InvalidInput
from cfdb.evaluation import comparison, metrics
from cfdb.evaluation.holdout import Holdout, hold_out
from cfdb.evaluation.plan import Plan
from cfdb.evaluation.replay import build_count, case_lists
from cfdb.evaluation.rivals import Rivals
from cfdb.evaluation.served import predicts, served_predictions
from cfdb.evaluation.split import Sizes, with_split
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
    ranked_users: int  # those of the sample who wanted a new item
    # For new items and repeats, each method and rival: part, list, rival, users, hit_rate, ndcg, low,
    # high, and the first method's lead, lead_low, lead_high.
    comparison: pd.DataFrame
    cases: int
    builds: int

    @property
    def verdict(self) -> str:
        """Whether the first method beats the simple rivals beyond chance."""
        found = comparison.verdict(self.comparison, self.plan)
        if (
            self.plan.replays
            and self.settings["feedback"] == "implicit"
            and self.sizes.test_ratings
        ):
            found += (
                " A count keeps only its latest time, so repeats pass for new items here, which "
                "flatters cfdb. Store events for a true replay."
            )
        return found.strip()

    def beside_rivals(self) -> pd.DataFrame:
        """The first method and the simple rivals, as text."""
        return comparison.readable(self.comparison, self.plan)

    @property
    def table(self) -> pd.DataFrame:
        """The values alone: a row for each method and a column for each metric."""
        return self._wide(self.scores["value"])

    @property
    def left_out_users(self) -> int:
        """Those who have no test row or are set aside."""
        return self.sizes.users - self.sizes.testable_users

    def readable(self) -> pd.DataFrame:
        """A row for each metric, as text: each method's value and the margin of its interval."""
        value, low, high = (self.scores[name] for name in ("value", "low", "high"))
        margins = (high - value).combine(value - low, max)
        suffixes = margins.map(" ±{:.3f}".format).where(margins.notna(), "")
        cells = self._wide(value.map("{:.3f}".format) + suffixes).fillna("")
        return cells.T.rename_axis(index="metric", columns=None).reset_index()

    def summary(self) -> str:
        sizes, plan = self.sizes, self.plan
        ratings, events = (
            sizes.train_ratings + sizes.test_ratings,
            sizes.train_events + sizes.test_events,
        )
        rows = " and ".join(["ratings"] * bool(ratings) + ["events"] * bool(events))
        lists = f"Lists of {plan.n} are scored for the {self.ranked_users:,} with a held-out like."
        if plan.replays:
            lists = (
                f"The test rows were replayed in order, with {self.builds} build{'s' * (self.builds > 1)}"
                f". Lists of {plan.n} were asked for just before {self.cases:,} of their moments."
            )
        return (
            f"{str(plan.split).capitalize()} split: {sizes.train_ratings + sizes.train_events:,} "
            f"training and {sizes.test_ratings + sizes.test_events:,} test {rows}. Scored "
            f"{self.sampled_users:,} of {sizes.testable_users:,} users; left out "
            f"{self.left_out_users:,} (nothing held out, or set aside).\n{lists} Intervals are 95%."
        )

    def __repr__(self) -> str:
        tables = [each for each in (self.readable(), self.beside_rivals()) if not each.empty]
        texts = [each.to_string(index=False) for each in tables]
        return "\n\n".join([*texts, f"{self.summary()}\n{self.verdict}".strip()])

    def _wide(self, cells: pd.Series) -> pd.DataFrame:
        wide = self.scores.assign(cell=cells).pivot(index="method", columns="metric", values="cell")
        order = self.scores.loc[self.scores["method"] == "baseline", "metric"]
        return wide.reindex(index=self.scores["method"].unique(), columns=list(order))


def evaluate(live: Link, plan: Plan, progress: bool) -> Evaluation:
    """The plan's methods include the baseline."""
    plan = with_split(live, plan)
    with hold_out(live, plan, progress) as holdout:
        test, builds = holdout.test, build_count(holdout)
        cases, rated = test[test["case"] >= 0], test[test["rating"].notna()]
        predicting = [
            each for each in plan.methods if predicts(holdout.settings, each) and len(rated)
        ]
        if cases.empty and not predicting:
            raise InvalidInput(
                "Nothing held out is a like of an item that a list could hold, so there is nothing to "
                "score. Load more, lower liked_from or loosen the filters."
            )
        with stage("Predicting ratings", progress and bool(predicting)):
            errors = {
                each: metrics.errors_by_user(
                    served_predictions(holdout.scratch, rated, each), rated
                )
                for each in predicting
            }
        rivals = (
            None if holdout.timeline is None else Rivals(holdout.timeline, holdout.catalog, plan)
        )
        with stage("Replaying" if plan.replays else "Scoring lists", progress) as report:
            lists = case_lists(holdout.scratch, holdout, test, builds, rivals, report)

    likes = cases[~cases["repeat"]]
    new = lists[~lists["repeat"]].merge(likes[["case", "user_id"]].drop_duplicates())
    items, estimates, by_user = holdout.catalog.assign(test_likes=_counts(likes, holdout)), [], []
    for method in plan.methods:
        own = new[new["method"] == method]
        found, users = _score(holdout, own, likes, errors.get(method))
        estimates += [(method, *each) for each in found]
        by_user.append(users.reset_index().assign(method=method))
        items[method] = _counts(own, holdout)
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
        test["user_id"].nunique(),
        likes["user_id"].nunique(),
        comparison.compare(lists, test, plan),
        cases["case"].nunique(),
        builds,
    )


def _counts(rows: pd.DataFrame, holdout: Holdout) -> pd.Series:
    return rows["item_id"].value_counts().reindex(holdout.catalog.index, fill_value=0)


def _score(
    holdout: Holdout, lists: pd.DataFrame, likes: pd.DataFrame, errors: pd.DataFrame | None
) -> tuple[list[metrics.Estimate], pd.DataFrame]:
    """One method's estimates, and its figures by user."""
    users, estimates = holdout.test.groupby("user_id")[["history"]].first(), []
    if not likes.empty:
        ranking = metrics.cases_by_user(lists, likes, holdout.plan.n).drop(columns="hit")
        estimates += [metrics.ratio(name, ranking[name]) for name in ranking.columns]
        users = users.join(ranking)
    if not lists.empty:
        estimates += metrics.list_estimates(lists, holdout.catalog["raters"], holdout.sizes.users)
    if errors is not None:
        estimates += metrics.error_estimates(errors)
        users = users.join(errors)
    return estimates, users
