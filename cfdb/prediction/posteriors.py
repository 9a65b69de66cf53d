"""The inner loop of the factorization: each row's Gaussian posterior, given the other side's.

A row is a user or an item, and its parameters are a bias followed by its factors. Its moments are
their means followed by the lower triangle, row by row, of their expected products.
"""

import numpy as np

from cfdb.numeric.matrices import Floats, Indices, Singles
from cfdb.numeric.threads import compiled_loosely

# Sums run in single precision for this many ratings at a time, and in double precision beyond.
_RUN = 1024


@compiled_loosely
def _invert(matrix: Floats, pivot_row: Floats) -> None:
    """Gauss-Jordan elimination in place; a positive definite matrix needs no row exchanges."""
    size = len(matrix)
    for pivot in range(size):
        reciprocal = 1 / matrix[pivot, pivot]
        for k in range(size):
            pivot_row[k] = matrix[pivot, k] * reciprocal
        for row in range(size):
            multiple = matrix[row, pivot]
            for k in range(size):
                matrix[row, k] -= multiple * pivot_row[k]
            matrix[row, pivot] = -multiple * reciprocal
        for k in range(size):
            matrix[pivot, k] = pivot_row[k]
        matrix[pivot, pivot] = reciprocal


@compiled_loosely
def _add_rows(matrix: Singles, weights: Singles, rows: Indices, sums: Singles) -> None:
    """Four at a time, which keeps more of their loads from memory under way."""
    whole = len(rows) // 4 * 4
    for first in range(0, whole, 4):
        a, b, c, d = rows[first], rows[first + 1], rows[first + 2], rows[first + 3]
        of_a, of_b, of_c, of_d = weights[a], weights[b], weights[c], weights[d]
        for k in range(len(sums)):
            sums[k] += (
                of_a * matrix[a, k]
                + of_b * matrix[b, k]
                + of_c * matrix[c, k]
                + of_d * matrix[d, k]
            )
    for row in rows[whole:]:
        weight = weights[row]
        for k in range(len(sums)):
            sums[k] += weight * matrix[row, k]


@compiled_loosely
def update_posteriors(
    indptr: Indices,
    partners: Indices,
    values: Singles,
    partner_moments: Singles,
    partner_weights: Singles,
    weights: Singles,
    prior_means: Singles,
    prior_precision: Floats,
    moments: Singles,
    errors: Floats,
) -> None:
    """Fills `moments`, and `errors` with each row's expected partner-weighted squared error.

    A rating's precision is its row's weight times its partner's. Each row is a Bayesian regression
    of (rating - partner's bias) on (1, partner's factors).
    """
    size, width = prior_means.shape[1], moments.shape[1]
    run_sums, run_rated = np.empty(width, np.float32), np.empty(size, np.float32)
    sums, rated = np.empty(width), np.empty(size)
    gram, covariance = np.empty((size, size)), np.empty((size, size))
    target, right_side, mean = np.empty(size), np.empty(size), np.empty(size)
    for row in range(len(moments)):
        sums[:] = 0
        rated[:] = 0
        total_weight = total = squares = 0.0
        for start in range(indptr[row], indptr[row + 1], _RUN):
            run_sums[:] = 0
            run_rated[:] = 0
            stop = min(start + _RUN, indptr[row + 1])
            _add_rows(partner_moments, partner_weights, partners[start:stop], run_sums)
            for entry in range(start, stop):
                partner = partners[entry]
                weight = partner_weights[partner]
                weighted = weight * values[entry]
                for k in range(size):
                    run_rated[k] += weighted * partner_moments[partner, k]
                total_weight += weight
                total += weighted
                squares += weighted * values[entry]
            for k in range(width):
                sums[k] += run_sums[k]
            for k in range(size):
                rated[k] += run_rated[k]

        cell = size
        for a in range(size):
            for b in range(a + 1):
                gram[a, b] = gram[b, a] = sums[cell]
                cell += 1
        # The partner's bias moves to the target, and the constant 1 takes its place.
        error = squares - 2 * rated[0] + gram[0, 0]
        for a in range(1, size):
            target[a] = rated[a] - gram[0, a]
            gram[0, a] = gram[a, 0] = sums[a]
        target[0] = total - sums[0]
        gram[0, 0] = total_weight

        for a in range(size):
            term = weights[row] * target[a]
            for b in range(size):
                covariance[a, b] = weights[row] * gram[a, b] + prior_precision[a, b]
                term += prior_precision[a, b] * prior_means[row, b]
            right_side[a] = term
        _invert(covariance, mean)
        for a in range(size):
            estimate = 0.0
            for b in range(size):
                estimate += covariance[a, b] * right_side[b]
            moments[row, a] = mean[a] = estimate

        cell = size
        for a in range(size):
            error -= 2 * mean[a] * target[a]
            for b in range(a + 1):
                product = covariance[a, b] + mean[a] * mean[b]
                moments[row, cell] = product
                error += product * gram[a, b] * (1 if a == b else 2)
                cell += 1
        errors[row] = max(error, 0.0)
