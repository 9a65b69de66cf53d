"""Learns the model that `recommend` serves, with every setting chosen on held-out likes.

For a user with n ratings, the score of item j is the sum of three terms:

    sum(signal(r_i) * weights[i, j])
                 over the `max_history` rated items i of highest signal, ties by id
    user * sum(s(u, v) * liking(r_vj)) / sum(s(u, v))
                 over the user's neighbors v, all of whom count in the divisor
    (popular + newcomer / max(n, 1)) * likes(j) / number of users
                 for the `popular_items` most liked items, ties by id

`Ratings` defines signal, liking and like. Items without a positive score are left to the filler.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack, vstack

from cfdb.numeric.matrices import Floats, first_in_rows
from cfdb.numeric.ratings import Ratings
from cfdb.numeric.threads import one_blas_thread
from cfdb.numeric.trial import Trial, hold_out
from cfdb.sources.linear.neighborhood import Neighborhood
from cfdb.sources.linear.weights import LINEAR, LinearFit, head_size


class RankingBlendConfig(NamedTuple):
    max_history: int = 300  # Cost cap: rated items that SQL reads weights for.
    popular_items: int = 200  # Cost cap, as in SQL.
    # Cost caps: serving reads every rating of every neighbor, so that term is tried only where
    # histories are this short on average, and must raise the nDCG by this share.
    max_mean_history: int = 50
    neighbor_gain: float = 0.005
    first_penalty: float = 2.0  # Where the search starts; noise has eigenvalues near 1.
    penalty_step: float = 1.4  # Cost cap: the ratio between the penalties tried.


BLEND = RankingBlendConfig()
# The weights tried for each term. The search starts from, and leans toward, the fitted START.
GRIDS = {
    "tail": (0, 0.25, 1, 2, 4, 8, 32),
    "newcomer": (0, 0.1, 0.25, 0.5, 1, 2, 4, 16),
    "popular": (0, 0.05, 0.1, 0.25, 0.5, 1, 2, 8),
    "user": (0, 0.02, 0.1, 0.25, 0.5, 1, 4),
}
START = {"head": 1.0, "tail": 1.0, "newcomer": 0.5, "popular": 0.1, "user": 0.0}
BASELINE = dict.fromkeys(START, 0.0) | {"popular": 1.0}


@dataclass(frozen=True)
class RankingModel:
    """The numbers in the formula above, and how they did on the held-out likes."""

    weights: csr_array  # rated item by target item
    user: float
    popular: float
    newcomer: float
    ndcg: float
    baseline_ndcg: float

    @property
    def beats_baseline(self) -> bool:
        """When false there are no weights, and the formula is popularity alone."""
        return self.ndcg > self.baseline_ndcg


def learn_ranking(
    ratings: Ratings,
    neighborhood: Neighborhood | None,
    progress: Callable[[float], None] = lambda share: None,
) -> RankingModel:
    """Without a neighborhood, `user` is 0. `progress` is told the share of the work done."""
    size = head_size(len(ratings))
    # Two thirds of the head give the same settings at a third of the cost.
    penalty, blend, ndcg, baseline_ndcg = _validate(ratings, 2 * size // 3, neighborhood)
    if ndcg <= baseline_ndcg:
        progress(1.0)
        nothing = csr_array((ratings.shape[1],) * 2, dtype=np.float32)
        return RankingModel(nothing, 0.0, 1.0, 0.0, ndcg, baseline_ndcg)
    progress(0.6)
    fit = LinearFit(ratings, size)
    weights = fit.head_weights(penalty)
    if blend["tail"]:
        weights += blend["tail"] * fit.tail_weights()
    progress(1.0)
    return RankingModel(
        weights, blend["user"], blend["popular"], blend["newcomer"], ndcg, baseline_ndcg
    )


def _validate(
    ratings: Ratings, size: int, neighborhood: Neighborhood | None
) -> tuple[float, dict[str, float], float, float]:
    """The penalty, the weight of each term, their nDCG and the baseline's."""
    trial = hold_out(ratings)
    if trial is None:
        return 0.0, BASELINE, 0.0, 0.0
    fit = LinearFit(trial.training, size)
    histories = trial.histories.signals(LINEAR.signal_power)
    histories = first_in_rows(histories, -histories.data, BLEND.max_history)
    penalty = _choose_penalty(fit, trial, histories)

    # Each term is a product with a row per case.
    terms = {
        "head": _per_case(histories @ fit.head_weights(penalty)),
        "tail": _per_case(histories @ fit.tail_weights()),
        **_popular_terms(trial),
    }
    if neighborhood and len(ratings) <= BLEND.max_mean_history * ratings.shape[0]:
        votes = neighborhood.votes(trial.training, trial.histories.by_user, trial.users)
        terms["user"] = _per_case(votes)
    right = vstack([right for _, right in terms.values()], format="csr")

    def quality(blend: dict[str, float]) -> Floats:
        parts = [blend[name] * left for name, (left, _) in terms.items()]
        left = hstack(parts, format="csr")
        left.eliminate_zeros()
        return trial.ndcg_of_product(left, right)

    with one_blas_thread():  # set once, not for each of the many products
        blend, ndcg = _choose_blend(quality, [name for name in GRIDS if name in terms])
    # The final fit has more ratings to go on, so it needs less of a penalty.
    penalty *= len(trial.training) / len(ratings)
    return penalty, blend, float(ndcg.mean()), float(quality(BASELINE).mean())


