"""The search for sparse data: a row meets only rows that share a feature, and not all of those.

Rows that share a rare feature are all scored. Popular features follow, rarest first, so a row
not met yet can share only this feature and more popular ones. That bounds its score, and whole
runs of rows that cannot enter the list are skipped. The result is exact.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cfdb.neighbors.kernel.postings import (
    LEAF,
    LOW_ROW,
    MASK_BITS,
    Entries,
    Postings,
    Query,
    best_score,
    index_postings,
    node_score,
    sift,
)
from cfdb.neighbors.kernel.search import Search, Sparse, split, unpack
from cfdb.neighbors.kernel.similarity import Formula, Vectors, floor, score
from cfdb.numeric.heaps import Heaps, Quota, admits, beats, empty_heaps, offer
from cfdb.numeric.matrices import Floats, Indices
from cfdb.numeric.threads import compiled

# A feature of more rows than this is popular.
RARE = 256
# Nanoseconds of one core, to compare with the tiled search.
RARE_PRODUCT_COST = 8.0
POPULAR_PRODUCT_COST = 1.6  # for each popular feature of the row that is met
# Each block pays for scratch arrays over all rows, so their number is capped.
MIN_BLOCK, MAX_BLOCKS = 512, 128
# Rows are scored this many at a time, or more.
BATCH = 24


class _Index(NamedTuple):
    formula: Formula
    sizes: Floats
    rare_by_row: Sparse
    rare_by_feature: Sparse  # times the feature's weight
    popular: Postings
    popular_weights: Floats


class _Scratch(NamedTuple):
    """The state of the search for one row's neighbors."""

    dense_row: Floats  # its value of each popular feature, times the weight
    met_by: Indices  # for every row, the last to meet it
    met: NDArray[np.uint32]  # rows that were met and are not offered yet,
    dots: Floats  # their dot products so far
    sizes: Floats  # and their sizes


@compiled
def pruned_cost(rows: Sparse, popularity: NDArray[np.intp]) -> float:
    """Estimated nanoseconds."""
    rare = popular = entries = squares = 0
    for row in range(len(rows.starts) - 1):
        length = longest = 0
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            count = popularity[rows.indices[entry]]
            popular_count = count * (count > RARE)
            rare += count - popular_count
            popular += popular_count
            length += count > RARE
            longest = max(longest, popular_count)
        # The bounds for a row's most popular feature are tight, so that one is nearly free.
        popular -= longest
        entries += length
        squares += length * length
    typical_length = squares / max(entries, 1)
    return RARE_PRODUCT_COST * rare + POPULAR_PRODUCT_COST * typical_length * (rare + popular)


class PrunedSearch(Search):
    def __init__(self, vectors: Vectors, quota: Quota) -> None:
        matrix, popularity = vectors.matrix, vectors.popularity
        features = np.argsort(-popularity, kind="stable")
        popular = features[popularity[features] > RARE]
        rare = np.flatnonzero((popularity > 1) & (popularity <= RARE))
        by_row = matrix[:, rare]
        by_feature = by_row.tocsc()
        by_feature.data *= np.repeat(vectors.weights[rare], popularity[rare])
        weights = vectors.weights[popular]
        postings = index_postings(matrix[:, popular], weights, vectors.sizes)
        self._index = _Index(
            vectors.formula, vectors.sizes, unpack(by_row), unpack(by_feature), postings, weights
        )
        rows = _similar_rows_together(np.flatnonzero(np.diff(matrix.indptr)), postings.by_row)
        self.blocks = split(rows, max(MIN_BLOCK, len(rows) // MAX_BLOCKS))
        self._quota = quota

    def solve(self, block: int) -> Heaps:
        heaps = empty_heaps(len(self.blocks[block]), self._quota)
        _solve(self._index, self.blocks[block], heaps)
        return heaps


def _similar_rows_together(rows: NDArray[np.intp], popular: Entries) -> NDArray[np.intp]:
    """Most of a row's work is on its second most popular feature. Share that in the cache."""
    seconds = np.minimum(popular.starts[rows] + 1, popular.starts[rows + 1])
    return rows[np.argsort(np.append(popular.indices, 0)[seconds], kind="stable")]


@compiled
def _solve(index: _Index, rows: Indices, heaps: Heaps) -> None:
    count, popular = len(index.sizes), index.popular.by_row
    scratch = _Scratch(
        np.zeros(len(index.popular_weights)),
        np.full(count, -1, np.int32),
        np.empty(count + 1, np.uint32),
        np.empty(count),
        np.empty(count),
    )
    dense_row, rare_dots = scratch.dense_row, np.empty(count)
    for place, row in enumerate(rows):
        first, last = np.int64(popular.starts[row]), np.int64(popular.starts[row + 1])
        per_bit = np.zeros(MASK_BITS)
        for entry in range(first, last):
            feature = popular.indices[entry]
            dense_row[feature] = popular.values[entry] * index.popular_weights[feature]
            per_bit[feature % MASK_BITS] += abs(dense_row[feature]) * index.popular.peak
        size, most_per_bit = index.sizes[row], per_bit.max()
        scratch.met_by[row] = row
        met = _meet_by_rare_features(index, row, scratch, rare_dots)
        _offer_met(index, scratch, met, size, heaps, place)
        for entry in range(last - 1, first - 1, -1):
            feature, rest, mask = popular.indices[entry], popular.rests[entry], popular.masks[entry]
            query = Query(size, dense_row[feature], rest, mask, most_per_bit)
            _search_feature(index, scratch, feature, query, row, heaps, place)
        for entry in range(first, last):
            dense_row[popular.indices[entry]] = 0


@compiled
def _meet_by_rare_features(index: _Index, row: int, scratch: _Scratch, dots: Floats) -> int:
    """Lists the rows that share a rare feature, and returns their number."""
    own, (starts, others, values) = index.rare_by_row, index.rare_by_feature
    met_by, met, count = scratch.met_by, scratch.met, 0
    for own_entry in range(own.starts[row], own.starts[row + 1]):
        feature, value = own.indices[own_entry], own.values[own_entry]
        for entry in range(starts[feature], starts[feature + 1]):
            other = others[entry]
            if met_by[other] == row:
                dots[other] += value * values[entry]
            else:
                met_by[other], met[count], dots[other] = row, other, value * values[entry]
                count += 1
    for place in range(count):
        scratch.dots[place], scratch.sizes[place] = dots[met[place]], index.sizes[met[place]]
    return count


@compiled
def _offer_met(
    index: _Index, scratch: _Scratch, count: int, size: float, heaps: Heaps, place: int
) -> None:
    """Adds the popular features to the dot products of the listed rows, and offers those."""
    starts, features, values = index.popular.by_row[:3]
    dense_row, met, dots = scratch.dense_row, scratch.met, scratch.dots
    # First entries go first, in a loop so short that the rows are fetched from memory together.
    for number in range(count):
        entry = starts[met[number]]
        if entry < starts[met[number] + 1]:
            dots[number] += values[entry] * dense_row[features[entry]]
    for number in range(count):
        other, dot = met[number], dots[number]
        for entry in range(np.uint64(starts[other] + 1), np.uint64(starts[other + 1])):
            dot += values[entry] * dense_row[features[entry]]
        offer(heaps, place, score(index.formula, dot, size, scratch.sizes[number]), other)


@compiled
def _search_feature(
    index: _Index, scratch: _Scratch, feature: int, query: Query, row: int, heaps: Heaps, place: int
) -> None:
    """Walks the tree over one feature's rows depth first, the more promising child first."""
    formula, postings, met_by = index.formula, index.popular, scratch.met_by
    tree, starts, others = postings.tree, postings.by_feature.starts, postings.by_feature.indices
    first, last, leaves = int(starts[feature]), int(starts[feature + 1]), len(tree) // 2
    entries, bounds, count = np.empty(LEAF, np.uint32), np.empty(LEAF), 0
    stack = [(1, leaves, formula.top_score)]
    while stack:
        node, span, bound = stack.pop()
        start = (node * span - leaves) * LEAF
        start, end = max(start, first), min(start + span * LEAF, last)
        if start >= end or not admits(heaps, place, bound, tree[node, LOW_ROW]):
            continue
        if span > 1:
            better, worse = 2 * node, 2 * node + 1
            high = node_score(tree, better, formula, query)
            low = node_score(tree, worse, formula, query)
            if beats(low, tree[worse, LOW_ROW], high, tree[better, LOW_ROW]):
                better, worse, high, low = worse, better, low, high
            stack.append((worse, span // 2, low))
            stack.append((better, span // 2, high))
            continue
        lowest = floor(heaps, place)
        for number in range(sift(postings, start, end, formula, query, lowest, entries, bounds)):
            other, size = others[entries[number]], postings.sizes[entries[number]]
            if admits(heaps, place, best_score(formula, query, bounds[number], size), other):
                scratch.met[count], scratch.dots[count], scratch.sizes[count] = other, 0.0, size
                count += met_by[other] != row
                met_by[other] = row
        if count >= BATCH:
            _offer_met(index, scratch, count, query.size, heaps, place)
            count = 0
    _offer_met(index, scratch, count, query.size, heaps, place)
