"""The search for sparse data: a row meets only rows that share a feature, and not all of those.

Rows that share a rare feature are all scored. Popular features follow, rarest first, so a row
not met yet can share only this feature and more popular ones. That bounds its score, and whole
runs of rows that cannot enter the list are skipped. The result is exact.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cfdb.compute.heaps import Heaps, admits, beats, empty_heaps, floor, offer
from cfdb.compute.postings import (
    HIGH_REST,
    HIGH_VALUE,
    LEAF,
    LOW_ROW,
    LOW_SIZE,
    LOW_VALUE,
    Entries,
    Postings,
    index_postings,
)
from cfdb.compute.ratings import Floats, Indices
from cfdb.compute.search import Search, Sparse, split, unpack
from cfdb.compute.similarity import Formula, Vectors, divisor, score
from cfdb.compute.threads import compiled

# A feature of more rows than this is popular.
RARE = 256
# Nanoseconds of one core, to compare with the tiled search.
RARE_PRODUCT_COST = 8.0
POPULAR_PRODUCT_COST = 0.4  # for each popular feature of the row that is met
# Each block pays for scratch arrays over all rows, so their number is capped.
MIN_BLOCK, MAX_BLOCKS = 512, 128
# Keeps a bound above the true dot product, whatever order that is summed in.
SLACK = 1 + 1e-12


class _Index(NamedTuple):
    formula: Formula
    sizes: Floats
    rare_by_row: Sparse
    rare_by_feature: Sparse  # times the feature's weight
    popular: Postings
    popular_weights: Floats


class _Query(NamedTuple):
    """One popular feature of the row whose neighbors are sought."""

    row: int
    place: int  # of that row in its heaps
    size: float
    feature: int
    value: float  # times the feature's weight
    rest: float
    mask: np.uint64


def pruned_cost(vectors: Vectors) -> float:
    """Estimated nanoseconds."""
    return _cost(unpack(vectors.matrix), vectors.popularity)


@compiled
def _cost(rows: Sparse, popularity: NDArray[np.intp]) -> float:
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
    def __init__(self, vectors: Vectors, k: int) -> None:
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
        rows = np.flatnonzero(np.diff(matrix.indptr))
        self.blocks = split(rows, max(MIN_BLOCK, len(rows) // MAX_BLOCKS))
        self._k = k

    def solve(self, block: int) -> Heaps:
        heaps = empty_heaps(len(self.blocks[block]), self._k)
        _solve(self._index, self.blocks[block], heaps)
        return heaps


@compiled
def _solve(index: _Index, rows: Indices, heaps: Heaps) -> None:
    count, popular, sizes = len(index.sizes), index.popular.by_row, index.sizes
    met_by = np.full(count, -1, np.int32)
    dots, met = np.empty(count), np.empty(count, np.uint32)
    spread = np.zeros(len(index.popular_weights))  # the row's popular features, times weights
    for place, row in enumerate(rows):
        first, last = np.int64(popular.starts[row]), np.int64(popular.starts[row + 1])
        for entry in range(first, last):
            feature = popular.indices[entry]
            spread[feature] = popular.values[entry] * index.popular_weights[feature]
        met_by[row] = row
        others = met[: _add_rare_dots(index, row, met_by, met, dots)]
        if first < last:
            for other in others:
                dots[other] += _popular_dot(popular, spread, other)
        for other in others:
            offer(heaps, place, score(index.formula, dots[other], sizes[row], sizes[other]), other)
        for entry in range(last - 1, first - 1, -1):
            feature = popular.indices[entry]
            rest, mask = popular.rests[entry], popular.masks[entry]
            query = _Query(row, place, sizes[row], feature, spread[feature], rest, mask)
            _search_feature(index.popular, index.formula, query, spread, met_by, heaps)
        for entry in range(first, last):
            spread[popular.indices[entry]] = 0


@compiled
def _add_rare_dots(
    index: _Index, row: int, met_by: Indices, met: NDArray[np.uint32], dots: Floats
) -> int:
    """Lists the rows that share a rare feature in `met`, and returns their number."""
    own, (starts, others, values) = index.rare_by_row, index.rare_by_feature
    count = 0
    for own_entry in range(own.starts[row], own.starts[row + 1]):
        feature, value = own.indices[own_entry], own.values[own_entry]
        for entry in range(starts[feature], starts[feature + 1]):
            other = others[entry]
            if met_by[other] == row:
                dots[other] += value * values[entry]
            else:
                met_by[other], met[count], dots[other] = row, other, value * values[entry]
                count += 1
    return count


@compiled
def _popular_dot(by_row: Entries, spread: Floats, other: int) -> float:
    dot = 0.0
    for entry in range(by_row.starts[other], by_row.starts[other + 1]):
        dot += by_row.values[entry] * spread[by_row.indices[entry]]
    return dot


@compiled
def _best_score(formula: Formula, query: _Query, product: float, rest: float, size: float) -> float:
    """A bound for a row of at least `size`, with at most this product and norm of its rest."""
    dot = max(product + query.rest * rest, 0.0) * SLACK
    if divisor(formula, dot, query.size, size) <= 0:
        return formula.top_score
    return min(score(formula, dot, query.size, size), formula.top_score)


@compiled
def _node_score(tree: Floats, node: int, formula: Formula, query: _Query) -> float:
    product = max(query.value * tree[node, HIGH_VALUE], query.value * tree[node, LOW_VALUE])
    return _best_score(formula, query, product, tree[node, HIGH_REST], tree[node, LOW_SIZE])


@compiled
def _search_feature(
    postings: Postings,
    formula: Formula,
    query: _Query,
    spread: Floats,
    met_by: Indices,
    heaps: Heaps,
) -> None:
    """Walks the tree over one feature's rows depth first, the more promising child first."""
    tree, sizes, (starts, others, values, rests, masks) = (
        postings.tree,
        postings.sizes,
        postings.by_feature,
    )
    first, last = int(starts[query.feature]), int(starts[query.feature + 1])
    leaves = len(tree) // 2
    stack = [(1, leaves, formula.top_score)]
    while stack:
        node, span, bound = stack.pop()
        start = (node * span - leaves) * LEAF
        start, end = max(start, first), min(start + span * LEAF, last)
        if start >= end or not admits(heaps, query.place, bound, tree[node, LOW_ROW]):
            continue
        if span > 1:
            better, worse = 2 * node, 2 * node + 1
            high = _node_score(tree, better, formula, query)
            low = _node_score(tree, worse, formula, query)
            if beats(low, tree[worse, LOW_ROW], high, tree[better, LOW_ROW]):
                better, worse, high, low = worse, better, low, high
            stack.append((worse, span // 2, low))
            stack.append((better, span // 2, high))
            continue
        lowest = floor(heaps, query.place)
        for entry in range(np.uint64(start), np.uint64(end)):
            product = query.value * values[entry]
            rest = rests[entry] * ((masks[entry] & query.mask) != 0)
            dot, size = product + query.rest * rest, sizes[entry]
            if dot <= lowest * divisor(formula, dot, query.size, size):
                continue
            other, bound = others[entry], _best_score(formula, query, product, rest, size)
            if admits(heaps, query.place, bound, other) and met_by[other] != query.row:
                met_by[other] = query.row
                dot = _popular_dot(postings.by_row, spread, other)
                offer(heaps, query.place, score(formula, dot, query.size, size), other)
                lowest = floor(heaps, query.place)
