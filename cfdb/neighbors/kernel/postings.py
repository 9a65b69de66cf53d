"""The rows that have each popular feature, under a tree that bounds what they can score."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cfdb.neighbors.kernel.search import Sparse, unpack
from cfdb.neighbors.kernel.similarity import Formula, divisor, score
from cfdb.numeric.matrices import Floats
from cfdb.numeric.threads import compiled

LEAF = 64
MASK_BITS = 64
# Keeps a bound above the true dot product, whatever order that is summed in.
SLACK = 1 + 1e-12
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
    peak: float  # the greatest absolute value


class Query(NamedTuple):
    """One entry of the row whose neighbors are sought."""

    size: float
    value: float  # times the feature's weight
    rest: float
    mask: np.uint64
    most_per_bit: float  # that the features of one bit can add to a dot product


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
    peak = float(np.abs(rows.values).max(initial=0))
    return Postings(by_row, by_feature, sizes, _bounding_tree(by_feature, sizes), peak)


@compiled
def _summarize_rests(rows: Sparse, weights: Floats) -> tuple[Floats, NDArray[np.uint64]]:
    rests, masks = np.empty(len(rows.values)), np.empty(len(rows.values), np.uint64)
    for row in range(len(rows.starts) - 1):
        square, mask = 0.0, np.uint64(0)
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            rests[entry], masks[entry] = np.sqrt(square), mask
            feature = rows.indices[entry]
            square += rows.values[entry] ** 2 * abs(weights[feature])
            mask |= np.uint64(1) << np.uint64(feature % MASK_BITS)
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


@compiled
def best_score(formula: Formula, query: Query, dot: float, size: float) -> float:
    """A bound for a row of at least this size and at most this dot product."""
    dot = max(dot, 0.0) * SLACK
    if divisor(formula, dot, query.size, size) <= 0:
        return formula.top_score
    return min(score(formula, dot, query.size, size), formula.top_score)


@compiled
def node_score(tree: Floats, node: int, formula: Formula, query: Query) -> float:
    """A bound for the rows under a node. Rests multiply to no more than their norms do."""
    product = max(query.value * tree[node, HIGH_VALUE], query.value * tree[node, LOW_VALUE])
    dot = product + query.rest * tree[node, HIGH_REST]
    return best_score(formula, query, dot, tree[node, LOW_SIZE])


@compiled
def sift(
    postings: Postings,
    start: int,
    end: int,
    formula: Formula,
    query: Query,
    floor: float,
    entries: NDArray[np.uint32],
    dots: Floats,
) -> int:
    """Lists and counts the entries that may exceed `floor`, with bounds on their dot products."""
    (_, _, values, rests, masks), sizes = postings.by_feature, postings.sizes
    count = np.uint64(0)
    for entry in range(np.uint64(start), np.uint64(end)):
        by_bits = _count_bits(masks[entry] & query.mask) * query.most_per_bit
        dot = query.value * values[entry] + min(query.rest * rests[entry], by_bits)
        entries[count], dots[count] = entry, dot
        count += np.uint64(dot > floor * divisor(formula, dot, query.size, sizes[entry]))
    return int(np.int64(count))


@compiled
def _count_bits(mask: np.uint64) -> int:
    """The compiler knows this loop, and replaces it with one instruction."""
    count = 0
    while mask:
        mask &= mask - np.uint64(1)
        count += 1
    return count
