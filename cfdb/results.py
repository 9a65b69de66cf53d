"""What the calls return."""

from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple


class Recommendation(NamedTuple):
    item_id: str
    score: float
    source: str  # the method that produced the row; filler reads "baseline"
    title: str | None


class Neighbor(NamedTuple):
    id: str
    similarity: float


class Prospect(NamedTuple):
    user_id: str
    score: float


# The kinds of contribution whose `via` is a user, a word, a tag or an attribute.
NOT_VIA_ITEMS = ("user", "text", "tag", "boost", "exclude_tags", "max_per")


class Contribution(NamedTuple):
    kind: str
    via: str | None  # the rated item, or the neighbor, that it came through
    contribution: float


@dataclass(frozen=True)
class Status:
    users: int
    items: int
    ratings: int
    set_aside: int
    pending: int
    pending_age: timedelta | None
    needs_worker: bool
    worker_running: bool
    model_age: timedelta | None
    writes_since_model: int
    lock_holder: int | None  # the server process that holds the upkeep lock
    unusable_rows: int  # of followed tables
    follow_problem: str | None  # why a followed table is out of step
    stray_ratings: int  # those outside the observed scale
    events: int
    unknown_kinds: list[str]  # of events; they count as views


@dataclass(frozen=True)
class CheckReport:
    problems: list[str]
    pending: int  # the lists that these changes will alter were not compared

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok
