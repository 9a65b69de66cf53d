"""Products of sparse matrices that are too large to keep as sparse matrices."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cfdb.numeric.heaps import Heaps, Quota, empty_heaps, offer, pack, sort_best_first
from cfdb.numeric.matrices import Singles, identity
from cfdb.numeric.threads import compiled, map_in_threads

Rows = tuple[NDArray[np.uint64], NDArray[np.uint32], Singles]

# Rows are dealt out to the tasks in turn, since neighboring rows tend to cost alike.
TASKS = 8


def dense_product(left: csr_array, right: csr_array) -> Singles:
    """left @ right."""
    product = np.zeros((left.shape[0], right.shape[1]), np.float32)
    factors = _rows(left), _rows(right)
    map_in_threads(lambda first: _accumulate(first, *factors, product), range(TASKS))
    return product


def top_of_product(
    left: csr_array, right: csr_array, k: int, skip: csr_array | None = None
) -> csr_array:
    """The k largest positive entries in each row of left @ right, apart from the cells of `skip`.

    Each row is stored best first, ties by column.
    """
    count, width = left.shape[0], right.shape[1]
    skip = csr_array((count, width)) if skip is None else skip
    heaps, factors = empty_heaps(count, Quota(k)), (_rows(left), _rows(right), _rows(skip))
    map_in_threads(lambda first: _select(first, *factors, width, heaps), range(TASKS))
    return best_of(heaps, width)


def best_of(heaps: Heaps, width: int) -> csr_array:
    """What the heaps hold, as rows that are best first. It uses them up."""
    sort_best_first(heaps)
    scores, columns, starts = pack(heaps, 0.0)
    # SciPy would widen the columns to the type of the starts.
    starts = starts.astype(np.int32 if len(scores) < 2**31 else np.int64)
    return csr_array(
        (scores.astype(np.float32), columns.copy(), starts), shape=(len(heaps.scores), width)
    )


def top_of_rows(matrix: csr_array, k: int) -> csr_array:
    return top_of_product(identity(matrix.shape[0]), matrix, k)


def product_at(left: csr_array, right: csr_array, cells: csr_array) -> Singles:
    """The entries of left @ right in the stored cells."""
    return _at_cells(_sample, left, right, cells)


def dots_at(left: csr_array, right: csr_array, cells: csr_array) -> Singles:
    """The entries of left @ right.T in the stored cells."""
    return _at_cells(_dots, left, right, cells)


def _at_cells(
    kernel: Callable[..., None], left: csr_array, right: csr_array, cells: csr_array
) -> Singles:
    found, factors = np.zeros(cells.nnz, np.float32), (_rows(left), _rows(right), _rows(cells))
    map_in_threads(lambda first: kernel(first, *factors, right.shape[1], found), range(TASKS))
    return found


def _rows(matrix: csr_array) -> Rows:
    """Unsigned indices spare the kernels a test for negative ones."""
    columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.uint64), columns, matrix.data.astype(np.float32, copy=False)


@compiled
def _accumulate(first: int, left: Rows, right: Rows, product: Singles) -> None:
    for row in range(first, len(product), TASKS):
        _add_row(row, left, right, product[row])


@compiled
def _add_row(row: int, left: Rows, right: Rows, sums: Singles) -> None:
    (starts, links, factors), (right_starts, columns, values) = left, right
    for entry in range(starts[row], starts[row + 1]):
        link, factor = links[entry], factors[entry]
        for cell in range(right_starts[link], right_starts[link + 1]):
            sums[columns[cell]] += factor * values[cell]


@compiled
def _select(first: int, left: Rows, right: Rows, skip: Rows, width: int, heaps: Heaps) -> None:
    (starts, links, factors), (right_starts, columns, values) = left, right
    sums = np.zeros(width, np.float32)
    last_row = np.full(width, -1, np.int32)
    touched, everything = np.empty(width + 1, np.uint32), np.arange(width).astype(np.uint32)
    for row in range(first, len(heaps.scores), TASKS):
        count = terms = 0
        for link in links[starts[row] : starts[row + 1]]:
            terms += int(right_starts[link + 1] - right_starts[link])
        # With many terms, reading every column costs less than noting those that were touched.
        if terms > width:
            _add_row(row, left, right, sums)
        else:
            for entry in range(starts[row], starts[row + 1]):
                link, factor = links[entry], factors[entry]
                for cell in range(right_starts[link], right_starts[link + 1]):
                    column = columns[cell]
                    sums[column] += factor * values[cell]
                    touched[count] = column
                    count += last_row[column] != row
                    last_row[column] = row
        for cell in range(skip[0][row], skip[0][row + 1]):
            sums[skip[1][cell]] = 0
        for column in everything if terms > width else touched[:count]:
            if sums[column] >= heaps.scores[row, 0]:
                offer(heaps, row, sums[column], column)
            sums[column] = 0


@compiled
def _sample(first: int, left: Rows, right: Rows, wanted: Rows, width: int, found: Singles) -> None:
    sums = np.zeros(width, np.float32)
    for row in range(first, len(left[0]) - 1, TASKS):
        for cell in range(wanted[0][row], wanted[0][row + 1]):
            sums[wanted[1][cell]] = 0
        _add_row(row, left, right, sums)
        for cell in range(wanted[0][row], wanted[0][row + 1]):
            found[cell] = sums[wanted[1][cell]]


@compiled
def _dots(first: int, left: Rows, right: Rows, wanted: Rows, width: int, found: Singles) -> None:
    (starts, links, factors), (right_starts, columns, values) = left, right
    dense = np.zeros(width, np.float32)
    for row in range(first, len(starts) - 1, TASKS):
        dense[links[starts[row] : starts[row + 1]]] = factors[starts[row] : starts[row + 1]]
        for cell in range(wanted[0][row], wanted[0][row + 1]):
            other = wanted[1][cell]
            for entry in range(right_starts[other], right_starts[other + 1]):
                found[cell] += dense[columns[entry]] * values[entry]
        dense[links[starts[row] : starts[row + 1]]] = 0
