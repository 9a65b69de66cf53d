"""Builds a recommender from the training rows, and picks the cases that it is asked about."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfdb.db.connection import Link
from cfdb.evaluation.plan import Plan
from cfdb.evaluation.schedule import CASES_A_USER
from cfdb.evaluation.scratch import scratch_schema
from cfdb.evaluation.served import offered_items
from cfdb.evaluation.split import USER_DRAW, Sizes, split
from cfdb.progress import stage
from cfdb.schema.settings import Settings, read_settings
from cfdb.upkeep.build import build
from cfdb.upkeep.configure import configure

# Whether a row of the log, joined with the kinds, says that its user wanted the item.
_WANTED = """CASE WHEN kind IS NULL THEN value >= %(liked_from)s::float8
                  ELSE value > 0 AND coalesce(weight, 1) > 0 END"""

_SAMPLED_ROWS = f"""
    WITH chosen AS MATERIALIZED (
        SELECT DISTINCT {USER_DRAW} AS draw, user_id FROM cfdb.evaluation_log
        WHERE held AND user_id IS NOT NULL AND user_id <> ALL (%(set_aside)s::text[])
        ORDER BY draw LIMIT %(max_users)s)
    SELECT user_id, item_id, CASE WHEN kind IS NULL THEN value END, at AT TIME ZONE 'UTC', held,
           coalesce({_WANTED}, false), coalesce(weight < 0, false)
    FROM chosen JOIN cfdb.evaluation_log USING (user_id) LEFT JOIN cfdb.kinds USING (kind)
    ORDER BY draw, user_id, at, seq, item_id"""

LONGEST_WINDOW_DAYS = 30
_TIMELINE = f"""
    SELECT at AT TIME ZONE 'UTC', CASE WHEN {_WANTED} THEN item_id END, held
    FROM cfdb.evaluation_log LEFT JOIN cfdb.kinds USING (kind)
    WHERE at >= (SELECT min(at) - interval '{24 * LONGEST_WINDOW_DAYS} hours'
                 FROM cfdb.evaluation_log WHERE held)
    ORDER BY at"""

_CATALOG = """
    SELECT item_id, title, coalesce(n, 0)
    FROM cfdb.evaluation_items FULL JOIN (
        SELECT item_id, count(DISTINCT user_id) FILTER (WHERE NOT held) AS n
        FROM cfdb.evaluation_log GROUP BY item_id
    ) users USING (item_id)
    WHERE available IS NOT FALSE ORDER BY 3 DESC, 1"""


@dataclass(frozen=True)
class Holdout:
    plan: Plan
    scratch: Link
    settings: Settings
    sizes: Sizes
    liked_from: float
    # The test rows of the sampled users, who are in random order: user_id, history (their training
    # rows), item_id, rating (NaN for an event), at, relevant (a like that a list could hold), repeat,
    # and case, which numbers the relevant rows that one list should find and is -1 for the others.
    test: pd.DataFrame
    # By sampled user, oldest first: item_id, at and wanted of the rows that can be in their history.
    pasts: dict[str, pd.DataFrame]
    catalog: pd.DataFrame  # the items that a list could hold, most rated first: title, raters
    # For a replay, everyone's latest rows in order: at, item_id (null unless wanted) and held.
    timeline: pd.DataFrame | None


@contextmanager
def hold_out(live: Link, plan: Plan, progress: bool, user_share: float = 1) -> Iterator[Holdout]:
    """With `user_share`, only that share of the users is copied at all."""
    # Views are read first: a lock on one, held to the end, would stall a migration.
    live.call("SELECT cfdb._require_every_row()")
    settings, offered = read_settings(live), offered_items(live, plan)
    set_aside = [
        user for (user,) in live.call("SELECT user_id FROM cfdb.user_stats WHERE NOT counted")
    ]
    with scratch_schema(live, plan.scratch_schema) as scratch:
        with stage("Copying the data", progress):
            configure(scratch, json.dumps({**settings, "event_retention": None}))
            sizes = split(live, scratch, plan, set_aside, user_share)
        # A ranker that has learned what comes next would be judged on what was left out anywhere.
        build(scratch, learn=plan.needs_models, use_times=plan.split == "time", progress=progress)

        liked_from = plan.liked_from
        if liked_from is None:
            liked_from = scratch.value("SELECT liked_from FROM cfdb._overview")
        catalog = pd.DataFrame(scratch.rows(_CATALOG), columns=["item_id", "title", "raters"])
        catalog = catalog.set_index("item_id")
        if offered is not None:
            catalog = catalog[catalog.index.isin(offered)]
        sample = {"seed": plan.seed, "set_aside": set_aside, "max_users": plan.max_users}
        rows = _frame(
            scratch.rows(_SAMPLED_ROWS, {"liked_from": liked_from, **sample}),
            ["user_id", "item_id", "rating", "at", "held", "wanted", "against"],
        ).astype({"rating": float})
        rows["history"] = (~rows["held"]).groupby(rows["user_id"]).transform("sum")
        rows["relevant"] = rows["wanted"] & rows["item_id"].isin(catalog.index)
        timeline = None
        if plan.replays:
            test = _moments_as_cases(rows, plan)
            recent = scratch.rows(_TIMELINE, {"liked_from": liked_from})
            timeline = _frame(recent, ["at", "item_id", "held"])
        else:
            test, rows = _users_as_cases(rows, scratch), rows[~rows["held"]]
        pasts = {str(user): own for user, own in rows.groupby("user_id")}
        yield Holdout(plan, scratch, settings, sizes, liked_from, test, pasts, catalog, timeline)


def _frame(rows: list[tuple[object, ...]], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=columns).astype({"at": "datetime64[us]"})


def _users_as_cases(rows: pd.DataFrame, scratch: Link) -> pd.DataFrame:
    """One row for each held-out pair. Its rating speaks for it, whatever its events say."""
    test = rows[rows["held"]]
    pair = [test["user_id"], test["item_id"]]
    rated = test["rating"].notna()
    speaks = rated | ~rated.groupby(pair).transform("any")
    liked = (test["relevant"] & speaks).groupby(pair).transform("any")
    liked &= ~(test["against"] & speaks).groupby(pair).transform("any")
    dismissed = scratch.rows(
        "SELECT user_id, item_id FROM cfdb.dismissals WHERE user_id = ANY (%s)",
        [test["user_id"].unique().tolist()],
    )
    liked &= ~pd.MultiIndex.from_arrays(pair).isin(dismissed)
    case = np.where(liked, pd.factorize(test["user_id"])[0], -1)
    test = test.assign(relevant=liked, repeat=False, case=case)
    return test[speaks].drop_duplicates(["user_id", "item_id"])


def _moments_as_cases(rows: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    """A case is all that a user wanted at one moment, such as an order. Users take turns in the draw."""
    repeat = rows["at"] > rows.groupby(["user_id", "item_id"])["at"].transform("min")
    # A review of what one has bought is no wish to have it again.
    relevant = rows["relevant"] & ~(repeat & rows["rating"].notna())
    test = rows.assign(repeat=repeat, relevant=relevant)[rows["held"]]
    test["case"] = test.groupby(["user_id", "at"], sort=False).ngroup().where(test["relevant"], -1)
    moments = test[test["relevant"]].drop_duplicates("case").sample(frac=1, random_state=plan.seed)
    turns = moments.groupby("user_id").cumcount().sort_values(kind="stable")
    drawn = turns[turns < CASES_A_USER].iloc[: max(plan.cases, moments["user_id"].nunique())]
    return test.assign(case=test["case"].where(test["case"].isin(test["case"][drawn.index]), -1))
