"""The ratings as the numeric code sees them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array
from scipy.sparse import csr_array

from cfdb.numeric.matrices import Floats, Indices


@dataclass(frozen=True)
class Ratings:
    """One entry per rated pair. Index order is id order, so ties by index are ties by id."""

    users: Indices
    items: Indices
    values: Floats
    shape: tuple[int, int]
    implicit: bool = False
    # The ends of the scale, which stray values lie beyond; meaningless for implicit counts.
    low: float = 0.0
    high: float = 1.0
    # Of the users and of the items, where their ids are known.
    id_hashes: tuple[NDArray[np.uint64], NDArray[np.uint64]] | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        """The chosen entries, over the same users and items."""
        return replace(
            self, users=self.users[rows], items=self.items[rows], values=self.values[rows]
        )

    def clipped(self) -> Self:
        """With each stray value moved to the nearer end of the scale."""
        if self.implicit or np.all((self.low <= self.values) & (self.values <= self.high)):
            return self
        return replace(self, values=np.clip(self.values, self.low, self.high))

    @property
    def keys(self) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
        """A hash of each user and each item. Unlike an index, it stays when others are added."""
        users, items = self.id_hashes or (hash_array(np.arange(size)) for size in self.shape)
        return users, items

    @cached_property
    def by_user(self) -> csr_array:
        """Users by items. A stored zero is a rating of zero."""
        return csr_array((self.values, (self.users, self.items)), shape=self.shape)

    @cached_property
    def by_item(self) -> csr_array:
        """Items by users."""
        return csr_array((self.values, (self.items, self.users)), shape=self.shape[::-1])

    @property
    def liked(self) -> NDArray[np.bool_]:
        """A like is any positive count, or a rating in the top quarter of the scale."""
        if self.implicit:
            return self.values > 0
        return self.values >= self.low + 0.75 * (self.high - self.low)
