"""Fits a conditional logit model (McFadden 1974): each case chooses among its own rows."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from cfdb.numeric.matrices import Floats, Singles
from cfdb.numeric.threads import compiled_loosely, map_in_threads, one_blas_thread

_MOST_STEPS = 10
_LEAST_GAIN = 0.5  # Of the log-likelihood; less is noise.
_LEAST_CHANCE = 1e-3  # Cost cap: a less likely row adds next to nothing to the curvature.
_BLOCK = 100  # Cases whose rows stay in the cache. It does not depend on the cores, so neither do the sums.


def chances(logits: Singles, starts: NDArray[np.int64]) -> tuple[Singles, Singles]:
    """The softmax within each case, which has at least one row, and its logarithm."""
    sizes = np.diff(starts)
    logits = logits - np.repeat(np.maximum.reduceat(logits, starts[:-1]), sizes)
    logits -= np.repeat(np.log(np.add.reduceat(np.exp(logits), starts[:-1])), sizes)
    return np.exp(logits), logits


@one_blas_thread()
def fit_softmax(
    features: Singles,
    offsets: Singles,
    starts: NDArray[np.int64],
    chosen: Singles,
    prior: Floats,
    penalty: Floats,
) -> Floats:
    """The weights that best explain the `chosen` rows, with a ridge penalty toward `prior`, by Newton's
    method. `offsets` are added to the logits."""
    owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    totals = np.add.reduceat(chosen, starts[:-1])[owners]

    def loss_at(weights: Floats) -> tuple[float, Singles]:
        found, logs = chances(features @ weights.astype(np.float32) + offsets, starts)
        return float(penalty @ (weights - prior) ** 2 / 2 - chosen @ logs), found

    def derivatives(found: Singles, first: int) -> tuple[Singles, Singles]:
        bounds = starts[first : first + _BLOCK + 1]
        part = slice(bounds[0], bounds[-1])
        rows = _centered(features, found, totals, bounds)
        return (found[part] * totals[part] - chosen[part]) @ features[part], rows.T @ rows

    # From nothing, all rows are alike in chance, and the first step is a safe one.
    weights = np.zeros(len(prior))
    loss, found = loss_at(weights)
    for _ in range(_MOST_STEPS):
        parts = map_in_threads(partial(derivatives, found), range(0, len(starts) - 1, _BLOCK))
        gradient, curvature = (np.sum(each, 0, np.float64) for each in zip(*parts, strict=True))
        step = np.linalg.solve(curvature + np.diag(penalty), gradient + penalty * (weights - prior))
        for _ in range(12):
            tried, found = loss_at(weights - step)
            if tried < loss:
                break
            step /= 2
        weights, gain, loss = weights - step, loss - tried, tried
        if gain < _LEAST_GAIN:
            break
    return weights


@compiled_loosely
def _centered(
    features: Singles, found: Singles, totals: Singles, starts: NDArray[np.int64]
) -> Singles:
    """The likely rows less their case's mean, scaled so that their products sum to the curvature."""
    width, count = features.shape[1], 0
    rows, sums = np.empty((starts[-1] - starts[0], width), np.float32), np.empty(width, np.float32)
    for case in range(len(starts) - 1):
        likely = starts[case] + np.flatnonzero(
            found[starts[case] : starts[case + 1]] > _LEAST_CHANCE
        )
        sums[:], whole = 0, found[likely].sum()
        for row in likely:
            share = found[row] / whole
            for k in range(width):
                sums[k] += share * features[row, k]
        for row in likely:
            size = np.sqrt(found[row] * totals[row])
            for k in range(width):
                rows[count, k] = size * (features[row, k] - sums[k])
            count += 1
    return rows[:count]
