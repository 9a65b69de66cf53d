"""Builds a recommender from the training ratings, and keeps the test ratings out of it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pandas as pd

from cfdb.db.connection import Link
from cfdb.db.names import quoted
from cfdb.errors import InvalidInput
from cfdb.evaluation.plan import Plan
from cfdb.evaluation.scratch import scratch_schema
from cfdb.progress import stage
from cfdb.schema.settings import Settings, read_settings
from cfdb.upkeep.build import build
from cfdb.upkeep.configure import configure

# Hashes make every draw depend on the ids and the seed alone, not on the order of the rows.
_USER_DRAW = "hashtextextended(user_id, %(seed)s)"
_PAIR_DRAW = f"hashtextextended(item_id, {_USER_DRAW})"

# The ratings that compete with each other, and the order in which they are held out.
_WINDOWS = {
    "random": ("", _PAIR_DRAW),
    "per-user": ("PARTITION BY user_id", _PAIR_DRAW),
    "time": ("", "rated_at DESC"),
}

# One statement, so that both halves come from one snapshot. Ties stay together, and the last
# ratings in the order always train.
_SPLIT = """
    WITH marked AS MATERIALIZED (
        SELECT user_id, item_id, rating, rated_at,
               rank() OVER queue - 1 < %(share)s::numeric * count(*) OVER rivals
               AND cume_dist() OVER queue < 1 AS held
        FROM cfdb.ratings WHERE ({draw} & 1048575) < 1048576 * %(user_share)s::float8
        WINDOW rivals AS ({rivals}), queue AS (rivals ORDER BY {order})
    ), stored AS (
        INSERT INTO {scratch}.ratings (user_id, item_id, rating, rated_at)
        SELECT user_id, item_id, rating, rated_at FROM marked WHERE NOT held ORDER BY 1, 2
    ), people AS MATERIALIZED (
        SELECT user_id, count(*) FILTER (WHERE NOT held) AS history,
               count(*) FILTER (WHERE held) AS tests,
               bool_or(held) AND user_id <> ALL (%(set_aside)s::text[]) AS testable
        FROM marked GROUP BY user_id
    ), chosen AS (
        SELECT user_id, history FROM people WHERE testable ORDER BY {draw} LIMIT %(max_users)s)
    SELECT sizes.*, user_id, history, item_id, rating
    FROM (SELECT sum(history)::bigint, sum(tests)::bigint, count(*), count(*) FILTER (WHERE testable)
          FROM people) sizes,
         chosen JOIN marked USING (user_id)
    WHERE held ORDER BY {draw}, user_id, item_id"""

# An item's live created_at may be the time of a test rating.
_COPY_THE_REST = """
    INSERT INTO {scratch}.items (item_id, title, tags, available, weight, created_at)
    SELECT item_id, title, tags, available, weight, coalesce(first_rated, now())
    FROM cfdb.items LEFT JOIN (
        SELECT item_id, min(rated_at) AS first_rated FROM {scratch}.ratings GROUP BY item_id
    ) trained USING (item_id);
    INSERT INTO {scratch}.users (user_id, trusted)
    SELECT user_id, trusted FROM cfdb.users WHERE trusted IS NOT NULL;
    INSERT INTO {scratch}.dismissals (user_id, item_id) SELECT user_id, item_id FROM cfdb.dismissals"""

_CATALOG = """
    SELECT item_id, title, coalesce(n, 0), available
    FROM cfdb.items LEFT JOIN cfdb.item_stats USING (item_id) ORDER BY 3 DESC, 1"""


@dataclass(frozen=True)
class Sizes:
    train_ratings: int
    test_ratings: int
    users: int
    testable_users: int  # those who have a test rating and are not set aside


@dataclass(frozen=True)
class Holdout:
    scratch: Link
    settings: Settings
    sizes: Sizes
    liked_from: float
    # The sampled users in random order: user_id, history (training ratings), item_id, rating and
    # relevant (a like that a list could hold).
    test: pd.DataFrame
    catalog: pd.DataFrame  # by item_id, most rated first: title, raters; available items only


@contextmanager
def hold_out(live: Link, plan: Plan, progress: bool, user_share: float = 1) -> Iterator[Holdout]:
    """With `user_share`, only that share of the users is copied at all."""
    # Views are read first: a lock on one, held to the end, would stall a migration.
    live.call("SELECT cfdb._require_every_row()")
    settings = read_settings(live)
    set_aside = [
        user for (user,) in live.call("SELECT user_id FROM cfdb.user_stats WHERE NOT counted")
    ]
    with scratch_schema(live, plan.scratch_schema) as scratch:
        with stage("Copying ratings", progress):
            configure(scratch, json.dumps(settings))
            sizes, test = _split(live, scratch, plan, set_aside, user_share)
            live.run(_COPY_THE_REST.format(scratch=quoted(scratch.schema)))
            scratch.run("ANALYZE cfdb.ratings, cfdb.items, cfdb._user_totals, cfdb._item_totals")
        build(scratch, learn=plan.needs_models, progress=progress)

        liked_from = plan.liked_from
        if liked_from is None:
            liked_from = scratch.value("SELECT liked_from FROM cfdb._overview")
        items = pd.DataFrame(
            scratch.rows(_CATALOG), columns=["item_id", "title", "raters", "available"]
        ).set_index("item_id")
        dismissed = scratch.rows(
            "SELECT user_id, item_id FROM cfdb.dismissals WHERE user_id = ANY (%s)",
            [test["user_id"].unique().tolist()],
        )
        test["relevant"] = (
            (test["rating"] >= liked_from)
            & ~test["item_id"].isin(items.index[~items["available"]])
            & ~test.set_index(["user_id", "item_id"]).index.isin(dismissed)
        )
        catalog = items.loc[items["available"], ["title", "raters"]]
        yield Holdout(scratch, settings, sizes, liked_from, test, catalog)


def _split(
    live: Link, scratch: Link, plan: Plan, set_aside: list[str], user_share: float
) -> tuple[Sizes, pd.DataFrame]:
    rivals, order = _WINDOWS[plan.split]
    # Logged rows would stay in the way of every read, since nothing vacuums inside a transaction.
    scratch.run("ALTER TABLE cfdb.ratings SET UNLOGGED, DISABLE TRIGGER USER")
    scratch.run("SET LOCAL work_mem = '64MB'")
    rows = live.rows(
        _SPLIT.format(scratch=quoted(scratch.schema), draw=_USER_DRAW, rivals=rivals, order=order),
        {
            "seed": plan.seed,
            "share": plan.test_share,
            "user_share": user_share,
            "set_aside": set_aside,
            "max_users": plan.max_users,
        },
    )
    if not rows:
        needs = {"random": "", "per-user": " by one user", "time": " made at different times"}
        raise InvalidInput(
            f"Nothing can be held out: the {plan.split} split needs two or more counted ratings"
            f"{needs[plan.split]}. Events are not scored. Load more ratings, or choose another split."
        )
    scratch.run("SELECT cfdb._settle_totals()")
    test = pd.DataFrame(
        [row[4:] for row in rows], columns=["user_id", "history", "item_id", "rating"]
    )
    return Sizes(*rows[0][:4]), test
