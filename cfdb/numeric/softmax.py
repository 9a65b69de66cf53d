"""Fits a conditional logit model (McFadden 1974): each case chooses among its own rows."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cfdb.numeric.matrices import Floats, Singles
from cfdb.numeric.threads import one_blas_thread

_MOST_STEPS = 10
_LEAST_GAIN = 0.5  # Of the log-likelihood; less is noise.
_LEAST_CHANCE = 1e-3  # Cost cap: a less likely row adds next to nothing to the curvature.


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

    # From nothing, all rows are alike in chance, and the first step is a safe one.
    weights = np.zeros(len(prior))
    loss, found = loss_at(weights)
    for _ in range(_MOST_STEPS):
        gradient = (found * totals - chosen) @ features + penalty * (weights - prior)
        likely = np.flatnonzero(found > _LEAST_CHANCE)
        rows, shape = features[likely], (len(starts) - 1, len(likely))
        shares = csr_array((found[likely], (owners[likely], np.arange(len(likely)))), shape=shape)
        rows -= (shares @ rows / shares.sum(axis=1)[:, None].clip(1e-9))[owners[likely]]
        rows *= np.sqrt(found[likely] * totals[likely])[:, None]
        step = np.linalg.solve(rows.T @ rows + np.diag(penalty), gradient)
        for _ in range(12):
            tried, found = loss_at(weights - step)
            if tried < loss:
                break
            step /= 2
        weights, gain, loss = weights - step, loss - tried, tried
        if gain < _LEAST_GAIN:
            break
    return weights
