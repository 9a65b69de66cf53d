"""Asks the SQL functions that applications call, a batch at a time."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from cfdb.db.connection import Link, Row
from cfdb.numeric.matrices import Floats
from cfdb.schema.settings import Settings
from cfdb.sources.registry import PREDICTING_METHODS

_USERS_A_CALL = 100
_PAIRS_A_CALL = 5000

Report = Callable[[float], None]


def predicts(settings: Settings, method: str) -> bool:
    return settings["feedback"] == "explicit" and method in PREDICTING_METHODS


def served_lists(
    link: Link, test: pd.DataFrame, method: str, n: int, report: Report = lambda share: None
) -> pd.DataFrame:
    """The lists of the users who have a relevant test rating."""
    users = test.loc[test["relevant"], "user_id"].unique().tolist()
    rows: list[Row] = []
    for start in range(0, len(users), _USERS_A_CALL):
        report(start / len(users))
        rows += link.rows(
            """SELECT user_id, item_id, source, rank
               FROM cfdb.recommend_many(%s::text[], %s::integer, method => %s::text)""",
            [users[start : start + _USERS_A_CALL], n, method],
        )
    return pd.DataFrame(rows, columns=["user_id", "item_id", "source", "rank"])


def served_predictions(link: Link, test: pd.DataFrame, method: str) -> Floats:
    predictions: list[float] = []
    for start in range(0, len(test), _PAIRS_A_CALL):
        batch = test.iloc[start : start + _PAIRS_A_CALL]
        predictions += link.value(
            "SELECT cfdb.predict_many(%s::text[], %s::text[], %s::text)",
            [batch["user_id"].tolist(), batch["item_id"].tolist(), method],
        )
    return np.array(predictions)
