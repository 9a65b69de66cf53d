"""The rows that have each popular feature, under a tree that bounds what they can score."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cfdb.compute.ratings import Floats
from cfdb.compute.search import Sparse, unpack
from cfdb.compute.threads import compiled

LEAF = 64
# What a node of the tree knows of the entries under it.
HIGH_VALUE, LOW_VALUE, HIGH_REST, LOW_SIZE, LOW_ROW = range(5)


class Entries(NamedTuple):
    """Ratings, each with a summary of its rest: the more popular features of the same row."""

    starts: NDArray[np.uint32]
    indices: NDArray[np.uint32]
    values: Floats
    rests: Floats  # the norm of the rest
    masks: NDArray[np.uint64]  # a bit per feature of the rest; disjoint masks share no feature


class Postings(NamedTuple):
    by_row: Entries
    by_feature: Entries
    sizes: Floats  # of the row of each entry of by_feature
    tree: Floats  # node n has children 2n and 2n + 1; leaves cover by_feature in runs of LEAF


def index_postings(matrix: csr_array, weights: Floats, sizes: Floats) -> Postings:
    """The columns of `matrix` must be in order of falling popularity."""
    matrix.sort_indices()
    rows = unpack(matrix)
    by_row = Entries(*rows, *_summarize_rests(rows, weights))
    owners = matrix.tocoo(copy=False).row.astype(np.uint32)
    # Bounds are tight where a node's entries are alike: nearly one value, and then one size.
    mantissas, exponents = np.frexp(rows.values)
    bands = np.ldexp(np.rint(32 * mantissas), exponents)
    order = np.lexsort((sizes[owners], bands, rows.indices))
    starts = np.searchsorted(rows.indices[order], np.arange(matrix.shape[1] + 1)).astype(np.uint32)
    by_feature = Entries(
        starts, owners[order], rows.values[order], by_row.rests[order], by_row.masks[order]
    )
    sizes = sizes[by_feature.indices]
    return Postings(by_row, by_feature, sizes, _bounding_tree(by_feature, sizes))


@compiled
def _summarize_rests(rows: Sparse, weights: Floats) -> tuple[Floats, NDArray[np.uint64]]:
    rests, masks = np.empty(len(rows.values)), np.empty(len(rows.values), np.uint64)
    for row in range(len(rows.starts) - 1):
        square, mask = 0.0, np.uint64(0)
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            rests[entry], masks[entry] = np.sqrt(square), mask
            feature = rows.indices[entry]
            square += rows.values[entry] ** 2 * abs(weights[feature])
            mask |= np.uint64(1) << np.uint64(feature % 64)
    return rests, masks


def _bounding_tree(entries: Entries, sizes: Floats) -> Floats:
    runs = np.arange(0, len(sizes), LEAF)
    leaves = 1 << len(runs).bit_length()
    tree = np.zeros((2 * leaves, 5))
    for fact, extreme, values in (
        (HIGH_VALUE, np.maximum, entries.values),
        (LOW_VALUE, np.minimum, entries.values),
        (HIGH_REST, np.maximum, entries.rests),
        (LOW_SIZE, np.minimum, sizes),
        (LOW_ROW, np.minimum, entries.indices),
    ):
        # Leaves past the last entry stay zero, which can only loosen a bound.
        level = np.pad(extreme.reduceat(values, runs), (0, leaves - len(runs)))
        while len(level) > 1:
            tree[len(level) : 2 * len(level), fact] = level
            level = extreme(level[::2], level[1::2])
    return tree
