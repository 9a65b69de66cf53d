"""Requests from the past, with what their users went on to like. The twin of ranking/history.sql."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cfdb.numeric.log import Flags, Log, Rows
from cfdb.numeric.matrices import Floats, Indices, Singles, cells, marks, ranges
from cfdb.numeric.ratings import Ratings, implied_ratings
from cfdb.numeric.threads import compiled

_MOST_EVENTS = 300  # As in SQL.
_MOST_ROWS = 1000  # Cost cap: of a longer history of ratings, the sources use next to nothing more.


@dataclass(frozen=True)
class Cases:
    """The fields from `times` to `hides` go with the entries of `histories`, which are latest first."""

    histories: Ratings  # cases by items
    times: Floats
    moments: Rows
    event_weights: Floats  # NaN for a rating
    visits: Floats
    hides: Flags
    totals: csr_array  # the weights of the latest 3,000 rows' events, by item
    seen: csr_array  # every item of the history, however long it is
    upto: Rows  # how many rows of the log had been written at each request
    bounds: Rows  # the first place of each history in the log, and its end
    answers: csr_array  # the weight of each item that was liked next
    holds_history: bool = True  # whether the request holds the history

    def __len__(self) -> int:
        return self.histories.shape[0]

    @cached_property
    def lengths(self) -> Rows:
        return np.bincount(self.histories.users, minlength=len(self))

    @cached_property
    def starts(self) -> Rows:
        return np.append(0, np.cumsum(self.lengths))

    @cached_property
    def places(self) -> Rows:
        return np.asarray(np.arange(len(self.histories)) - self.starts[self.histories.users])

    @cached_property
    def _groups(self) -> Rows:
        opens = (self.places == 0) | (np.diff(self.moments, prepend=-1) != 0)
        return np.asarray(np.cumsum(opens) - 1)

    @cached_property
    def steps(self) -> Rows:
        """How many entries came later."""
        return self.places[np.flatnonzero(np.diff(self._groups, prepend=-1))][self._groups]

    @cached_property
    def _ties(self) -> Rows:
        """The entries of each entry's moment. SQL counts them among the latest 100."""
        counted = np.bincount(self._groups, self.places < 100).astype(np.int64)
        return np.maximum(counted, 1)[self._groups]

    @cached_property
    def shares(self) -> Floats:
        """Entries of one moment share some of their weight."""
        return np.asarray(self._ties**-0.5)

    @cached_property
    def middles(self) -> Rows:
        """The place of the middle of each entry's moment."""
        return np.where(self.places < 100, self.steps + self._ties // 2, 100)

    @cached_property
    def likings(self) -> Floats:
        return self.histories.likings_of(self.histories.values)

    @cached_property
    def is_warm(self) -> Flags:
        return np.bincount(self.histories.users, self.likings > 0, len(self)) > 0

    def take(self, chosen: Rows) -> "Cases":
        owners, entries = ranges(self.starts[chosen], self.starts[chosen + 1])
        shape = len(chosen), self.histories.shape[1]
        histories = replace(
            self.histories.take(entries), users=owners.astype(np.int32), shape=shape
        )
        per_entry = self.times, self.moments, self.event_weights, self.visits, self.hides
        per_case = self.totals, self.seen, self.upto, self.bounds, self.answers
        parts: list[Any] = [
            *(each[entries] for each in per_entry),
            *(each[chosen] for each in per_case),
        ]
        return Cases(histories, *parts)

    def ages(self, log: Log) -> Floats:
        """The seconds from each entry to the latest row that had been written."""
        return np.asarray(
            np.maximum(log.times[self.upto - 1][self.histories.users] - self.times, 0)
        )

    def recent(self, weights: NDArray[Any], decay: float, size: int) -> csr_array:
        return self.seeds(self.decayed(weights, decay, size))

    def decayed(self, weights: NDArray[Any], decay: float, size: int) -> Floats:
        """The weights of the latest `size` entries, decayed step by step."""
        latest = np.flatnonzero(self.places < size)
        found = np.zeros(len(self.histories))
        found[latest] = (
            np.maximum(weights[latest], 0) * self.shares[latest] * decay ** self.steps[latest]
        )
        return found

    def seeds(self, weights: NDArray[Any]) -> csr_array:
        """Cases by items, with one weight for each entry."""
        kept = weights != 0
        starts = np.append(0, np.cumsum(kept))[self.starts].astype(np.int32)
        parts = weights[kept].astype(np.float32), self.histories.items[kept], starts
        return csr_array(parts, shape=self.histories.shape)


def cases_at(log: Log, users: Indices, ends: Rows, upto: Rows, answers: csr_array) -> Cases:
    """Each case's history is its user's places before its end."""
    order, scale, starts = log.by_user, log.scale, log.first_places[users]
    owners, places, weights, visits, hides = _entries(
        order, log.items, log.values, log.is_event, log.hides, starts, ends, scale.shape[1]
    )
    rows = order[places]
    values = np.where(np.isnan(weights), log.values[rows], implied_ratings(weights, scale))
    kept = ~np.isnan(values) & ((values > 0) | (not scale.implicit))
    owners, places, rows, shape = owners[kept], places[kept], rows[kept], answers.shape
    histories = Ratings(
        owners, log.items[rows], values[kept], shape, scale.implicit, scale.low, scale.high
    )
    everyone, all_places = ranges(starts, ends)
    every = order[all_places]
    seen = marks(cells(np.ones(len(every)), everyone, log.items[every], shape))
    counted = log.is_event[every] & (ends[everyone] - all_places <= 3000)
    totals = cells(log.values[every[counted]], everyone[counted], log.items[every[counted]], shape)
    per_entry = log.times[rows], log.moments[places], weights[kept], visits[kept], hides[kept]
    return Cases(
        histories, *per_entry, totals, seen, upto, np.column_stack([starts, ends]), answers
    )


@compiled
def _entries(
    order: Rows,
    items: Indices,
    values: Singles,
    is_event: Flags,
    hiding: Flags,
    starts: Rows,
    ends: Rows,
    width: int,
) -> tuple[Indices, Rows, Floats, Floats, Flags]:
    most = np.minimum(ends - starts, _MOST_ROWS).sum()
    owners, places = np.empty(most, np.int32), np.empty(most, np.int64)
    weights, visits, hides = np.zeros(most), np.zeros(most), np.zeros(most, np.bool_)
    slots, rated_in, size = np.full(width, -1), np.full(width, -1), 0
    for case in range(len(ends)):
        first, start, events = size, max(starts[case], ends[case] - _MOST_ROWS), 0
        for row in order[start : ends[case]]:
            if not is_event[row]:
                rated_in[items[row]] = case
        for place in range(ends[case] - 1, start - 1, -1):
            row = order[place]
            item = items[row]
            events += is_event[row]
            if is_event[row] and (events > _MOST_EVENTS or rated_in[item] == case):
                continue
            if slots[item] < first:
                slots[item], owners[size], places[size] = size, case, place
                size += 1
            weights[slots[item]] += values[row] if is_event[row] else np.nan
            visits[slots[item]] += 0.95 ** (events - 1) if is_event[row] else 0
            hides[slots[item]] |= hiding[row]
    return owners[:size], places[:size], weights[:size], visits[:size], hides[:size]
