"""A factorization in the form that SQL serves."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from cfdb.numeric.matrices import Floats
from cfdb.prediction.variational import Factorization, Side

_PAIRS_PER_BLOCK = 50_000


@dataclass(frozen=True)
class Factors:
    """factors(u, i) = item_offsets[i] + dot(user_vectors[u], item_vectors[i]).

    Under explicit feedback, coordinate 0 of an item's vector is 1, so a user's is their bias. A
    user whose history has changed gets the vector v that minimizes, over the items i they rated,

        sum((rating - factors)^2 + dot(item_variances[i], v^2)) + dot(precision, (v - prior)^2)

    where the variances regularize it most where the items are little known.
    """

    item_offsets: Floats
    item_vectors: Floats
    item_variances: Floats
    user_vectors: Floats
    user_priors: Floats
    precision: Floats
    new_item_offset: float
    new_item_vector: Floats
    new_item_variance: Floats
    # For someone without any rating, who is more like a light user than like the average one.
    new_user_vector: Floats
    new_user_prior: Floats
    new_user_precision: Floats

    @classmethod
    def of_vectors(cls, user_vectors: Floats, item_vectors: Floats) -> Self:
        """Plain dot products: no offsets, no uncertainty, and zero for anyone unknown."""
        size = item_vectors.shape[1]
        return cls(
            item_offsets=np.zeros(len(item_vectors)),
            item_vectors=item_vectors,
            item_variances=np.zeros_like(item_vectors),
            user_vectors=user_vectors,
            user_priors=np.zeros_like(user_vectors),
            precision=np.ones(size),
            new_item_offset=0.0,
            new_item_vector=np.zeros(size),
            new_item_variance=np.zeros(size),
            new_user_vector=np.zeros(size),
            new_user_prior=np.zeros(size),
            new_user_precision=np.ones(size),
        )

    @classmethod
    def of_fit(cls, fit: Factorization, mean: float, std: float) -> Self:
        """The fit to (rating - mean) / std, back on the scale of the ratings."""
        users, items = fit.users, fit.items
        priors = users.features @ users.coefficients
        # Less is known about a newcomer, whose prior mean could be that of any user.
        new_covariance = users.prior_covariance + np.cov(priors[users.active].T, bias=True)
        item_basis = _item_basis(items, new_covariance)
        user_basis = np.linalg.inv(item_basis).T

        def precision(covariance: Floats) -> Floats:
            variances: Floats = np.diag(user_basis @ covariance @ user_basis.T)
            return fit.noise / variances

        def item_vectors(means: NDArray[np.floating]) -> Floats:
            vectors: Floats = means[..., 1:] @ item_basis[:, 1:].T + item_basis[:, 0]
            return vectors

        to_user_vectors: Floats = std * user_basis.T
        new_item = (items.newcomer @ items.coefficients).astype(np.float64)
        factor_basis = item_basis * (np.arange(items.size) > 0)
        return cls(
            item_offsets=mean + std * items.means[:, 0].astype(np.float64),
            item_vectors=item_vectors(items.means),
            item_variances=_variances(items, factor_basis),
            user_vectors=users.means @ to_user_vectors,
            user_priors=priors @ to_user_vectors,
            precision=precision(users.prior_covariance),
            new_item_offset=float(mean + std * new_item[0]),
            new_item_vector=item_vectors(new_item),
            new_item_variance=np.diag(factor_basis @ items.prior_covariance @ factor_basis.T),
            new_user_vector=users.newcomer @ users.coefficients @ to_user_vectors,
            new_user_prior=priors[users.active].mean(axis=0, dtype=np.float64) @ to_user_vectors,
            new_user_precision=precision(new_covariance),
        )

    def predict(self, users: NDArray[np.integer], items: NDArray[np.integer]) -> Floats:
        """factors(u, i) for each pair, not clipped."""
        predicted: Floats = self.item_offsets[items]
        for start in range(0, len(users), _PAIRS_PER_BLOCK):
            block = slice(start, start + _PAIRS_PER_BLOCK)
            vectors = self.user_vectors[users[block]], self.item_vectors[items[block]]
            predicted[block] += np.einsum("pk,pk->p", *vectors)
        return predicted


def _item_basis(items: Side, user_covariance: Floats) -> Floats:
    """Maps (1, factors) to coordinates in which coordinate descent needs few sweeps.

    The first stays 1. The rest, strongest first, are centered and uncorrelated over the ratings,
    and uncorrelated under the users' prior too, so that a diagonal precision loses little.
    """
    factors = items.means[:, 1:].astype(np.float64)
    scatter = np.cov(factors.T, aweights=items.counts, bias=True)
    axes = eigh(scatter, np.linalg.inv(user_covariance[1:, 1:]))[1][:, ::-1].T
    basis = np.eye(items.size)
    basis[1:, 1:] = axes
    basis[1:, 0] = -axes @ np.average(factors, axis=0, weights=items.counts)
    return basis


def _variances(items: Side, basis: Floats) -> Floats:
    """The posterior variance of each item along each row of `basis`."""
    rows, columns = np.tril_indices(items.size)
    squares = basis[:, rows] * basis[:, columns] * np.where(rows == columns, 1, 2)
    expected = items.moments[:, items.size :] @ squares.T.astype(np.float32)
    variances: Floats = np.maximum(expected - (items.means @ basis.T) ** 2, 0)
    return variances
