"""Chooses the settings of the linear model on held-out likes."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from cfdb.numeric.matrices import first_in_rows, identity
from cfdb.numeric.ratings import Ratings
from cfdb.numeric.threads import one_blas_thread
from cfdb.numeric.trial import Trial
from cfdb.sources.linear.weights import LINEAR, LinearFit, head_size


class ValidationConfig(NamedTuple):
    max_history: int = 300  # Cost cap: rated items that SQL reads weights for.
    max_cases: int = 3000  # Cost cap: of those on which the penalty is chosen.
    first_penalty: float = 2.0  # Where the search starts; noise has eigenvalues near 1.
    # Fitted: beside the sources of time, sharper weights do better than those that are best alone.
    timed_penalty: float = 1.4
    penalty_step: float = 1.4  # Cost cap: the ratio between the penalties tried.
    tails: tuple[float, ...] = (
        1,
        0.25,
        4,
    )  # The weights tried for the random walk, the usual first,
    popularities: tuple[float, ...] = (0.1, 2)  # and for the popularity that the ranker will add.


VALIDATION = ValidationConfig()


class LinearModel(NamedTuple):
    weights: csr_array  # rated item by target item
    power: float  # of the signals
    penalty: float
    tail: float

    def refitted(self, ratings: Ratings, earlier_size: int) -> "LinearModel":
        """With more ratings to go on, it needs less of a penalty."""
        fit = LinearFit(ratings, head_size(len(ratings)), self.power)
        penalty = self.penalty * earlier_size / len(ratings)
        return self._replace(
            weights=fit.head_weights(penalty) + self.tail * fit.tail_weights(), penalty=penalty
        )


def validate(trial: Trial, in_time: bool = False) -> LinearModel | None:
    """The best model of the trial's training ratings. None if it adds nothing to popularity."""
    if not trial.whole:
        return None
    ratings = trial.training
    powers = LINEAR.count_powers if ratings.implicit else (LINEAR.signal_power,)
    popular = float(trial.ndcg_of_product(*_popularity(trial)).mean())
    enough = popular if len(powers) == 1 else np.inf
    model, quality = max(
        (_best_for(trial, power, in_time, enough) for power in powers), key=lambda found: found[1]
    )
    return model if quality > popular else None


def _best_for(
    trial: Trial, power: float, in_time: bool, enough: float
) -> tuple[LinearModel, float]:
    """The model and its quality, or any lower bound of that which is above `enough`."""
    fit = LinearFit(trial.training, head_size(len(trial.training)), power)
    histories = trial.histories.signals(power)
    histories = first_in_rows(histories, -histories.data, VALIDATION.max_history)
    penalty = VALIDATION.timed_penalty if in_time else _choose_penalty(fit, trial, histories)
    head, tail = fit.head_weights(penalty), fit.tail_weights()
    everyone, shares = _popularity(trial)
    right = vstack([head, tail, shares], format="csr")

    def quality(tail_weight: float, popular: float) -> float:
        left = hstack([histories, tail_weight * histories, popular * everyone], format="csr")
        return float(trial.ndcg_of_product(left, right).mean())

    with one_blas_thread():  # set once, not for each of the products
        tried = VALIDATION.tails[:1] if in_time else VALIDATION.tails
        tails = {weight: quality(weight, VALIDATION.popularities[0]) for weight in tried}
        chosen = max(tails, key=tails.__getitem__)
        if (best := tails[chosen]) <= enough:
            best = max(best, *(quality(chosen, each) for each in VALIDATION.popularities[1:]))
    return LinearModel(head + chosen * tail, power, penalty, chosen), best


def _choose_penalty(fit: LinearFit, trial: Trial, histories: csr_array) -> float:
    """Climbs a geometric grid, then takes the top of the parabola through the best three."""
    projected = fit.project(histories[: min(trial.whole, VALIDATION.max_cases)])
    first, ratio = VALIDATION.first_penalty, VALIDATION.penalty_step

    @cache
    def quality(point: int) -> float:
        return float(
            trial.ndcg_of_scores(fit.dense_scores(projected, first * ratio**point), fit.head).mean()
        )

    point = 0
    for step in (1, -1):
        while abs(point) < 10 and quality(point + step) > quality(point):
            point += step
    below, best, above = quality(point - 1), quality(point), quality(point + 1)
    shift = (above - below) / (4 * best - 2 * (above + below)) if best > max(below, above) else 0
    return float(first * ratio ** (point + shift))


def _popularity(trial: Trial) -> tuple[csr_array, csr_array]:
    """Two matrices whose product gives every case the share of users who like each of the top 200."""
    users, items = trial.training.shape
    likes = np.bincount(trial.training.items[trial.training.liked], minlength=items)
    shares = csr_array(likes[None, :] / users, dtype=np.float32)
    everyone = identity(1)[np.zeros(trial.seen.shape[0], int)]
    return everyone, first_in_rows(shares, -shares.data, 200)
