"""Who rated what, whatever the rating, summed up in a few numbers per user and per item."""

import numpy as np
from scipy.sparse import csr_array

from cfdb.numeric.matrices import Singles, leading_axes, with_values


def main_directions(matrix: csr_array, count: int) -> Singles:
    """Up to `count` right singular vectors, as columns, strongest first."""
    return leading_axes(lambda axes: matrix.T @ (matrix @ axes), matrix.shape[1], count)


def discounted_marks(matrix: csr_array) -> csr_array:
    """A mark per rating, smaller for busy users and items so that they do not drown the rest."""
    per_row = np.diff(matrix.indptr)
    per_column = np.bincount(matrix.indices, minlength=matrix.shape[1])
    rows, columns = (np.maximum(n, 1).astype(np.float32) ** -0.25 for n in (per_row, per_column))
    return with_values(matrix, np.repeat(rows, per_row) * columns[matrix.indices])


def pattern_features(matrix: csr_array, directions: Singles) -> tuple[Singles, Singles]:
    """The features of each row, and those of a newcomer, which empty rows get too.

    Feature 0 is the constant 1. The others are standardized: the row along each direction, then
    how active it is.
    """
    per_row = np.diff(matrix.indptr)
    active = per_row > 0
    activity = np.log1p(per_row, dtype=np.float32)
    positions = discounted_marks(matrix) @ (directions / np.linalg.norm(directions, axis=0))
    positions /= np.sqrt(np.linalg.norm(positions, axis=1, keepdims=True) + 1e-9)  # tames outliers
    features = np.column_stack([np.ones_like(activity), positions, activity])
    for column in features.T[1:]:
        values = column[active].astype(np.float64)
        varies = values.std() > 1e-4 * np.abs(values).max()
        column[:] = (column - values.mean()) / values.std() if varies else 0
    # A newcomer is most like the least active of those already here.
    light = active & (per_row <= np.quantile(per_row[active], 0.25))
    newcomer = features[light].mean(axis=0, dtype=np.float64).astype(np.float32)
    features[~active] = newcomer
    return features, newcomer
