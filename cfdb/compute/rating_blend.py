"""Learns the factorization, and from held-out ratings how much the hybrid should trust it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cfdb.compute.factors import Factors
from cfdb.compute.implicit_factors import beats_popularity, implicit_factors
from cfdb.compute.matrices import Floats, with_values
from cfdb.compute.ratings import Ratings
from cfdb.compute.validation import held_out
from cfdb.compute.variational import Factorization

_VALIDATION_SHARE = 0.1
_MAX_VALIDATION = 30_000
_FIRST_SWEEPS = 11
_FINAL_SWEEPS = 6
# The item neighbors have seen the held-out ratings, so validation overrates them.
_MAX_ITEM_WEIGHT = 0.5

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
    spread: float = 1.0


def learn_rating_model(
    ratings: Ratings,
    damping: float,
    progress: Callable[[float], None] | None = None,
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
    held = held_out(ratings, min(_VALIDATION_SHARE, _MAX_VALIDATION / len(ratings)))
    if held.all():
        held[:] = False
    everything = ratings.clipped().by_user
    mean, spread = float(everything.data.mean()), float(everything.data.std()) or 1.0

    def standardized(matrix: csr_array) -> csr_array:
        return with_values(matrix, ((matrix.data - mean) / spread).astype(np.float32))

    def run(sweeps: range) -> Factors:
        for sweep in sweeps:
            fit.sweep()
            if progress:
                progress((sweep + 1) / (_FIRST_SWEEPS + _FINAL_SWEEPS))
        return Factors.of_fit(fit, mean, spread)

    training = ratings.take(~held)
    fit = Factorization(standardized(training.clipped().by_user))
    factors, answers = run(range(_FIRST_SWEEPS)), ratings.take(held)
    answers = answers.take(np.lexsort((answers.items, answers.users)))
    blend = _validate(factors, training, answers, damping, item_neighbors, neighbor_damping)
    del training
    fit.observe(standardized(everything))
    return RatingModel(run(range(_FIRST_SWEEPS, _FIRST_SWEEPS + _FINAL_SWEEPS)), *blend, spread)


def _validate(
    factors: Factors,
    training: Ratings,
    answers: Ratings,
    damping: float,
    item_neighbors: csr_array | None,
    neighbor_damping: float,
) -> tuple[float, float, bool]:
    """w_factors, w_item and beats_baseline."""
    baseline = fit_baseline(training.by_user, damping)
    pairs, truth = (answers.users, answers.items), answers.values
    plain, learned = baseline(*pairs), factors.predict(*pairs)
    w_factors = _best_weight(learned - plain, truth - plain)

    def blended(users: NDArray[np.integer], items: NDArray[np.integer]) -> Floats:
        return (1 - w_factors) * baseline(users, items) + w_factors * factors.predict(users, items)

    w_item = 0.0
    if item_neighbors is not None:
        known = training.clipped().by_user
        votes = item_votes(blended, known, answers, item_neighbors, neighbor_damping)
        w_item = min(_best_weight(votes, truth - blended(*pairs)), _MAX_ITEM_WEIGHT)
    clipped = np.clip([learned, plain], training.low, training.high)
    learned_error, plain_error = ((clipped - truth) ** 2).sum(axis=1)
    return w_factors, w_item, bool(learned_error < plain_error)


def _best_weight(term: Floats, target: Floats) -> float:
    """The least-squares multiple of `term`, between 0 and 1."""
    return float(np.clip(np.linalg.lstsq(term[:, None], target, rcond=None)[0][0], 0, 1))


def _ratio(sums: Floats, divisors: Floats) -> Floats:
    return sums / np.where(divisors > 0, divisors, 1)


def fit_baseline(by_user: csr_array, damping: float) -> Predictor:
    """The mean and the damped biases, from the raw values as in SQL."""
    mean = by_user.data.mean()
    deviations = with_values(by_user, by_user.data - mean)
    user_biases, item_biases = (
        _ratio(deviations.sum(axis=axis), counts.astype(np.float64) + damping)
        for axis, counts in [
            (1, np.diff(by_user.indptr)),
            (0, np.bincount(by_user.indices, minlength=by_user.shape[1])),
        ]
    )
    return lambda users, items: mean + user_biases[users] + item_biases[items]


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
