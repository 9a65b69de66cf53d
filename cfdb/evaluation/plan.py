"""What to hold out and how to score it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cfdb.choices import require_choice
from cfdb.errors import InvalidInput
from cfdb.limits import MAX_RESULTS
from cfdb.sources.registry import LEARNED_METHODS, METHODS

SPLITS = ("random", "per-user", "time")
_NEIGHBOR_METHODS = ("user", "item")


class Argument(NamedTuple):
    value: Any
    sql_type: str


@dataclass(frozen=True)
class Plan:
    methods: tuple[str, ...]
    split: str | None  # None leaves it to the data
    test_share: float
    n: int
    max_users: int | None
    seed: int
    liked_from: float | None
    scratch_schema: str | None
    cases: int = 1000
    options: Mapping[str, Argument] = field(default_factory=dict)  # of every list

    def __post_init__(self) -> None:
        for method in self.methods:
            require_choice(method, METHODS, "method")
        if self.split is not None:
            require_choice(self.split, SPLITS, "split")
        if not 0 < self.test_share < 1:
            raise InvalidInput(f"test_share must be above 0 and below 1, not {self.test_share}.")
        if not 1 <= self.n <= MAX_RESULTS:
            raise InvalidInput(f"n must be from 1 to {MAX_RESULTS:,}, not {self.n}.")
        if self.max_users is not None and self.max_users < 1:
            raise InvalidInput(f"max_users must be 1 or more, not {self.max_users}.")
        if self.cases < 1:
            raise InvalidInput(f"cases must be 1 or more, not {self.cases}.")
        if self.seed < 0:
            raise InvalidInput(f"seed must be 0 or more, not {self.seed}.")

    @property
    def needs_models(self) -> bool:
        return not set(LEARNED_METHODS).isdisjoint(self.methods)

    @property
    def needs_neighbors(self) -> bool:
        return self.ranks_by_rating or not set(_NEIGHBOR_METHODS).isdisjoint(self.methods)

    @property
    def replays(self) -> bool:
        return self.split == "time"

    @property
    def ranks_by_rating(self) -> bool:
        return bool(self._option("rank_by") == "rating")

    @property
    def mixes_repeats(self) -> bool:
        return bool(self._option("include_seen"))

    @property
    def offset(self) -> int:
        return self._option("offset") or 0

    def _option(self, name: str) -> Any:
        return self.options[name].value if name in self.options else None
