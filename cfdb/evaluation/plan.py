"""What to hold out and how to score it."""

from dataclasses import dataclass

from cfdb.choices import require_choice
from cfdb.errors import InvalidInput
from cfdb.limits import MAX_RESULTS
from cfdb.sources.registry import LEARNED_METHODS, METHODS

SPLITS = ("random", "per-user", "time")


@dataclass(frozen=True)
class Plan:
    methods: tuple[str, ...]
    split: str
    test_share: float
    n: int
    max_users: int | None
    seed: int
    liked_from: float | None
    scratch_schema: str | None

    def __post_init__(self) -> None:
        for method in self.methods:
            require_choice(method, METHODS, "method")
        require_choice(self.split, SPLITS, "split")
        if not 0 < self.test_share < 1:
            raise InvalidInput(f"test_share must be above 0 and below 1, not {self.test_share}.")
        if not 1 <= self.n <= MAX_RESULTS:
            raise InvalidInput(f"n must be from 1 to {MAX_RESULTS:,}, not {self.n}.")
        if self.max_users is not None and self.max_users < 1:
            raise InvalidInput(f"max_users must be 1 or more, not {self.max_users}.")
        if self.seed < 0:
            raise InvalidInput(f"seed must be 0 or more, not {self.seed}.")

    @property
    def needs_models(self) -> bool:
        return not set(LEARNED_METHODS).isdisjoint(self.methods)
