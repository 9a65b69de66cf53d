"""Asks the SQL functions that applications call."""

from collections.abc import Mapping
from itertools import chain

import numpy as np
import pandas as pd

from cfdb.db.connection import Link, Row
from cfdb.evaluation.plan import Argument, Plan
from cfdb.limits import MAX_LIST, MAX_RESULTS
from cfdb.numeric.matrices import Floats
from cfdb.ranking.options import Narrowing
from cfdb.schema.settings import Settings
from cfdb.sources.registry import PREDICTING_METHODS

_PAIRS_A_CALL = 5000


def predicts(settings: Settings, method: str) -> bool:
    return settings["feedback"] == "explicit" and method in PREDICTING_METHODS


def _list(function: str, arguments: Mapping[str, Argument]) -> tuple[str, list[object]]:
    names = ", ".join(f'"{name}" => %s::{each.sql_type}' for name, each in arguments.items())
    query = f"SELECT item_id, source FROM cfdb.{function}({names}) ORDER BY rank"
    return query, [each.value for each in arguments.values()]


def _recommend(plan: Plan, method: str, user: str) -> dict[str, Argument]:
    asked = {"user_id": Argument(user, "text"), "method": Argument(method, "text")}
    return {**plan.options, **asked, "n": Argument(plan.n, "integer")}


def served_list(
    link: Link, plan: Plan, method: str, user: str, among: list[str] | None, exclude: list[str]
) -> list[Row]:
    """Rows of item_id and source. With `among`, seen items are offered."""
    arguments = _recommend(plan, method, user)
    if among is not None:
        arguments["among"] = Argument(among[-MAX_LIST:], "text[]")
        arguments["include_seen"] = Argument(True, "boolean")
    if exclude:
        given = arguments["exclude"].value if "exclude" in arguments else []
        arguments["exclude"] = Argument([*given, *exclude][:MAX_LIST], "text[]")
    return link.rows(*_list("recommend", arguments))


def offered_items(live: Link, plan: Plan) -> set[str] | None:
    """The items that pass the plan's filters, if it has any. Refuses a bad option before any work."""
    if plan.options:
        live.call(*_list("recommend", _recommend(plan, "baseline", "anyone")))
    narrowing = Narrowing.__annotations__
    filters = {name: each for name, each in plan.options.items() if name in narrowing}
    if not filters:
        return None
    if "among" in filters:
        ids = filters["among"].value
    else:
        ids = [item for (item,) in live.call("SELECT item_id FROM cfdb.items")]
    filters["n"] = Argument(MAX_RESULTS, "integer")
    batches = (
        Argument(ids[at : at + MAX_RESULTS], "text[]") for at in range(0, len(ids), MAX_RESULTS)
    )
    found = (live.call(*_list("trending", filters | {"among": batch})) for batch in batches)
    return {item for item, _ in chain.from_iterable(found)}


def served_predictions(link: Link, test: pd.DataFrame, method: str) -> Floats:
    predictions: list[float] = []
    for start in range(0, len(test), _PAIRS_A_CALL):
        batch = test.iloc[start : start + _PAIRS_A_CALL]
        predictions += link.value(
            "SELECT cfdb.predict_many(%s::text[], %s::text[], %s::text)",
            [batch["user_id"].tolist(), batch["item_id"].tolist(), method],
        )
    return np.array(predictions)
