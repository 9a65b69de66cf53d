"""Array types, and small changes to sparse matrices, that the numeric code shares."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array

from cfdb.numeric.threads import compiled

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
    limits = np.minimum(lengths, limits)
    order = order_in_rows(matrix, keys, lengths > limits)
    kept = np.sort(order[ranges(matrix.indptr[:-1], matrix.indptr[:-1] + limits)[1]])
    starts = np.append(0, np.cumsum(limits)).astype(matrix.indptr.dtype)
    return csr_array((matrix.data[kept], matrix.indices[kept], starts), shape=matrix.shape)


def order_in_rows(
    matrix: csr_array, keys: NDArray[Any], wanted: NDArray[np.bool_] | None = None
) -> NDArray[np.int64]:
    """The stored cells, with those of each wanted row by key, ties by column."""
    rows = np.arange(matrix.shape[0]) if wanted is None else np.flatnonzero(wanted)
    order, starts = np.arange(matrix.nnz), matrix.indptr.astype(np.int64)
    for each in (matrix.indices, keys):
        _sort_rows(order, each.astype(np.float64), starts, rows)
    return order


@compiled
def _sort_rows(
    order: NDArray[np.int64], keys: Floats, starts: NDArray[np.int64], rows: NDArray[np.int64]
) -> None:
    for row in rows:
        part = order[starts[row] : starts[row + 1]]
        for place in range(1, len(part)):
            if keys[part[place]] < keys[part[place - 1]]:
                for rank, cell in enumerate(part[np.argsort(keys[part], kind="mergesort")]):
                    part[rank] = cell
                break


def leading_axes(multiply: Callable[[Singles], Singles], size: int, count: int) -> Singles:
    """Roughly the top `count` eigenvectors of a symmetric operator, as columns, strongest first.

    Three steps of seeded subspace iteration (Halko, Martinsson and Tropp 2011). Axes that hold
    only rounding noise are left out.
    """
    axes = np.random.default_rng(0).standard_normal((size, count), np.float32)
    for _ in range(3):
        axes, strengths = np.linalg.svd(multiply(axes), full_matrices=False)[:2]
    return np.ascontiguousarray(axes[:, strengths > 1e-5 * strengths.max(initial=0)])


def cells(
    values: NDArray[Any], rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int]
) -> csr_array:
    """Values in the same cell are summed."""
    places = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
    return csr_array((values.astype(np.float32, copy=False), places), shape=shape)


def identity(size: int) -> csr_array:
    return eye_array(size, dtype=np.float32, format="csr")


def rows_of(matrix: csr_array) -> NDArray[np.int64]:
    """The row of each stored cell."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def ranges(starts: NDArray[Any], ends: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Every number from each start up to its end, and before those, which range each is of."""
    sizes = ends - starts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(sizes) + sizes)[owners]
