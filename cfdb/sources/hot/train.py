"""Sets the clock, and counts the likes so far."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cfdb.numeric.log import Log
from cfdb.numeric.matrices import Floats, Indices
from cfdb.numeric.replay import Clock
from cfdb.sources.training import Store, Training, store_nothing

# In spans, as in votes.sql. Chosen: for a year of data, 4 hours, 2 days and 18 days.
RATES = np.log(2) / np.array([0.0005, 0.005, 0.05])


def likes_of(log: Log, clock: Clock) -> tuple[Indices, Floats, Floats]:
    """The item and the tick of each first like, and each item's first tick."""
    items, ticks = log.items[log.new_likes], clock.ticks(log.times[log.new_likes])
    born = np.full(log.scale.shape[1], np.inf)
    np.minimum.at(born, items, ticks)
    return items, ticks, born


def heat_of(items: Indices, ticks: Floats, width: int) -> Floats:
    """For each rate, the logarithm of each item's decayed count."""
    last = np.full(width, -np.inf)
    np.maximum.at(last, items, ticks)
    ages = last[items] - ticks  # Counted from an item's own last like, no sum underflows.
    sums = [np.bincount(items, np.exp(-np.minimum(rate * ages, 50)), width) for rate in RATES]
    return np.asarray(np.outer(RATES, last) + np.log(np.maximum(sums, 1)))


def train(training: Training, report: Callable[[float], None]) -> Store:
    if training.timed is None or not len(training.timed.log.new_likes):
        return store_nothing
    log, _, clock = training.timed
    items, ticks, born = likes_of(log, clock)
    heat = heat_of(items, ticks, len(born))

    def store() -> dict[str, Any]:
        link = training.link
        training.store_numbers("_item_heat", born < np.inf, [*heat, born])
        times = log.times[log.new_likes[-1]], *clock.active_since(log, np.array([len(log)]))
        link.run(
            "INSERT INTO cfdb._clock VALUES (true, %s, %s, 0, %s)", [clock.span, *map(float, times)]
        )
        link.run("SELECT cfdb._note_likes_since(to_timestamp(%s))", [float(log.times[-1])])
        return {}

    return store
