"""The exact top-k neighbors of every row of a rating matrix."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cfdb.errors import InvalidInput
from cfdb.neighbors.kernel.cluster import solve_on_cluster
from cfdb.neighbors.kernel.pruned import PrunedSearch, pruned_cost
from cfdb.neighbors.kernel.search import Search, unpack
from cfdb.neighbors.kernel.similarity import MILLION, Vectors, highest_refused, vectorize
from cfdb.neighbors.kernel.tiled import TiledSearch, tiled_cost
from cfdb.numeric.heaps import Heaps, Quota, empty_heaps, pack, sort_best_first
from cfdb.numeric.matrices import Floats, Indices

# Nanoseconds. Below this there is too little to gain to compile a second search for.
SMALL_COST = 2e8


@dataclass(frozen=True)
class Neighbors:
    """Row r's neighbors are at indptr[r]:indptr[r + 1], best first, ties by index."""

    indptr: NDArray[np.int64]
    indices: Indices
    similarities: Floats


def find_neighbors(
    matrix: csr_array,
    similarity: str,
    k: int,
    shrinkage: float,
    *,
    weights: Floats | None = None,
    min_similarity: float = 0.0,
    scheduler: str | None = None,
    progress: Callable[[int], None] | None = None,
) -> Neighbors:
    """For each row, the k others with the highest positive similarity, rounded to six places.

    A stored zero is a rating. `weights` are per column, and only `agreement` reads them.
    Pairs below `min_similarity` are not neighbors, which lets the search skip more.
    `scheduler` is the address of a Dask cluster to run on. `progress` is told how many more rows'
    worth of work is done, by one thread at a time; the counts add up to the number of rows.
    """
    if k < 1 or not shrinkage >= 0:
        raise InvalidInput(
            f"k is {k} and shrinkage is {shrinkage}. Use a k from 1 and a shrinkage from 0."
        )
    count = matrix.shape[0]
    quota = Quota(min(k, max(count - 1, 1)), highest_refused(min_similarity))
    vectors = vectorize(matrix.astype(np.float64, copy=False), similarity, shrinkage, weights)
    lists, meter = empty_heaps(count, quota), _Meter(progress)

    def store(rows: Indices, heaps: Heaps) -> None:
        sort_best_first(heaps)
        lists.scores[rows], lists.indices[rows] = heaps

    if scheduler is None:
        _plan(vectors, quota).solve_all(store, meter.advance)
    else:
        solve_on_cluster(scheduler, partial(_plan, vectors, quota), store, meter.advance)
    meter.advance(count - meter.done)  # Rows with an empty vector are in no block.
    scores, indices, indptr = pack(lists, quota.too_low)
    return Neighbors(indptr, indices, np.divide(scores, MILLION, out=scores))


def _plan(vectors: Vectors, quota: Quota) -> Search:
    cost = tiled_cost(vectors)
    if cost > SMALL_COST and pruned_cost(unpack(vectors.matrix), vectors.popularity) < cost:
        return PrunedSearch(vectors, quota)
    return TiledSearch(vectors, quota)


class _Meter:
    """Passes on fractional progress from many threads as whole rows."""

    def __init__(self, progress: Callable[[int], None] | None) -> None:
        self.done = 0.0
        self._progress = progress
        self._lock = threading.Lock()

    def advance(self, rows: float) -> None:
        with self._lock:
            before = round(self.done)
            self.done += rows
            if self._progress:
                self._progress(round(self.done) - before)
