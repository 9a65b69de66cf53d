"""The exact top-k neighbors of every row of a rating matrix."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cfdb.compute.ratings import Floats, Indices
from cfdb.compute.similarity import vectorize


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
    scheduler: str | None = None,
    progress: Callable[[int], None] | None = None,
) -> Neighbors:
    """`progress` is told how many more rows are done; the counts add up to the number of rows."""
    v = vectorize(matrix, similarity, shrinkage, weights)
    transposed = csr_array((v.matrix * v.weights).T)
    indices, values = [np.empty(0, np.int32)], [np.empty(0)]
    for start in range(0, matrix.shape[0], 256):
        block = (v.matrix[start : start + 256] @ transposed).toarray()
        for row, dots in enumerate(block, start):
            dots[row] = 0
            others = np.flatnonzero(dots > 0)
            dots = dots[others]
            divisor = v.norms[row] * v.norms[others] + v.sizes[row] + v.sizes[others]
            found = np.rint(dots / (divisor - v.overlap * dots + v.shrinkage) * 1e6) / 1e6
            best = np.argsort(-found, kind="stable")[: min(k, int((found > 0).sum()))]
            indices.append(others[best].astype(np.int32))
            values.append(found[best])
        if progress:
            progress(len(block))
    indptr = np.cumsum([len(part) for part in indices])
    return Neighbors(indptr, np.concatenate(indices), np.concatenate(values))