def _choose_penalty(fit: LinearFit, trial: Trial, histories: csr_array) -> float:
    """Climbs a geometric grid, then takes the top of the parabola through the best three."""
    projected = fit.project(histories[: trial.whole])

    @cache
    def quality(point: int) -> float:
        scores = fit.dense_scores(projected, BLEND.first_penalty * BLEND.penalty_step**point)
        return float(trial.ndcg_of_scores(scores, fit.head).mean())

    point = 0
    for step in (1, -1):
        while abs(point) < 10 and quality(point + step) > quality(point):
            point += step
    below, best, above = quality(point - 1), quality(point), quality(point + 1)
    shift = (above - below) / (4 * best - 2 * (above + below)) if best > max(below, above) else 0
    return float(BLEND.first_penalty * BLEND.penalty_step ** (point + shift))


def _choose_blend(
    quality: Callable[[dict[str, float]], Floats], names: list[str]
) -> tuple[dict[str, float], Floats]:
    """Moves one weight at a time, the whole step for a gain of two standard errors.

    A smaller gain earns part of the step, so that one more rating cannot tip a weight over.
    """
    blend, best = dict(START), quality(START)
    for name in names:
        grid = GRIDS[name]
        origin = grid.index(START[name])
        for direction in (grid[origin + 1 :], grid[:origin][::-1]):
            reached = best.mean()
            for weight in direction:
                tried = quality(blend | {name: weight})
                if tried.mean() < reached:
                    break
                reached, gains = tried.mean(), tried - best
                gain, error = gains.mean(), gains.std() / np.sqrt(len(gains)) + 1e-12
                if name == "user" and not blend[name]:
                    gain -= BLEND.neighbor_gain * best.mean() + error
                share = float(np.clip(gain / (2 * error), 0, 1))
                blend[name] += share * (weight - blend[name])
                best = best + share * gains
            if blend[name] != START[name]:
                break
    return blend, quality(blend)


def _per_case(scores: csr_array) -> tuple[csr_array, csr_array]:
    """A term that is worked out once, for the many blends that will use it."""
    return eye_array(scores.shape[0], format="csr"), scores


def _popular_terms(trial: Trial) -> dict[str, tuple[csr_array, csr_array]]:
    user_count, item_count = trial.training.shape
    likes = np.bincount(trial.training.items[trial.training.liked], minlength=item_count)
    shares = csr_array(likes[None, :] / user_count, dtype=np.float32)
    shares = first_in_rows(shares, -shares.data, BLEND.popular_items)
    lengths = np.diff(trial.histories.by_user.indptr)[:, None]
    return {
        "popular": (csr_array(np.ones(lengths.shape)), shares),
        "newcomer": (csr_array(1 / lengths), shares),
    }
