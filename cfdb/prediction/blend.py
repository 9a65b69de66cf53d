"""Learns the factorization, and from held-out ratings how much the hybrid should trust it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cfdb.numeric.matrices import Floats, marks, with_values
from cfdb.numeric.ratings import Ratings
from cfdb.numeric.validation import held_out
from cfdb.prediction.factors import Factors
from cfdb.prediction.implicit_factors import beats_popularity, implicit_factors
from cfdb.prediction.variational import FACTORS, Factorization


class RatingBlendConfig(NamedTuple):
    held_out_share: float = 0.1  # By convention.
    max_held_out: int = 30_000  # Cost cap.
    # Fitted: the item neighbors have seen the held-out ratings, so validation overrates them.
    max_item_weight: float = 0.5


BLEND = RatingBlendConfig()
Predictor = Callable[[NDArray[np.integer], NDArray[np.integer]], Floats]


@dataclass(frozen=True)
class RatingModel:
    """The factors, and the weights of the hybrid prediction:

        f(u, i) = baseline + w_factors * (factors - baseline)
        hybrid(u, i) = f(u, i) + w_item * sum(s(i, j) * (r(u, j) - f(u, j)))
                                        / (sum(s(i, j)) + neighbor_damping)

    over the neighbors j of i that u rated. `beats_baseline` is about the factors alone, and is
    false where there was too little data to tell. Under implicit feedback it compares their
    ranking with popularity, and the weights are 0.
    """

    factors: Factors
    w_factors: float = 0.0
    w_item: float = 0.0
    beats_baseline: bool = False
    # The standard deviation of the ratings, or 1 if they have none: the unit of a difference.
    std: float = 1.0


def learn_rating_model(
    ratings: Ratings,
    damping: float,
    progress: Callable[[float], None] = lambda share: None,
    *,
    item_neighbors: csr_array | None = None,
    neighbor_damping: float = 0.0,
) -> RatingModel:
    """`item_neighbors` holds s(i, j) in row i; without it `w_item` is 0.

    `progress` is told the share of the work that is done, after each sweep of an explicit fit.
    """
    if not len(ratings):
        users, items = ratings.shape
        return RatingModel(Factors.of_vectors(np.zeros((users, 1)), np.ones((items, 1))))
    if ratings.implicit:
        better = beats_popularity(ratings)
        return RatingModel(implicit_factors(ratings.by_user), beats_baseline=better)
    held = held_out(ratings, min(BLEND.held_out_share, BLEND.max_held_out / len(ratings)))
    if held.all():
        held[:] = False
    everything = ratings.clipped().by_user
    mean, std = float(everything.data.mean()), float(everything.data.std()) or 1.0

    def standardized(matrix: csr_array) -> csr_array:
        return with_values(matrix, ((matrix.data - mean) / std).astype(np.float32))

    def run(sweeps: range) -> Factors:
        for sweep in sweeps:
            fit.sweep()
            progress((sweep + 1) / last)
        return Factors.of_fit(fit, mean, std)

    first, last = FACTORS.validation_sweeps, FACTORS.validation_sweeps + FACTORS.final_sweeps
    training, answers = ratings.take(~held), ratings.take(held)
    answers = answers.take(np.lexsort((answers.items, answers.users)))
    fit = Factorization(standardized(training.clipped().by_user))
    factors = run(range(first))
    blend = _validate(factors, training, answers, damping, item_neighbors, neighbor_damping)
    del training
    fit.observe(standardized(everything))
    return RatingModel(run(range(first, last)), *blend, std)


def _validate(
    factors: Factors,
    training: Ratings,
    answers: Ratings,
    damping: float,
    item_neighbors: csr_array | None,
    neighbor_damping: float,
) -> tuple[float, float, bool]:
    """w_factors, w_item and beats_baseline."""
    baseline = fit_baseline(training, damping)
    pairs, truth = (answers.users, answers.items), answers.values
    plain, learned = baseline(*pairs), factors.predict(*pairs)
    w_factors = _best_weight(learned - plain, truth - plain)

    def blended(users: NDArray[np.integer], items: NDArray[np.integer]) -> Floats:
        return (1 - w_factors) * baseline(users, items) + w_factors * factors.predict(users, items)

    w_item = 0.0
    if item_neighbors is not None:
        known = training.clipped().by_user
        votes = item_votes(blended, known, answers, item_neighbors, neighbor_damping)
        w_item = min(_best_weight(votes, truth - blended(*pairs)), BLEND.max_item_weight)
    clipped = np.clip([learned, plain], training.low, training.high)
    learned_error, plain_error = ((clipped - truth) ** 2).sum(axis=1)
    return w_factors, w_item, bool(learned_error < plain_error)


def _best_weight(term: Floats, target: Floats) -> float:
    """The least-squares multiple of `term`, between 0 and 1."""
    return float(np.clip(np.linalg.lstsq(term[:, None], target, rcond=None)[0][0], 0, 1))


def _ratio(sums: Floats, divisors: Floats) -> Floats:
    return sums / np.where(divisors > 0, divisors, 1)


def fit_baseline(ratings: Ratings, damping: float) -> Predictor:
    """As in SQL: the mean leaves out ratings a whole width off the scale, and biases do not."""
    matrix, low, high = ratings.by_user, ratings.low, ratings.high
    mean = matrix.data.mean(where=(2 * low - high <= matrix.data) & (matrix.data <= 2 * high - low))
    deviations, counts = with_values(matrix, matrix.data - mean), marks(matrix)
    by_item, by_user = (_ratio(deviations.sum(axis), counts.sum(axis) + damping) for axis in (0, 1))
    return lambda users, items: mean + by_user[users] + by_item[items]


def item_votes(
    predict: Predictor,
    training: csr_array,
    wanted: Ratings,
    item_neighbors: csr_array,
    neighbor_damping: float,
) -> Floats:
    """For each wanted pair, the weighted error of `predict` on the user's similar items."""
    edges = item_neighbors[wanted.items].tocoo()
    if not edges.nnz:
        return np.zeros(len(wanted))
    # Entries are looked up by position, counted from 1, because a stored 0 is a rating.
    numbers = np.arange(1, training.nnz + 1, dtype=training.indptr.dtype)
    positions = with_values(training, numbers)
    found = positions[wanted.users[edges.row], edges.col]
    pairs, items, similarities = (part[found > 0] for part in (edges.row, edges.col, edges.data))
    errors = training.data[found[found > 0] - 1] - predict(wanted.users[pairs], items)
    sums, support = (
        np.bincount(pairs, weights, len(wanted)).astype(np.float64)
        for weights in (similarities * errors, similarities)
    )
    return _ratio(sums, support + neighbor_damping)
