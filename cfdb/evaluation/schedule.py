"""The order of a replay: what is written, when it is built, and who is asked. It sees no database."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# So that a few heavy users do not speak for everyone.
CASES_A_USER = 20


class Step(NamedTuple):
    """Write the log's rows from `start` up to `stop`. Then build or, with `cases`, ask for lists."""

    start: int
    stop: int
    cases: pd.DataFrame | None


def steps(times: NDArray[Any], builds: Sequence[int], cases: pd.DataFrame) -> Iterator[Step]:
    """`times` are those of the log's rows, in order. `builds` and the index of `cases` are places in
    it. Each sees only the rows that are strictly earlier, so an order never reveals its own lines."""
    stops = [(int(stop), None) for stop in np.unique(times.searchsorted(times[list(builds)]))]
    asked = cases.groupby(times.searchsorted(times[cases.index]))
    written = 0
    for stop, group in sorted([*stops, *asked], key=lambda each: each[0]):
        yield Step(written, int(stop), group)
        written = int(stop)
