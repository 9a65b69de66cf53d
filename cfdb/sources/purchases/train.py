from collections.abc import Callable
from typing import Any

import numpy as np

from cfdb.numeric.log import Log
from cfdb.numeric.matrices import Floats
from cfdb.sources.training import Store, Training, store_nothing

_PRIOR = 3  # Chosen: typical purchases that are added to each item's own.
USUAL_RATE, USUAL_GAP = 0.1, 30 * 86400  # Of an item that no build has met, as in votes.sql.


def cycles(log: Log) -> list[Floats]:
    rows, width = np.flatnonzero(log.is_purchase), log.scale.shape[1]
    pairs = log.pairs
    rows = rows[np.argsort(pairs[rows], kind="stable")]
    gaps = np.diff(log.times[rows])
    repeated = (np.diff(pairs[rows]) == 0) & (gaps > 0)
    items, logs = log.items[rows[1:][repeated]], np.log(gaps[repeated])
    bought, repeats = (
        np.bincount(log.items[rows], minlength=width),
        np.bincount(items, minlength=width),
    )
    usual = logs.mean() if len(logs) else np.log(USUAL_GAP)
    rates = (repeats + _PRIOR * USUAL_RATE) / (bought + _PRIOR)
    typical = np.exp((np.bincount(items, logs, width) + _PRIOR * usual) / (repeats + _PRIOR))
    return [rates, np.where(bought > 0, typical, USUAL_GAP)]


def train(training: Training, report: Callable[[float], None]) -> Store:
    if training.timed is None or not (log := training.timed.log).is_purchase.any():
        return store_nothing
    columns = cycles(log)
    bought = np.bincount(log.items[log.is_purchase], minlength=log.scale.shape[1]) > 0

    def store() -> dict[str, Any]:
        training.store_numbers("_item_cycles", bought, columns)
        return {}

    return store
