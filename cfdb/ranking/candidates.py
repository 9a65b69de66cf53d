"""The candidates of replayed cases, and their values, as candidates.sql would have found them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from cfdb.numeric.cases import Cases
from cfdb.numeric.log import Rows
from cfdb.numeric.matrices import Singles, marks, ranges
from cfdb.numeric.products import product_at, top_of_product
from cfdb.numeric.replay import Replay
from cfdb.sources.registry import SOURCES, Value
from cfdb.sources.training import Replayed, Training

_FOUND = 80  # As SQL picks by promise.


@dataclass(frozen=True)
class Candidates:
    cells: csr_array  # cases by items
    values: dict[Value, Singles]  # for each stored cell
    finds: dict[Value, float]  # each vote's weight in picking them

    def take(self, cases: Rows) -> "Candidates":
        kept = ranges(self.cells.indptr[cases], self.cells.indptr[cases + 1])[1]
        values = {value: numbers[kept] for value, numbers in self.values.items()}
        return Candidates(self.cells[cases], values, self.finds)


def find_candidates(
    training: Training,
    past: Replay,
    cases: Cases,
    name: str,
    finds: dict[Value, float] | None = None,
) -> Candidates:
    """Those of the list of this name. Without `finds`, each vote weighs so that its best are of one size."""
    replayed: list[tuple[str, tuple[Value, ...], Replayed]] = []
    votes: dict[Value, tuple[csr_array, csr_array]] = {}
    for source in SOURCES:
        runs = name in source.lists and source.has("replay")
        if runs and (found := source.function("replay")(training, past, cases)):
            replayed.append((source.name, source.looks_up, found))
            votes |= zip(source.votes, found.votes, strict=True)
    if finds is None:
        finds = {value: _inverse_size(*vote, cases) for value, vote in votes.items() if value.finds}

    proposed = repeats = csr_array(cases.seen.shape, dtype=np.float32)
    for source_name, _, found in replayed if name != "again" else ():
        if source_name == "repeats":
            repeats = found.proposals
        elif found.proposals is not None:
            proposed += marks(found.proposals)
    cells = marks(proposed) - marks(proposed) * cases.seen + marks(repeats)
    if finds:
        left = hstack([weight * votes[value][0] for value, weight in finds.items()], format="csr")
        right = vstack([votes[value][1] for value in finds], format="csr")
        cells += marks(top_of_product(left, right, _FOUND, proposed + cases.seen))
    cells.eliminate_zeros()
    cells.sort_indices()

    values = {value: product_at(*vote, cells) for value, vote in votes.items()}
    for _, looked_up, found in replayed:
        values |= zip(looked_up, found.look_up(cells), strict=True)
    return Candidates(cells, values, finds)


def _inverse_size(seeds: csr_array, links: csr_array, cases: Cases) -> float:
    some = slice(None, None, 1 + len(cases) // 500)
    best = top_of_product(seeds[some], links, 10, cases.seen[some])
    return float(1 / best.data.mean()) if best.nnz else 0.0
