"""Variational Bayesian matrix factorization (Lim and Teh 2007), on standardized ratings.

    rating = user bias + item bias + dot(user factors, item factors) + noise

Each user's and item's parameters have a Gaussian prior whose mean is a regression on who rated
what. The regression, the priors' covariances and the noise are all estimated from the ratings, so
there is no regularization to tune. Steady users and items count for more than erratic ones.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfdb.limits import MAX_COORDINATES
from cfdb.numeric.matrices import Floats, Singles
from cfdb.numeric.threads import map_in_threads
from cfdb.prediction.patterns import discounted_marks, main_directions, pattern_features
from cfdb.prediction.posteriors import update_posteriors


class FactorConfig(NamedTuple):
    max_coordinates: int = MAX_COORDINATES  # Cost cap.
    min_coordinates: int = 8  # Fitted.
    features_per_coordinate: int = 4  # Fitted: in the regression of the prior mean.
    noise_damping: int = 50  # Fitted: ratings at which a row's own noise counts half.
    validation_sweeps: int = 11  # Cost cap: without the held-out ratings,
    final_sweeps: int = 6  # and then with them.
    first_noise: float = 0.6  # Chosen: where the fit starts, for the noise variance
    first_scale: float = 0.3  # and for the priors and factors.
    # Guards that keep the systems well conditioned on data without any noise.
    min_noise: float = 1e-3
    min_prior_variance: float = 1e-4
    max_weight: float = 10
    # Cost caps. Blocks do not depend on the number of cores, so neither do the sums.
    blocks: int = 32
    min_block_work: int = 20_000
    max_block_rows: int = 20_000


FACTORS = FactorConfig()


class Side:
    """The posteriors of all users, or all items."""

    def __init__(self, matrix: csr_array, directions: Singles, size: int) -> None:
        self.size = size
        self._directions = directions
        self.observe(matrix)
        rows, features = self.features.shape
        self.weights = np.ones(rows, np.float32)
        self.prior_covariance: Floats = np.eye(size) * FACTORS.first_scale
        self.coefficients = np.zeros((features, size), np.float32)
        self._ridge = np.ones(features)
        self._ridge[0] = 0
        # Factors start along the main directions of who rated what, which is most of the way.
        self.moments = np.zeros((rows, size + size * (size + 1) // 2), np.float32)
        started = min(size, 1 + directions.shape[1])
        self.means[:, 1:started] = FACTORS.first_scale * self.features[:, 1:started]
        for a in range(size):
            first = size + a * (a + 1) // 2
            self.moments[:, first : first + a + 1] = self.means[:, [a]] * self.means[:, : a + 1]

    @property
    def means(self) -> Singles:
        return self.moments[:, : self.size]

    def observe(self, matrix: csr_array) -> None:
        """Takes other ratings, and keeps the posteriors as a warm start."""
        self.matrix = matrix
        self.counts = np.diff(matrix.indptr)
        self.active = self.counts > 0
        self.features, self.newcomer = pattern_features(matrix, self._directions)
        work = np.cumsum(self.counts + self.size)
        step = max(work[-1] / FACTORS.blocks, FACTORS.min_block_work)
        even = np.searchsorted(work, np.arange(0, work[-1], step))
        cuts = np.unique([*even, *range(0, len(work), FACTORS.max_block_rows), len(work)])
        self._blocks = [slice(start, stop) for start, stop in pairwise(cuts)]
        self._feature_products = sum(map_in_threads(self._products, self._blocks))

    def update(self, other: "Side", noise: float) -> float:
        """Refits every row and then the prior. Returns the new estimate of the noise variance."""
        errors = np.empty(len(self.counts))
        precision = np.linalg.inv(self.prior_covariance).astype(np.float64)
        update_block = partial(self._update_block, other, noise, precision, errors)
        moments, correlations = zip(*map_in_threads(update_block, self._blocks), strict=True)
        self._update_prior(np.sum(moments, axis=0)[self.size :], np.sum(correlations, axis=0))
        noise = max(float((errors * self.weights).sum()) / self.matrix.nnz, FACTORS.min_noise)
        weights = (FACTORS.noise_damping + self.counts) / (FACTORS.noise_damping + errors / noise)
        self.weights = np.minimum(weights, FACTORS.max_weight).astype(np.float32)
        return noise

    def _active_features(self, block: slice) -> Floats:
        return np.where(self.active[block, None], self.features[block], 0).astype(np.float64)

    def _products(self, block: slice) -> Floats:
        features = self._active_features(block)
        return features.T @ features

    def _update_block(
        self, other: "Side", noise: float, precision: Floats, errors: Floats, block: slice
    ) -> tuple[Floats, Floats]:
        """Returns the sums that the prior is estimated from."""
        update_posteriors(
            self.matrix.indptr[block.start : block.stop + 1],
            self.matrix.indices,
            self.matrix.data,
            other.moments,
            other.weights,
            self.weights[block] / np.float32(noise),
            self.features[block] @ self.coefficients,
            precision,
            self.moments[block],
            errors[block],
        )
        moments = self.moments[block].sum(0, np.float64, where=self.active[block, None])
        return moments, self._active_features(block).T @ self.means[block]

    def _update_prior(self, triangle: Floats, correlations: Floats) -> None:
        """A ridge regression of the parameters on the features, each with a ridge of its own."""
        rows = self.active.sum()
        uncertainty = np.linalg.inv(self._feature_products + np.diag(self._ridge))
        coefficients = uncertainty @ correlations
        unexplained = _symmetric(triangle, self.size) - correlations.T @ coefficients
        self.prior_covariance = unexplained / rows + FACTORS.min_prior_variance * np.eye(self.size)
        whitened = coefficients @ np.linalg.inv(self.prior_covariance)
        relevance = (whitened * coefficients).mean(axis=1) + np.diag(uncertainty)
        self._ridge[1:] = 1 / relevance[1:]
        self.coefficients = coefficients.astype(np.float32)


def _symmetric(triangle: Floats, size: int) -> Floats:
    """The matrix with this lower triangle."""
    matrix = np.empty((size, size))
    rows, columns = np.tril_indices(size)
    matrix[rows, columns] = matrix[columns, rows] = triangle
    return matrix


class Factorization:
    """A fit in progress. Matrices are users by items, single precision and not empty."""

    def __init__(self, by_user: csr_array) -> None:
        # Sparse data supports few factors, and could not afford many for each of its rows.
        by_item = by_user.T.tocsr()
        rows = sum(np.count_nonzero(np.diff(matrix.indptr)) for matrix in (by_user, by_item))
        size = max(FACTORS.min_coordinates, min(2 * by_user.nnz // rows, FACTORS.max_coordinates))
        rated = discounted_marks(by_user)
        directions = main_directions(rated, FACTORS.features_per_coordinate * size)
        of_items = rated @ directions
        del rated
        self.users = Side(by_user, directions, size)
        self.items = Side(by_item, of_items, size)
        self.noise = FACTORS.first_noise

    def observe(self, by_user: csr_array) -> None:
        """Goes on from here with other ratings of the same users and items."""
        self.users.observe(by_user)
        self.items.observe(by_user.T.tocsr())

    def sweep(self) -> None:
        self.noise = self.items.update(self.users, self.noise)
        self.noise = self.users.update(self.items, self.noise)
