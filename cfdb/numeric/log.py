"""Ratings and events in time order, as arrays."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cfdb.numeric.matrices import Floats, Indices, Singles
from cfdb.numeric.ratings import Ratings

Flags = NDArray[np.bool_]
Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Log:
    """A row for each rating and event, oldest first."""

    users: Indices
    items: Indices
    times: Floats  # in seconds
    values: Singles  # a rating, or an event's weight
    is_event: Flags
    is_tied: Flags  # whether its user's rows of that time are one moment, like a basket
    hides: Flags
    is_purchase: Flags
    scale: Ratings  # for its shape, its scale and its ids

    @classmethod
    def untimed(cls, ratings: Ratings) -> Self:
        """Each user's ratings as one moment, in the order that SQL gives them, reversed."""
        order = np.lexsort((-ratings.items, ratings.values))
        ones = np.ones(len(order), bool)
        users, items, values = ratings.users[order], ratings.items[order], ratings.values[order]
        flags = ~ones, ones, ones, ~ones
        return cls(users, items, np.zeros(len(order)), values.astype(np.float32), *flags, ratings)

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Flags | slice) -> Self:
        columns: dict[str, Any] = {
            each.name: getattr(self, each.name)[rows] for each in fields(self)[:-1]
        }
        return replace(self, **columns)

    @cached_property
    def by_user(self) -> Rows:
        """The rows, by user and then by time. Positions in this order are called places."""
        return np.argsort(self.users, kind="stable")

    @cached_property
    def first_places(self) -> Rows:
        """Where each user's places begin, and where the last end."""
        return np.append(0, np.cumsum(np.bincount(self.users, minlength=self.scale.shape[0])))

    @cached_property
    def moments(self) -> Rows:
        """For each place, the first place of its moment."""
        return self.moments_if(self.is_tied)

    def moments_if(self, is_tied: Flags) -> Rows:
        users, times, tied = (each[self.by_user] for each in (self.users, self.times, is_tied))
        joins = (users[1:] == users[:-1]) & (times[1:] == times[:-1]) & tied[1:] & tied[:-1]
        return np.maximum.accumulate(
            np.where(np.append(False, joins)[: len(self)], 0, np.arange(len(self)))
        )

    @cached_property
    def is_like(self) -> Flags:
        return np.where(
            self.is_event, self.values > 0, self.scale.is_like(self.values.astype(float))
        )

    @property
    def pairs(self) -> Rows:
        return pair_keys(self.users, self.items, self.scale.shape)

    @cached_property
    def is_first(self) -> Flags:
        """Whether a row is the first of its user and item."""
        return self._first_of_pair(np.ones(len(self), bool))

    @cached_property
    def is_new_like(self) -> Flags:
        """Whether a user first likes an item there."""
        return self.is_first if self.is_like.all() else self._first_of_pair(self.is_like)

    @cached_property
    def new_likes(self) -> Rows:
        return np.flatnonzero(self.is_new_like)

    def _first_of_pair(self, among: Flags) -> Flags:
        if not self.is_event.any():
            return among
        rows, found = self.by_user[among[self.by_user]], np.zeros(len(self), bool)
        found[rows[np.unique(self.pairs[rows], return_index=True)[1]]] = True
        return found


def pair_keys(users: Indices, items: Indices, shape: tuple[int, int]) -> Rows:
    return users.astype(np.int64) * shape[1] + items
