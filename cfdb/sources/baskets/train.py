"""Counts shared baskets."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from cfdb.numeric.log import pair_keys
from cfdb.numeric.matrices import Floats, identity, rows_of, with_values
from cfdb.numeric.products import top_of_product
from cfdb.sources.baskets.reading import Baskets, read_baskets
from cfdb.sources.training import Store, Training

_COMPANIONS = 100  # Cost cap.
# Guard: visits are free, so all of a user's with an item count as at most this many. Purchases are not
# capped, since a regular's habits are much of what there is to know about a rare item.
_MOST_VISITS = 3


def companions(baskets: Baskets) -> list[csr_array]:
    """For each way of weighing baskets, the share of an item's baskets that hold each other item. Two
    baskets are added to each item, so that one says little."""
    voices = contents = baskets.contents
    if baskets.visitors is not None:
        pairs = pair_keys(baskets.visitors[rows_of(contents)], contents.indices, contents.shape)
        _, pair, times = np.unique(pairs, return_inverse=True, return_counts=True)
        voices = with_values(contents, np.minimum(1, _MOST_VISITS / times[pair]).astype(np.float32))

    def shares(weights: Floats) -> csr_array:
        weighed = (diags_array((weights / weights.mean()).astype(np.float32)) @ voices).T.tocsr()
        counts = top_of_product(weighed, contents, _COMPANIONS, identity(contents.shape[1]))
        return csr_array(diags_array(1 / (weighed.sum(axis=1) + 2)) @ counts)

    close = (0.1 + baskets.recency()) / (np.diff(contents.indptr) + 2)
    plain = [np.ones(len(close))] if baskets.visitors is None else []
    return [shares(weights) for weights in (close, *plain)]


def train(training: Training, report: Callable[[float], None]) -> Store:
    baskets = training.once(read_baskets)
    found = companions(baskets) if baskets else []

    def store() -> dict[str, Any]:
        for table, links in zip(
            ("_item_close_companions", "_item_companions"), found, strict=False
        ):
            training.store_links(table, links)
        return {}

    return store
