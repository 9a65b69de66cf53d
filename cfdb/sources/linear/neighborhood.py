"""The user neighbors that SQL would serve to histories that are not stored."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, vstack

from cfdb.neighbors.kernel.similarity import highest_refused, scores, vectorize
from cfdb.numeric.matrices import Floats, Indices
from cfdb.numeric.products import top_of_product
from cfdb.numeric.ratings import Ratings

_BLOCK_ROWS = 200


@dataclass(frozen=True)
class Neighborhood:
    """The settings of the same names, and each item's weight under `agreement`."""

    similarity: str
    k: int
    shrinkage: float
    min_similarity: float = 0.0
    weights: Floats | None = None

    def votes(self, ratings: Ratings, histories: csr_array, owners: Indices) -> csr_array:
        """Histories by items: the neighbors' liking, each by their share of the similarity."""
        return self.shares(histories, ratings.by_user, owners) @ ratings.liking()

    def shares(self, histories: csr_array, users: csr_array, owners: Indices) -> csr_array:
        """Histories by users: each neighbor's share of the similarity. No owner is their own."""
        count = users.shape[0]
        stacked = vstack([users, histories], format="csr")
        vectors = vectorize(stacked, self.similarity, self.shrinkage, self.weights, len(owners))
        by_feature = (vectors.matrix[:count] @ diags_array(vectors.weights)).T.tocsr()
        everyone = eye_array(count, dtype=np.float32, format="csr")
        blocks = []
        for start in range(0, len(owners), _BLOCK_ROWS):
            rows = slice(count + start, count + start + _BLOCK_ROWS)
            pairs = vectors.matrix[rows] @ by_feature
            sizes = np.repeat(vectors.sizes[rows], np.diff(pairs.indptr))
            pairs.data = scores(vectors.formula, pairs.data, sizes, vectors.sizes[pairs.indices])
            pairs.data[pairs.data <= highest_refused(self.min_similarity)] = 0
            own = everyone[owners[start : start + _BLOCK_ROWS]]
            blocks.append(
                top_of_product(eye_array(len(own.data), format="csr"), pairs, self.k, own)
            )
        neighbors = vstack(blocks, format="csr")
        totals = neighbors.sum(axis=1)
        return diags_array(1 / np.where(totals > 0, totals, 1)) @ neighbors
