"""Each similarity measure as a sparse vector per entity and a formula that closes their dots."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from cfdb.compute.ratings import Floats
from cfdb.errors import InvalidInput

MEASURES = ("cosine", "pearson", "adjusted_cosine", "jaccard", "agreement")


@dataclass(frozen=True)
class Vectors:
    """similarity(a, b) = dot / (norm(a) norm(b) + size(a) + size(b) - overlap dot + shrinkage)"""

    matrix: csr_array
    weights: Floats  # of each feature in the dot product
    norms: Floats
    sizes: Floats
    overlap: float
    shrinkage: float


def vectorize(
    matrix: csr_array, similarity: str, shrinkage: float, weights: Floats | None
) -> Vectors:
    """The rows of a rating matrix under one of MEASURES."""
    if similarity not in MEASURES:
        raise InvalidInput(f"Unknown similarity {similarity!r}. Use one of {', '.join(MEASURES)}.")
    count, width = matrix.shape
    lengths = np.diff(matrix.indptr)
    rows, columns, values = np.repeat(np.arange(count), lengths), matrix.indices, matrix.data
    zeros = np.zeros(count)
    if similarity == "agreement":
        levels, level = np.unique(values, return_inverse=True)
        pairs, features = np.unique(columns * np.int64(len(levels)) + level, return_inverse=True)
        vectors = csr_array((np.ones(len(values)), features, matrix.indptr), (count, len(pairs)))
        weights = np.ones(width) if weights is None else weights
        return Vectors(vectors, weights[pairs // max(len(levels), 1)], zeros + 1, zeros, 0.0, 0.0)
    if similarity == "jaccard":
        vectors = csr_array((np.ones(len(values)), columns, matrix.indptr), matrix.shape)
        return Vectors(vectors, np.ones(width), zeros, zeros + lengths, 1.0, shrinkage)
    if similarity != "cosine":
        groups = rows if similarity == "pearson" else columns
        centered = (
            values - (np.bincount(groups, values) / np.maximum(np.bincount(groups), 1))[groups]
        )
        values = np.where(np.abs(centered) <= 1e-9 * np.abs(values), 0.0, centered)
    norms = np.sqrt(np.bincount(rows, values**2, count))
    vectors = csr_array((values, columns, matrix.indptr), matrix.shape)
    return Vectors(vectors, np.ones(width), norms, zeros, 0.0, shrinkage)
