"""Each similarity measure as a sparse vector per entity and a formula that closes their dots."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cfdb.errors import InvalidInput
from cfdb.numeric.heaps import Heaps
from cfdb.numeric.matrices import Floats, with_values
from cfdb.numeric.threads import compiled

MEASURES = ("cosine", "pearson", "adjusted_cosine", "jaccard", "agreement")
# A score is a similarity in whole millionths. Rounding makes ties agree with those found in SQL.
MILLION = 1e6
# A rating this close to its mean, relative to its size, differs only by rounding noise.
NOISE = 1e-9


class Formula(NamedTuple):
    """How a dot product becomes a similarity."""

    over_union: bool
    shrinkage: float
    top_score: float


@dataclass(frozen=True)
class Vectors:
    """A row per entity and a column per feature, with no stored zeros."""

    matrix: csr_array
    weights: Floats  # of each feature in a dot product
    sizes: Floats  # of each row in the divisor: its norm, its count, or 1
    formula: Formula

    @cached_property
    def popularity(self) -> NDArray[np.intp]:
        """How many rows have each feature."""
        return np.bincount(self.matrix.indices, minlength=self.matrix.shape[1])


@compiled
def divisor(formula: Formula, dot: float, size: float, other_size: float) -> float:
    """What a dot product is divided by."""
    whole = size + other_size - dot if formula.over_union else size * other_size
    return whole + formula.shrinkage


@compiled
def score(formula: Formula, dot: float, size: float, other_size: float) -> float:
    """The similarity in millionths, halves rounded to even."""
    below = divisor(formula, dot, size, other_size)
    return np.rint(dot / below * MILLION) if below > 0 else 0.0


@compiled
def scores(formula: Formula, dots: Floats, sizes: Floats, other_sizes: Floats) -> Floats:
    """`score`, for many pairs."""
    return np.array([score(formula, dots[n], sizes[n], other_sizes[n]) for n in range(len(dots))])


@compiled
def floor(heaps: Heaps, row: int) -> float:
    """A similarity that every admissible candidate exceeds before it is rounded."""
    worst: float = heaps.scores[row, 0]
    return (max(worst, 1.0) - 0.5) / MILLION * (1 - 1e-9)


def highest_refused(min_similarity: float) -> float:
    """The highest score that makes no neighbor."""
    return float(max(np.ceil(round(min_similarity * MILLION, 6)) - 1, 0.0))


def vectorize(
    matrix: csr_array, similarity: str, shrinkage: float, weights: Floats | None, visitors: int = 0
) -> Vectors:
    """The rows of a rating matrix under one of MEASURES.

    The last `visitors` rows do not count toward the mean of a column.
    """
    if similarity not in MEASURES:
        raise InvalidInput(f"Unknown similarity {similarity!r}. Use one of {', '.join(MEASURES)}.")
    unweighted = np.ones(matrix.shape[1])
    if similarity == "agreement":
        return _rating_pairs(matrix, unweighted if weights is None else weights)
    formula = Formula(similarity == "jaccard", float(shrinkage), MILLION)
    if similarity == "jaccard":
        counts = np.diff(matrix.indptr).astype(np.float64)
        return Vectors(with_values(matrix, np.ones(matrix.nnz)), unweighted, counts, formula)
    if similarity != "cosine":
        matrix = with_values(matrix, _centered(matrix, similarity == "pearson", visitors))
    if not matrix.data.all():
        matrix = matrix.copy()
        matrix.eliminate_zeros()
    norms = np.sqrt(with_values(matrix, matrix.data**2) @ unweighted)
    return Vectors(matrix, unweighted, norms, formula)


def _centered(matrix: csr_array, by_row: bool, visitors: int) -> Floats:
    groups = matrix.tocoo(copy=False).row if by_row else matrix.indices
    counted = slice(None if by_row else matrix.indptr[-1 - visitors])
    size = max(matrix.shape)
    sums = np.bincount(groups[counted], matrix.data[counted], size)
    means = sums / np.maximum(np.bincount(groups[counted], minlength=size), 1)
    centered: Floats = matrix.data - means[groups]
    centered[np.abs(centered) <= NOISE * np.abs(matrix.data)] = 0
    return centered


def _rating_pairs(matrix: csr_array, weights: Floats) -> Vectors:
    """Agreement is a plain dot product in which each (column, rating) is a feature."""
    count, width = matrix.shape
    features, pairs = pd.factorize(pd.factorize(matrix.data)[0] * width + matrix.indices)
    features = features.astype(matrix.indices.dtype)
    vectors = csr_array((np.ones(matrix.nnz), features, matrix.indptr), (count, len(pairs)))
    weights = weights[pairs % width].astype(np.float64)
    return Vectors(vectors, weights, np.ones(count), Formula(False, 0.0, np.inf))
