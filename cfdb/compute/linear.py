"""Item-to-item weights W, such that the sum of signal(r_i) * W[i, j] says how much j is wanted.

Among the most rated items (the head), W is a linear regression of likes on signals, as in EASE
(Steck 2019). Where ridge regression keeps s / (s + penalty) of a direction with eigenvalue s,
this keeps s^2 / (s^2 + penalty^2), which lets through less noise. Pairs that involve any other
item (the tail) get the chance of a two-step random walk, so memory is bounded on any catalog.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array, eye_array

from cfdb.compute.matrices import Singles, with_values
from cfdb.compute.products import dense_product, top_of_product
from cfdb.compute.ratings import Ratings

SIGNAL_POWER = 1.5
HEAD_TARGETS = 100
TAIL_TARGETS = 24
# Least squares favors popular targets; their weights are divided by this power of their count.
POPULARITY_DISCOUNT = 0.1
# A walk from an item with few ratings is trusted as if it had this many more that led nowhere.
WALK_DAMPING = 10
REFIT_STEPS = 2


def positions(ratings: Ratings) -> Singles:
    """Each entry of `by_user` from 0 to 1 along the scale, or ln(1 + count) when implicit."""
    values = ratings.by_user.data
    if ratings.implicit:
        found = np.log1p(np.maximum(values, 0))
    elif ratings.high > ratings.low:
        found = np.clip((values - ratings.low) / (ratings.high - ratings.low), 0, 1)
    else:
        found = np.ones(len(values))
    return np.asarray(found, np.float32)


def signals(ratings: Ratings) -> csr_array:
    """Users by items: how strongly each rating speaks for the items like it."""
    return with_values(
        ratings.by_user, positions(ratings) ** (1 if ratings.implicit else SIGNAL_POWER)
    )


def head_size(rating_count: int) -> int:
    """Its cube, the cost of a fit, grows more slowly than the data."""
    return int(np.clip(155 * rating_count**0.2, 2200, 5000))


class LinearFit:
    """All of the work that does not depend on the penalty."""

    def __init__(self, ratings: Ratings, size: int) -> None:
        self._signals = signals(ratings)
        self._counts = np.bincount(ratings.items, minlength=ratings.shape[1])
        self._lengths = np.diff(self._signals.indptr)
        self._wanted = _wanted(ratings)
        self.head = np.sort(np.argsort(-self._counts, kind="stable")[:size])

        # A user counts as the square root of their number of ratings, not as all of them.
        say = np.repeat(np.maximum(self._lengths, 1).astype(np.float32) ** -0.5, self._lengths)
        weighted = with_values(self._signals, self._signals.data * say)[:, self.head].T.tocsr()
        self._gram = dense_product(weighted, self._signals[:, self.head])
        cross = dense_product(weighted, self._wanted[:, self.head])

        # Half of an item's penalty grows with its own weight in the data, as under dropout.
        own = self._gram.diagonal()
        # The other half is alike for any size of head, so a penalty carries over between sizes.
        self._shares = own + (np.sort(own)[-1500:].mean() or np.float32(1))
        scale = self._shares**-0.5
        spectrum, basis = eigh(self._gram * scale * scale[:, None], driver="evd", overwrite_a=True)
        # The filter leaves next to nothing of the weaker directions.
        rank = max(size // 4, 1)
        self.spectrum = np.maximum(spectrum[::-1][:rank], 0)
        self._basis = basis[:, ::-1][:, :rank] * scale[:, None]
        counts = np.maximum(self._counts[self.head], 1)
        self._popularity = (counts / counts.max()).astype(np.float32)
        self._projected = self._basis.T @ cross * self._popularity**-POPULARITY_DISCOUNT

    def project(self, histories: csr_array) -> Singles:
        """Rows of signals in the form that `dense_scores` takes."""
        return np.asarray(histories[:, self.head] @ self._basis, np.float32)

    def dense_scores(self, projected: Singles, penalty: float) -> Singles:
        """Scores of the head items from every weight, which `head_weights` approximates."""
        gains = self.spectrum / (self.spectrum**2 + np.float32(penalty) ** 2)
        return np.asarray((projected * gains) @ self._projected, np.float32)

    def head_weights(self, penalty: float) -> csr_array:
        """Items by items, with at most HEAD_TARGETS weights in a row."""
        dense = self.dense_scores(self._basis, penalty)
        np.fill_diagonal(dense, 0)
        # Popular targets reach more lists, so an error in their weights costs more.
        worth = np.abs(dense) * self._popularity**0.3
        last = max(len(dense) - HEAD_TARGETS, 0)
        kept = np.zeros(dense.shape, bool)
        np.put_along_axis(kept, np.argpartition(worth, last, axis=1)[:, last:], True, axis=1)
        kept &= worth > 1e-5 * worth.max(axis=1, keepdims=True)
        metric = self._gram.copy()
        np.fill_diagonal(metric, metric.diagonal() + 0.1 * penalty * self._shares)
        weights = _refit(dense, kept, metric)
        rows, columns = np.nonzero(kept)
        cells = self.head[rows], self.head[columns]
        return csr_array((weights[rows, columns], cells), shape=(len(self._counts),) * 2)

    def tail_weights(self) -> csr_array:
        """Items by items, with at most TAIL_TARGETS weights in a row and none within the head."""
        items, size = self._signals.indices, len(self._counts)
        in_head = np.isin(np.arange(size), self.head)
        squares = self._signals.data**2
        energy = np.bincount(items, squares, size) + WALK_DAMPING * (squares.mean() or 1)
        leave = (1 / energy).astype(np.float32)
        out = with_values(self._signals, self._signals.data * leave[items]).T.tocsr()
        shares = self._wanted.data / np.repeat(self._lengths.astype(np.float32), self._lengths)
        weights = csr_array((size, size), dtype=np.float32)
        for sources, targets in ((~in_head, shares), (in_head, shares * ~in_head[items])):
            back = with_values(self._wanted, targets).copy()
            back.eliminate_zeros()
            rows = eye_array(size, dtype=np.float32, format="csr")[sources]
            weights += rows.T @ top_of_product(out[sources], back, TAIL_TARGETS, skip=rows)
        return weights


def _wanted(ratings: Ratings) -> csr_array:
    """What the regression predicts. A grade is a less noisy sign of a like than the like alone."""
    grades = positions(ratings)
    if ratings.implicit:
        # One stray count must not make its item the most wanted.
        grades = np.minimum(grades, np.quantile(grades, 0.999, method="lower"))
        return with_values(ratings.by_user, grades / (grades.mean() or np.float32(1)))
    return with_values(ratings.by_user, 0.6 * grades + np.float32(0.4) * (grades >= 0.75))


def _refit(dense: Singles, kept: np.ndarray, metric: Singles) -> Singles:
    """Weights on the kept cells that make up for the dropped ones.

    Conjugate gradients on every column at once, minimizing (w - dense)' metric (w - dense).
    """
    tiny = np.finfo(np.float32).tiny
    weights = dense * kept
    residual = metric @ (dense - weights) * kept
    direction, previous = np.zeros_like(dense), np.full(len(dense), np.inf, np.float32)
    for _ in range(REFIT_STEPS):
        descent = residual / metric.diagonal()[:, None]
        size = np.einsum("ij,ij->j", residual, descent)
        direction = descent + size / (previous + tiny) * direction
        change = metric @ direction * kept
        step = size / (np.einsum("ij,ij->j", direction, change) + tiny)
        weights += step * direction
        residual -= step * change
        previous = size
    return np.asarray(weights)
