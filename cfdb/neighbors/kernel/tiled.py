"""The search for data in which most pairs overlap: every dot product, one tile at a time.

Rows are sorted by length and cut into blocks; a tile is one block against another. Each tile
sends the features that are dense within it to BLAS, adds up the rest sparsely, and serves the
lists of both its blocks.
"""

import threading
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cfdb.neighbors.kernel.search import Advance, Search, Sparse, Store, split, unpack
from cfdb.neighbors.kernel.similarity import Formula, Vectors, divisor, floor, score
from cfdb.numeric.heaps import Heaps, Quota, empty_heaps, offer
from cfdb.numeric.matrices import Floats, Indices, with_values
from cfdb.numeric.threads import compiled, map_in_threads

# Nanoseconds of one core. Only their ratios matter, and only to speed.
PAIR_COST = 1.2
FEATURE_COST_PER_TILE = 4.0
SPARSE_PRODUCT_COST = 0.8
BLAS_PRODUCT_COST_PER_BYTE = 0.0055
# Rows in a block. One row of a tile stays in the first-level cache, and the tile in the last.
BLOCK = 1024
# Bounds the memory of the dense operands.
PANEL_FEATURES = 1024


class _Block(NamedTuple):
    ids: Indices
    sizes: Floats
    by_row: Sparse
    by_feature: Sparse


def tiled_cost(vectors: Vectors) -> float:
    """Estimated nanoseconds."""
    count = np.count_nonzero(np.diff(vectors.matrix.indptr))
    sparse = SPARSE_PRODUCT_COST * vectors.popularity.astype(np.float64) ** 2
    products = np.minimum(sparse, 8 * BLAS_PRODUCT_COST_PER_BYTE * count**2).sum()
    per_tile = FEATURE_COST_PER_TILE * len(sparse) * (count / BLOCK) ** 2
    return float(PAIR_COST * count**2 + products + per_tile) / 2


class TiledSearch(Search):
    def __init__(self, vectors: Vectors, quota: Quota) -> None:
        matrix, lengths = vectors.matrix, np.diff(vectors.matrix.indptr)
        rows = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        self.blocks = split(rows, BLOCK)
        exact = _exact_in_float32(unpack(matrix), vectors.weights)
        self._weights = vectors.weights.astype(np.float32 if exact else np.float64)
        self._formula, self._quota = vectors.formula, quota

        def prepare(ids: Indices) -> _Block:
            part = matrix[ids]
            part = with_values(part, part.data.astype(self._weights.dtype, copy=False))
            return _Block(ids, vectors.sizes[ids], unpack(part), unpack(part.tocsc()))

        self._blocks = map_in_threads(prepare, self.blocks)

    def solve(self, block: int) -> Heaps:
        own = self._blocks[block]
        heaps = empty_heaps(len(own.ids), self._quota)
        for number, other in enumerate(self._blocks):
            closed = empty_heaps(len(other.ids), Quota(1, np.inf))
            same = number == block
            dots = self._dots(own, other)
            _offer_tile(dots, self._formula, own, heaps, other, heaps if same else closed, same)
        return heaps

    def solve_all(self, store: Store, advance: Advance) -> None:
        """Half the work of solving each block apart, since similarity is symmetric."""
        heaps = [empty_heaps(len(ids), self._quota) for ids in self.blocks]
        locks = [threading.Lock() for _ in self.blocks]
        tiles = _tile_order(len(self.blocks))
        rows = sum(map(len, self.blocks))

        def solve_tile(tile: tuple[int, int]) -> None:
            light, heavy = tile
            left, right = self._blocks[light], self._blocks[heavy]
            dots = self._dots(left, right)
            with ExitStack() as held:
                for block in sorted(set(tile)):
                    held.enter_context(locks[block])
                _offer_tile(
                    dots, self._formula, left, heaps[light], right, heaps[heavy], left is right
                )
            advance(rows / len(tiles))

        map_in_threads(solve_tile, tiles)
        map_in_threads(lambda done: store(*done), zip(self.blocks, heaps, strict=True))

    def _dots(self, left: _Block, right: _Block) -> NDArray[Any]:
        """Left rows by right rows. Of a block against itself, only the part below the diagonal."""
        shape, dtype = (len(left.ids), len(right.ids)), self._weights.dtype
        blas_cost = BLAS_PRODUCT_COST_PER_BYTE * dtype.itemsize * shape[0] * shape[1]
        products = np.diff(left.by_feature.starts) * np.diff(right.by_feature.starts)
        dense = np.flatnonzero(products > blas_cost / SPARSE_PRODUCT_COST)
        dots = self._dense_dots(left, right, dense[:PANEL_FEATURES])
        for start in range(PANEL_FEATURES, len(dense), PANEL_FEATURES):
            dots += self._dense_dots(left, right, dense[start : start + PANEL_FEATURES])
        _add_sparse_dots(dots, left.by_row, right.by_feature, self._weights, dense, left is right)
        return dots

    def _dense_dots(self, left: _Block, right: _Block, features: NDArray[np.intp]) -> NDArray[Any]:
        panel = _panel(left.by_feature, features, len(left.ids))
        # NumPy halves the work when it sees the same array twice.
        other = panel if left is right else _panel(right.by_feature, features, len(right.ids))
        weights = self._weights[features]
        dots: NDArray[Any] = (panel.T if (weights == 1).all() else panel.T * weights) @ other
        return dots


