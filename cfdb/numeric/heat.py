"""Counts that grow as a log is written, read at many points of it."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from cfdb.numeric.log import Rows
from cfdb.numeric.matrices import Floats, Indices, Singles, cells
from cfdb.numeric.threads import compiled


@dataclass(frozen=True)
class Heat:
    """Like number k adds exp(log_weights[k]) to the count of items[k]. Each case sees those before its
    `upto`, on top of the counts whose logarithms are `earlier`."""

    items: Indices
    log_weights: Floats
    upto: Rows
    earlier: Floats

    def at(self, cells: csr_array) -> Singles:
        """The logarithm of the count, for each stored cell of a matrix of cases by items."""
        return self._sweep(cells, 0)[0].astype(np.float32)

    def top(self, sizes: Rows) -> csr_array:
        """Cases by items: those with the highest counts."""
        shape = len(self.upto), len(self.earlier)
        best = self._sweep(csr_array(shape), int(sizes.max(initial=1)))[1]
        owners, ranks = np.nonzero((best >= 0) & (np.arange(best.shape[1]) < sizes[:, None]))
        return cells(np.ones(len(owners)), owners, best[owners, ranks], shape)

    def _sweep(self, wanted: csr_array, size: int) -> tuple[Floats, Indices]:
        where = wanted.indptr.astype(np.int64), wanted.indices.astype(np.int32, copy=False)
        return _sweep(self.items, self.log_weights, self.upto, self.earlier.copy(), *where, size)


@compiled
def _sweep(
    items: Indices,
    log_weights: Floats,
    upto: Rows,
    counts: Floats,
    starts: Rows,
    columns: Indices,
    size: int,
) -> tuple[Floats, Indices]:
    found, tops = np.empty(len(columns)), np.full((len(upto), size), -1, np.int32)
    best = np.argsort(-counts, kind="mergesort")[:size]
    done = 0
    for case in np.argsort(upto):
        for like in range(done, upto[case]):
            item = items[like]
            counts[item] = np.logaddexp(counts[item], log_weights[like])
            if len(best) and counts[item] >= counts[best[-1]]:
                # Counts only grow, so the item moves up from where it was, or from the end.
                place = len(best) - 1
                for rank in range(len(best)):
                    if best[rank] == item:
                        place = rank
                while place and counts[best[place - 1]] < counts[item]:
                    best[place] = best[place - 1]
                    place -= 1
                best[place] = item
        done = upto[case]
        for rank in range(len(best)):
            if counts[best[rank]] > -np.inf:
                tops[case, rank] = best[rank]
        for cell in range(starts[case], starts[case + 1]):
            found[cell] = counts[columns[cell]]
    return found, tops
