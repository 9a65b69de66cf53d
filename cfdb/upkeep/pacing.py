"""Keeps what the worker writes in proportion to what the application does."""

import math
from dataclasses import dataclass

# Cost caps, in bytes and seconds.
_BURST = 4e6  # the most that a job saves up
_RESERVE = 32e6  # what it may borrow to catch up once the application is quiet
_QUIET_SECONDS = 3
_SLOWDOWN = 10  # while vacuum is held back, when every byte written makes the tables grow
_REST = 3  # while the application writes, a round starts no sooner than this many of its lengths
_OVERDUE_REST = 5  # nor is it overdue sooner than this many
_FOLD_WRITES, _FOLD_SECONDS = 2000, 10
_HEAVY_WRITES, _LONGEST_BURST = 1000, 600  # a second, and seconds


@dataclass(frozen=True)
class Load:
    """The database as one heartbeat saw it."""

    at: float = 0.0
    writes: int = 0  # of ratings and events so far
    last_write: float = -math.inf
    writes_a_second: float = 0.0
    vacuum_held: bool = False
    last_light: float = 0.0

    def then(self, at: float, writes: int, vacuum_held: bool) -> "Load":
        more = abs(writes - self.writes) if self.at else 0
        rate = more / (at - self.at)
        last_light = self.last_light if rate > _HEAVY_WRITES else at
        return Load(at, writes, at if more else self.last_write, rate, vacuum_held, last_light)

    @property
    def slowdown(self) -> int:
        return _SLOWDOWN if self.vacuum_held else 1

    @property
    def quiet(self) -> bool:
        return self.at - self.last_write > _QUIET_SECONDS

    @property
    def in_burst(self) -> bool:
        """Training would take the writers' processors, and they may soon be done."""
        return self.writes_a_second > _HEAVY_WRITES and self.at - self.last_light < _LONGEST_BURST

    def fold_is_due(self, folded: "Load") -> bool:
        """Larger batches share more of their users and items, and leave fewer dead totals."""
        patience = 6 if self.vacuum_held else 1
        return (
            (self.quiet and not self.vacuum_held)
            or abs(self.writes - folded.writes) >= patience * _FOLD_WRITES
            or self.at - folded.at >= patience * _FOLD_SECONDS
        )


class Allowance:
    """A token bucket of bytes. A round cannot be split, so it runs on credit and the next waits."""

    def __init__(self, per_write: float, per_second: float, overdue: float = math.inf) -> None:
        self._per_write, self._per_second, self._overdue = per_write, per_second, overdue
        self._balance = _BURST
        self._seen, self._size = Load(), 0.0
        self._started, self._seconds, self._usual = -math.inf, 0.0, 0.0

    def allows(self, load: Load) -> bool:
        if self._seen.at:
            earned = self._per_write * max(load.writes - self._seen.writes, 0)
            earned += self._per_second * (load.at - self._seen.at)
            self._balance = min(self._balance + earned / load.slowdown, _BURST)
        self._seen = load
        waited = load.at - self._started
        if waited > load.slowdown * max(self._overdue, _OVERDUE_REST * self._usual):
            return True
        # Only a heartbeat since the last round can tell that the quiet has lasted.
        if load.quiet and not load.vacuum_held and waited > self._seconds:
            return self._balance > -_RESERVE
        return self._balance > 0 and (self._usual < 0.5 or waited > _REST * self._usual)

    def skip_round(self, started: float) -> None:
        """Another job does this one's work, which counts as a round like the last."""
        self.spend(self._size, started, self._seconds)

    def spend(self, size: float, started: float, seconds: float) -> None:
        # An overdue round is not paid for, or the debt would outlast the busy spell.
        self._balance, self._size = max(self._balance, -_RESERVE) - size, size
        # One slow round, such as one that waited for a build, earns no rest.
        self._started, self._seconds, self._usual = started, seconds, min(seconds, self._seconds)
