from collections.abc import Callable
from typing import Any

import numpy as np

from cfdb.numeric.matrices import Floats
from cfdb.sources.baskets.reading import Baskets, read_baskets
from cfdb.sources.training import Store, Training, store_nothing


def shares(baskets: Baskets) -> list[Floats]:
    ways = np.ones(len(baskets.times)), baskets.recency()
    return [weights @ baskets.contents / weights.sum() for weights in ways]


def train(training: Training, report: Callable[[float], None]) -> Store:
    if (baskets := training.once(read_baskets)) is None:
        return store_nothing
    columns = shares(baskets)

    def store() -> dict[str, Any]:
        training.store_numbers("_item_sales", columns[0] > 0, columns)
        return {}

    return store
