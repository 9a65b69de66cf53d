"""Array types, and small changes to sparse matrices, that the numeric code shares."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Indices = NDArray[np.int32]


def with_values(matrix: csr_array, values: NDArray[Any]) -> csr_array:
    """Other values in the same cells, sharing the index arrays."""
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def marks(matrix: csr_array) -> csr_array:
    """A 1 in every stored cell."""
    return with_values(matrix, np.ones(matrix.nnz, np.float32))


def first_in_rows(matrix: csr_array, keys: NDArray[Any], limits: NDArray[Any] | int) -> csr_array:
    """Each row's entries with the lowest keys, up to its limit, ties by column."""
    lengths = np.diff(matrix.indptr)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    order = np.lexsort((matrix.indices, keys, rows))
    limits = np.minimum(lengths, limits)
    kept = np.sort(order[np.arange(matrix.nnz) - matrix.indptr[rows] < limits[rows]])
    starts = np.append(0, np.cumsum(limits))
    return csr_array((matrix.data[kept], matrix.indices[kept], starts), shape=matrix.shape)


def leading_axes(multiply: Callable[[Singles], Singles], size: int, count: int) -> Singles:
    """Roughly the top `count` eigenvectors of a symmetric operator, as columns, strongest first.

    Three steps of seeded subspace iteration (Halko, Martinsson and Tropp 2011). Axes that hold
    only rounding noise are left out.
    """
    axes = np.random.default_rng(0).standard_normal((size, count), np.float32)
    for _ in range(3):
        axes, strengths = np.linalg.svd(multiply(axes), full_matrices=False)[:2]
    return np.ascontiguousarray(axes[:, strengths > 1e-5 * strengths.max(initial=0)])
