"""Item-to-item weights W, such that the sum of signal(r_i) * W[i, j] says how much j is wanted.

Among the most rated items (the head), W is a linear regression of likes on signals, as in EASE
(Steck 2019). Where ridge regression keeps s / (s + penalty) of a direction with eigenvalue s,
this keeps s^2 / (s^2 + penalty^2), which lets through less noise. Pairs that involve any other
item (the tail) get the chance of a two-step random walk, so memory is bounded on any catalog.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array

from cfdb.numeric.log import Rows
from cfdb.numeric.matrices import Singles, rows_of, with_values
from cfdb.numeric.products import TASKS, dense_product, top_of_product
from cfdb.numeric.ratings import Ratings
from cfdb.numeric.threads import compiled, compiled_loosely, map_in_threads


class LinearConfig(NamedTuple):
    signal_power: float = 1.5  # Chosen: a low rating counts for little.
    count_powers: tuple[float, ...] = (1, 0.25)  # Tried for counts, whose size may say little.
    head_targets: int = 100  # Cost cap: weights that SQL reads for a rated item,
    tail_targets: int = 24  # and those from the random walk.
    head_sizes: tuple[int, int] = (2200, 5000)  # Cost cap: the fewest and most items in the head.
    head_growth: float = 155  # Cost cap: items per fifth root of the number of ratings.
    rank_share: float = 0.25  # Cost cap: the filter leaves next to nothing of weaker directions.
    refit_steps: int = 2  # Cost cap: of conjugate gradients, after the weights are pruned.
    refit_penalty: float = 0.1  # Fitted: the share of the penalty that applies there.
    user_discount: float = 0.5  # Fitted: a user's weight falls by this power of their count,
    popularity_discount: float = 0.1  # and a target's by this one.
    typical_items: int = 1500  # Fitted: the strongest items set the penalty's common part.
    walk_damping: float = 10  # Fitted: ratings added to each item that lead the walk nowhere.
    like_share: float = 0.4  # Fitted: of the regression's target; the rest is the grade.
    count_quantile: float = 0.999  # Guard: a stray count must not make its item the most wanted.


LINEAR = LinearConfig()


def head_size(rating_count: int) -> int:
    """Its cube, the cost of a fit, grows more slowly than the data."""
    return int(np.clip(LINEAR.head_growth * rating_count**0.2, *LINEAR.head_sizes))


class LinearFit:
    """All of the work that does not depend on the penalty."""

    def __init__(self, ratings: Ratings, size: int, power: float = LINEAR.signal_power) -> None:
        ratings = replace(ratings)  # so that the matrix which it caches is freed after this
        self._signals = ratings.signals(power)
        self._counts = np.bincount(ratings.items, minlength=ratings.shape[1])
        self._lengths = np.diff(self._signals.indptr)
        self._targets = _targets(ratings, power)
        self.head = np.sort(np.argsort(-self._counts, kind="stable")[:size])

        user_weights = np.maximum(self._lengths, 1).astype(np.float32) ** -LINEAR.user_discount
        weighted = (diags_array(user_weights) @ self._signals[:, self.head]).T.tocsr()
        self._gram = dense_product(weighted, self._signals[:, self.head])
        cross = dense_product(weighted, self._targets[:, self.head])

        # Half of an item's penalty grows with its own weight in the data, as under dropout.
        own = self._gram.diagonal()
        # The other half is alike for any size of head, so a penalty carries over between sizes.
        self._regularization = own + (np.sort(own)[-LINEAR.typical_items :].mean() or np.float32(1))
        scale = np.asarray(self._regularization**-0.5, np.float32)
        spectrum, basis = _eigh(self._gram * scale * scale[:, None])
        rank = max(int(size * LINEAR.rank_share), 1)
        self.spectrum = np.maximum(spectrum[::-1][:rank], 0)
        self._basis = basis[:, ::-1][:, :rank] * scale[:, None]
        counts = np.maximum(self._counts[self.head], 1)
        popularity = (counts / counts.max()).astype(np.float32)
        self._projected = self._basis.T @ cross * popularity**-LINEAR.popularity_discount

    def project(self, histories: csr_array) -> Singles:
        """Rows of signals in the form that `dense_scores` takes."""
        return np.asarray(histories[:, self.head] @ self._basis, np.float32)

    def dense_scores(self, projected: Singles, penalty: float) -> Singles:
        """Scores of the head items from every weight, which `head_weights` approximates."""
        gains = self.spectrum / (self.spectrum**2 + np.float32(penalty) ** 2)
        return np.asarray((projected * gains) @ self._projected, np.float32)

    def head_weights(self, penalty: float) -> csr_array:
        """Items by items, with at most `head_targets` weights in a row."""
        dense = self.dense_scores(self._basis, penalty)
        np.fill_diagonal(dense, 0)
        magnitudes = np.abs(dense)
        last = max(len(dense) - LINEAR.head_targets, 0)
        kept = np.zeros(dense.shape, bool)
        np.put_along_axis(kept, np.argpartition(magnitudes, last)[:, last:], True, axis=1)
        kept &= magnitudes > 1e-5 * magnitudes.max(axis=1, keepdims=True)
        metric = self._gram.copy()
        np.fill_diagonal(
            metric, metric.diagonal() + LINEAR.refit_penalty * penalty * self._regularization
        )
        by_target = csr_array(kept).T.tocsr()
        weights = _refit(np.ascontiguousarray(dense.T), by_target, metric)
        cells = self.head[by_target.indices], self.head[rows_of(by_target)]
        return csr_array((weights, cells), shape=(len(self._counts),) * 2)

    def tail_weights(self) -> csr_array:
        """Items by items, with at most `tail_targets` weights in a row and none within the head."""
        items, size = self._signals.indices, len(self._counts)
        in_head = np.isin(np.arange(size), self.head)
        squares = self._signals.data**2
        energy = np.bincount(items, squares, size) + LINEAR.walk_damping * (squares.mean() or 1)
        leave = (1 / energy).astype(np.float32)
        out = with_values(self._signals, self._signals.data * leave[items]).T.tocsr()
        shares = self._targets.data / np.repeat(self._lengths.astype(np.float32), self._lengths)
        weights = csr_array((size, size), dtype=np.float32)
        for sources, targets in ((~in_head, shares), (in_head, shares * ~in_head[items])):
            back = with_values(self._targets, targets).copy()
            back.eliminate_zeros()
            rows = eye_array(size, dtype=np.float32, format="csr")[sources]
            weights += rows.T @ top_of_product(out[sources], back, LINEAR.tail_targets, skip=rows)
        return weights


@compiled
def _eigh(matrix: Singles) -> tuple[Singles, Singles]:
    """SciPy's holds the GIL for seconds, and NumPy's works in double precision."""
    return np.linalg.eigh(matrix)


def _targets(ratings: Ratings, power: float) -> csr_array:
    """What the regression predicts. A grade is a less noisy sign of a like than the like alone."""
    grades = ratings.signals(power if ratings.implicit else 1).data
    if ratings.implicit:
        grades = np.minimum(grades, np.quantile(grades, LINEAR.count_quantile, method="lower"))
        return with_values(ratings.by_user, grades / (grades.mean() or np.float32(1)))
    share, likes = np.float32(LINEAR.like_share), ratings.is_like(ratings.by_user.data)
    return with_values(ratings.by_user, (1 - share) * grades + share * likes)


def _refit(dense: Singles, kept: csr_array, metric: Singles) -> Singles:
    """Weights on the kept cells that make up for the dropped ones. Both have a row for each target."""
    weights = np.empty(kept.nnz, np.float32)
    where = kept.indptr.astype(np.int64), kept.indices.astype(np.int64)
    map_in_threads(
        lambda first: _descend(first, dense, *where, metric, LINEAR.refit_steps, weights),
        range(TASKS),
    )
    return weights


@compiled_loosely
def _descend(
    first: int,
    dense: Singles,
    starts: Rows,
    sources: Rows,
    metric: Singles,
    steps: int,
    found: Singles,
) -> None:
    """Conjugate gradients for each target, minimizing (w - dense)' metric (w - dense)."""
    tiny, width = np.finfo(np.float32).tiny, len(dense)
    dropped, spread = np.empty(width, np.float32), np.empty(width, np.float32)
    residual, direction, change = np.empty(width), np.empty(width), np.empty(width)
    for target in range(first, width, TASKS):
        part = slice(starts[target], starts[target + 1])
        kept, weights, previous = sources[part], found[part], np.inf
        for source in range(width):
            dropped[source], spread[source] = dense[target, source], 0
        for k, source in enumerate(kept):
            weights[k], dropped[source], direction[k] = dropped[source], 0, 0
        for k, source in enumerate(kept):
            residual[k] = _dot(metric[source], dropped)
        for _ in range(steps):
            size = curvature = 0.0
            for k, source in enumerate(kept):
                size += residual[k] ** 2 / metric[source, source]
            for k, source in enumerate(kept):
                direction[k] = (
                    residual[k] / metric[source, source] + size / (previous + tiny) * direction[k]
                )
                spread[source] = direction[k]
            for k, source in enumerate(kept):
                change[k] = _dot(metric[source], spread)
                curvature += direction[k] * change[k]
            for k in range(len(kept)):
                weights[k] += size / (curvature + tiny) * direction[k]
                residual[k] -= size / (curvature + tiny) * change[k]
            previous = size


@compiled_loosely
def _dot(left: Singles, right: Singles) -> float:
    total = np.float32(0)
    for k in range(len(left)):
        total += left[k] * right[k]
    return float(total)
