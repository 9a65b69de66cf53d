"""The formula of votes.sql, for the items that have too many fans to read within a call."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import diags_array

from cfdb.numeric.matrices import cells, identity
from cfdb.numeric.products import top_of_product
from cfdb.sources.training import Store, Training

_KIN = 50  # Cost cap, as in SQL.
_MOST_READ = 500  # Cost cap: an item whose fans have fewer ratings in all is left to the call.


def train(training: Training, report: Callable[[float], None]) -> Store:
    ratings = training.wide_ratings
    fans, critics = ratings.take(ratings.liked), ratings.likings_of(ratings.values) < 0
    sizes = np.bincount(ratings.users, minlength=ratings.shape[0])
    likes = np.bincount(fans.items, minlength=ratings.shape[1])
    norms = (likes + 5) ** -0.5
    is_stored = np.bincount(fans.items, sizes[fans.users], ratings.shape[1]) > _MOST_READ
    voices = np.sqrt(10 / np.maximum(sizes, 10))
    left = cells(
        voices[fans.users] * is_stored[fans.items], fans.items, fans.users, ratings.shape[::-1]
    )
    verdicts = cells(
        (1.0 * ratings.liked - critics) * norms[ratings.items],
        ratings.users,
        ratings.items,
        ratings.shape,
    )
    for matrix in (left, verdicts):
        matrix.eliminate_zeros()
    own = diags_array(norms * likes / (likes + 4))
    kin = (own @ top_of_product(left, verdicts, _KIN, identity(len(norms)))).tocsr()

    def store() -> dict[str, Any]:
        training.store_links("_item_kin", kin)
        return {}

    return store
