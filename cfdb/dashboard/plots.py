"""Lays out the plots, which templates/plots.html draws. Places are fractions of the plot's size."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from cfdb.db.connection import Row


@dataclass(frozen=True)
class Axis:
    ticks: list[float]

    @classmethod
    def around(cls, values: Iterable[float], least_step: float, steps: int = 4) -> "Axis":
        """Round ticks that take in 0 and the values."""
        known = [0, *filter(math.isfinite, values)]
        rough = max((max(known) - min(known)) / steps, least_step)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough)
        first, last = math.floor(min(known) / step), math.ceil(max(known) / step)
        return cls([step * place for place in range(first, max(last, first + 1) + 1)])

    def place(self, value: float) -> float:
        """An interval with no upper end runs to the edge."""
        low, high = self.ticks[0], self.ticks[-1]
        return (value - low) / (high - low) if math.isfinite(value) else 1


def bars(counts: Mapping[date, int]) -> Axis:
    return Axis.around(counts.values(), 1, 3)


def intervals(results: Sequence[Mapping[str, Any]], column: str) -> Axis:
    ends = (row[column + end] for row in results for end in ("", "_low", "_high"))
    return Axis.around(ends, 0.01, 5)


@dataclass(frozen=True)
class Lines:
    days: list[date]
    points: dict[str, list[tuple[float, float]]]  # for each variant, places and rates
    axis: Axis


def running_rates(daily: Sequence[Row]) -> Lines:
    """Each variant's rate as it stood at the end of each day. The rows are in order of day."""
    days = sorted({day for _, day, _, _ in daily})
    points, users, hits = defaultdict(list), defaultdict[str, int](int), defaultdict[str, int](int)
    for variant, day, new_users, new_hits in daily:
        users[variant] += new_users
        hits[variant] += new_hits
        place = (day - days[0]) / (days[-1] - days[0]) if len(days) > 1 else 0.5
        points[variant].append((place, hits[variant] / users[variant]))
    rates = (rate for line in points.values() for _, rate in line)
    return Lines(days, points, Axis.around(rates, 0.001))
