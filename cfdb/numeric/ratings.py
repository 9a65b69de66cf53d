"""The ratings as the numeric code sees them, and what a like, a liking and a signal are."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array
from scipy.sparse import csr_array

from cfdb.numeric.matrices import Floats, Indices, with_values

# Shares of the way up the scale, as in statistics/scale.sql and ranking/request.sql.
NEUTRAL, LIKED_FROM = 0.25, 0.75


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

    def without_caches(self) -> Self:
        """The same entries. The matrices that a step makes of this copy are freed with it."""
        return replace(self)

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

    def is_like(self, values: Floats) -> NDArray[np.bool_]:
        """A like is any positive count, or a rating in the top quarter of the scale."""
        if self.implicit:
            return values > 0
        return values >= self.low + LIKED_FROM * (self.high - self.low)

    @property
    def liked(self) -> NDArray[np.bool_]:
        return self.is_like(self.values)

    def grades_of(self, values: Floats) -> Floats:
        """From 0 to 1 along the scale, or ln(1 + count)."""
        if self.implicit:
            return np.log1p(np.maximum(values, 0))
        if self.high > self.low:
            return np.clip((values - self.low) / (self.high - self.low), 0, 1)
        return np.ones(len(values))

    def likings_of(self, values: Floats) -> Floats:
        """Grades as votes: up to 1 for a like, below 0 for a dislike. Counts have no dislikes."""
        grades = self.grades_of(values)
        return grades if self.implicit else (grades - NEUTRAL) / (1 - NEUTRAL)

    def signals_of(self, values: Floats, power: float) -> Floats:
        """Grades as a model's inputs. A power above 1 makes a low rating count for little."""
        grades = self.grades_of(values)
        return np.where(grades > 0, grades**power, 0)

    def signals(self, power: float = 1) -> csr_array:
        """Users by items."""
        # In parts, since the steps on the way take six times the memory of the result.
        parts = np.array_split(self.by_user.data, 1 + len(self) // 100_000)
        signals = [self.signals_of(part, power).astype(np.float32) for part in parts]
        return with_values(self.by_user, np.concatenate(signals))


def implied_ratings(weights: Floats, scale: Ratings) -> Floats:
    """What events of these summed weights imply, as in events/worth.sql; NaN for nothing."""
    if scale.implicit:
        return np.where(weights > 0, weights, np.nan)
    places = np.where(
        weights >= 1, 1 - 0.25 / np.maximum(weights, 1), np.maximum(0.25 + 0.5 * weights, 0)
    )
    return np.where(weights != 0, scale.low + places * (scale.high - scale.low), np.nan)