def _tile_order(count: int) -> list[tuple[int, int]]:
    """Like blocks first, which raises the floors early; successive tiles rarely share a block."""
    return [
        (heavy + gap, heavy)
        for gap in range(count)
        for heavy in sorted(range(count - gap), key=lambda block: block // max(gap, 1) % 2)
    ]


@compiled
def _exact_in_float32(rows: Sparse, weights: Floats) -> bool:
    """Whether every partial sum of every dot product is a whole number of quarters below 2**24."""
    for row in range(len(rows.starts) - 1):
        square, whole = 0.0, True
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            halves, weight = 2 * rows.values[entry], weights[rows.indices[entry]]
            whole &= (halves == np.rint(halves)) & (weight == np.rint(weight))
            square += halves * halves * abs(weight)
        if not whole or square >= 2**24:
            return False
    return True


@compiled
def _panel(by_feature: Sparse, features: NDArray[np.intp], rows: int) -> NDArray[Any]:
    starts, indices, values = by_feature
    panel = np.zeros((len(features), rows), values.dtype)
    for place, feature in enumerate(features):
        for entry in range(starts[feature], starts[feature + 1]):
            panel[place, indices[entry]] = values[entry]
    return panel


@compiled
def _add_sparse_dots(
    dots: NDArray[Any],
    left: Sparse,
    right: Sparse,
    weights: NDArray[Any],
    dense: NDArray[np.intp],
    same: bool,
) -> None:
    starts, others, values = right
    # Against itself, a row meets only the rows before it: each feature's range grows as they pass.
    ends = starts[:-1].copy() if same else starts[1:].copy()
    growth = np.full(len(ends), same, np.uint8)
    for feature in dense:
        ends[feature], growth[feature] = starts[feature], 0
    for row in range(len(dots)):
        for own in range(left.starts[row], left.starts[row + 1]):
            feature = left.indices[own]
            value = left.values[own] * weights[feature]
            for entry in range(np.uint64(starts[feature]), np.uint64(ends[feature])):
                dots[row, others[entry]] += value * values[entry]
            if same:
                ends[feature] += growth[feature]


@compiled
def _offer_tile(
    dots: NDArray[Any],
    formula: Formula,
    left: _Block,
    left_heaps: Heaps,
    right: _Block,
    right_heaps: Heaps,
    same: bool,
) -> None:
    """Offers each pair of a tile to the heaps of both its rows."""
    width, sizes = dots.shape[1], right.sizes
    floors = np.array([floor(right_heaps, column) for column in range(width)])
    passed, hits = np.empty(width, np.uint8), np.empty(width, np.uint32)
    for row in range(len(dots)):
        size, own_floor = left.sizes[row], floor(left_heaps, row)
        end = row if same else width
        # This loop has no branch or division, so that it compiles to vector instructions.
        for column in range(end):
            dot, lowest = np.float64(dots[row, column]), min(own_floor, floors[column])
            passed[column] = dot > lowest * divisor(formula, dot, size, sizes[column])
        count = 0
        for column in range(end):
            hits[np.uint32(count)] = column
            count += passed[column]
        for hit in range(count):
            column = hits[hit]
            found = score(formula, np.float64(dots[row, column]), size, sizes[column])
            offer(left_heaps, row, found, right.ids[column])
            offer(right_heaps, column, found, left.ids[row])
            floors[column] = floor(right_heaps, column)
        if same:
            floors[row] = floor(left_heaps, row)
