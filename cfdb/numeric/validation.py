"""The one way in which the models hold ratings out, and the one nDCG."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array

from cfdb.numeric.matrices import Floats
from cfdb.numeric.ratings import Ratings


def draws(ratings: Ratings) -> Floats:
    """A number from 0 to 1 for each entry, as if at random, but fixed by its two ids."""
    users, items = ratings.keys
    return np.asarray(hash_array(hash_array(users)[ratings.users] ^ items[ratings.items]) / 2.0**64)


def held_out(ratings: Ratings, share: float) -> NDArray[np.bool_]:
    """Which entries to validate on. A new rating, user or item moves no other in or out.

    A stray value stays in training: it is no answer to be judged by.
    """
    return np.asarray((draws(ratings) < share) & (ratings.values == ratings.clipped().values))


def ndcg(lists: NDArray[Any], ranks: NDArray[Any], relevant: NDArray[Any], depth: int) -> Floats:
    """The nDCG of each list, with binary gain (Järvelin and Kekäläinen 2002).

    `lists` and `ranks`, both counted from 0, place each hit. `relevant` is each list's number of
    relevant items, at least 1.
    """
    discounts = 1 / np.log2(np.arange(depth) + 2)
    ideal = np.cumsum(discounts)[np.minimum(relevant, depth) - 1]
    return np.asarray(np.bincount(lists, discounts[ranks], len(relevant)) / ideal)
