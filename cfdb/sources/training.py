"""What a source's trainer is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from pandas.util import hash_array
from scipy.sparse import csr_array

from cfdb.db.connection import Link
from cfdb.feedback.snapshot import Snapshot
from cfdb.numeric.ratings import Ratings
from cfdb.schema.settings import Settings


@dataclass(frozen=True)
class Training:
    link: Link
    snapshot: Snapshot
    settings: Settings
    item_lists: csr_array | None  # each item's k neighbors, unless only SQL can compute them

    @cached_property
    def ratings(self) -> Ratings:
        """The ratings that count, and those that events imply, with the hashes of their ids."""
        ids = self.snapshot.user_ids, self.snapshot.item_ids
        users, items = (hash_array(np.array(each)) for each in ids)
        return replace(self.snapshot.counted, id_hashes=(users, items))


# Fills the source's emptied tables under the upkeep lock, and gives its columns of `_model`.
Store: TypeAlias = Callable[[], dict[str, Any]]
# Learns, holding no lock, and reports the share of its work that is done.
Trainer: TypeAlias = Callable[[Training, Callable[[float], None]], Store]
