"""What a source's trainer and its replay are given, and what they give back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Lock
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
import pyarrow as pa
from pandas.util import hash_array
from scipy.sparse import csr_array

from cfdb.db import copy
from cfdb.db.connection import Link
from cfdb.feedback.moments import read_log
from cfdb.feedback.snapshot import Snapshot
from cfdb.numeric.cases import Cases
from cfdb.numeric.log import Flags, Log
from cfdb.numeric.matrices import Floats, Singles, order_in_rows
from cfdb.numeric.ratings import Ratings
from cfdb.numeric.replay import Clock, Replay, cut_and_clock, replay_at_random, replay_in_time
from cfdb.schema.settings import Settings

Result = TypeVar("Result")

# Text and guests' baskets can lead to these, so the replay must have them too.
_UNRATED = """
    SELECT ARRAY(SELECT item_id FROM cfdb.items EXCEPT SELECT unnest(%b::text[]) ORDER BY 1)"""


class Timed(NamedTuple):
    log: Log
    cut: int
    clock: Clock


@dataclass(frozen=True)
class Training:
    link: Link
    snapshot: Snapshot
    settings: Settings
    item_lists: csr_array | None  # each item's k neighbors, unless only SQL can compute them
    use_times: bool = True
    _results: dict[Any, Any] = field(default_factory=dict)
    _locks: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def ratings(self) -> Ratings:
        """The ratings that count, and those that events imply, with the hashes of their ids."""
        ids = self.snapshot.user_ids, self.snapshot.item_ids
        users, items = (hash_array(np.array(each)) for each in ids)
        return replace(self.snapshot.counted, id_hashes=(users, items))

    @cached_property
    def item_ids(self) -> pa.Array:
        """Those of the snapshot, and then the rest of the catalog."""
        unrated = self.link.value(_UNRATED, [self.snapshot.item_ids.to_pylist()])
        return pa.concat_arrays([self.snapshot.item_ids, pa.array(unrated, pa.large_string())])

    @cached_property
    def wide_ratings(self) -> Ratings:
        """The ratings, over all of `item_ids`."""
        ratings, hashes = self.ratings, hash_array(np.array(self.item_ids))
        return replace(
            ratings, shape=(ratings.shape[0], len(hashes)), id_hashes=(ratings.keys[0], hashes)
        )

    @cached_property
    def timed(self) -> Timed | None:
        """None if the data has no usable times."""
        log = read_log(self.link, self.snapshot, self.wide_ratings) if self.use_times else None
        found = None if log is None else cut_and_clock(log)
        return Timed(log, *found) if log and found else None

    @cached_property
    def replay(self) -> Replay | None:
        """None if nothing can be held out."""
        if self.timed:
            return replay_in_time(self.wide_ratings, *self.timed)
        return replay_at_random(self.wide_ratings)

    def once(self, work: Callable[["Training"], Result]) -> Result:
        """For what several steps need, on whichever threads they run."""
        with self._locks.setdefault(work, Lock()):
            if work not in self._results:
                self._results[work] = work(self)
        return cast(Result, self._results[work])

    def store_numbers(self, table: str, wanted: Flags, columns: Sequence[Floats]) -> None:
        """Fills a table of item_id and numbers."""
        names, chosen = copy.texts(self.item_ids), np.flatnonzero(wanted)

        def fields(start: int, stop: int) -> list[copy.Field]:
            rows = chosen[start:stop]
            return [names.take(rows), *(copy.numbers(each[rows]) for each in columns)]

        copy.copy_rows(self.link, f"cfdb.{table}", len(chosen), 20_000, fields)

    def store_links(self, table: str, links: csr_array) -> None:
        """Fills a table of item_id, weights and targets from the rows that hold anything, with the
        largest weights first."""
        names, filled = copy.texts(self.item_ids), np.flatnonzero(np.diff(links.indptr))

        def fields(start: int, stop: int) -> list[copy.Field]:
            rows = links[filled[start:stop]]
            order = order_in_rows(rows, -np.abs(rows.data))
            return [
                names.take(filled[start:stop]),
                copy.number_arrays(rows.data[order], rows.indptr, ">f4"),
                copy.text_arrays(names, rows.indices[order], rows.indptr),
            ]

        copy.copy_rows(self.link, f"cfdb.{table}", len(filled), 1000, fields)


class Replayed(NamedTuple):
    """What a source's SQL would have given each case."""

    # For each of its votes, two matrices whose product is cases by items.
    votes: tuple[tuple[csr_array, csr_array], ...] = ()
    proposals: csr_array | None = None
    # Each of its other values, for the cells of a matrix of candidates.
    look_up: Callable[[csr_array], list[Singles]] = lambda candidates: []


# Fills the source's emptied tables under the upkeep lock, and gives its columns of `_model`.
Store: TypeAlias = Callable[[], dict[str, Any]]
# Learns, holding no lock, and reports the share of its work that is done.
Trainer: TypeAlias = Callable[[Training, Callable[[float], None]], Store]
# Uses only what was known at each case. None if the source would not have run.
Replayer: TypeAlias = Callable[[Training, Replay, Cases], Replayed | None]


def store_nothing() -> dict[str, Any]:
    return {}
