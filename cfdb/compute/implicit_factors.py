"""Factors for ranking under implicit feedback: a truncated SVD of who used what."""

import numpy as np
from scipy.sparse import csr_array

from cfdb.compute.factors import Factors
from cfdb.compute.footprints import faded_marks, main_directions
from cfdb.compute.matrices import Floats, marks
from cfdb.compute.ratings import Ratings
from cfdb.compute.threads import map_in_threads
from cfdb.compute.variational import MAX_COORDINATES

_MAX_RANKED_PAIRS = 1_000


def implicit_factors(by_user: csr_array) -> Factors:
    """A user's vector is the plain sum of the vectors of the items in their history."""
    used = faded_marks(by_user)
    directions = main_directions(used, MAX_COORDINATES)
    # Fading the weak directions makes the result insensitive to how many are kept.
    strengths = np.linalg.norm(used @ directions, axis=0)
    item_vectors = (directions * strengths**0.25).astype(np.float64)
    return Factors.of_vectors(marks(by_user) @ item_vectors, item_vectors)


def beats_popularity(training: csr_array, held_out: Ratings) -> bool:
    """Whether factors of `training` give held-out items the better discounted gain."""
    factors = implicit_factors(training)
    popularity = np.bincount(training.indices, minlength=training.shape[1]).astype(np.float64)

    def advantage(pair: int) -> float:
        user, item = held_out.users[pair], held_out.items[pair]
        seen = training.indices[training.indptr[user] : training.indptr[user + 1]]

        def gain(scores: Floats) -> float:
            ahead = scores >= scores[item]
            ahead[seen] = False
            return float(1 / np.log2(1 + np.count_nonzero(ahead)))

        if not len(seen):
            return 0.0
        return gain(factors.item_vectors @ factors.user_vectors[user]) - gain(popularity)

    pairs = np.random.default_rng(0).permutation(len(held_out))[:_MAX_RANKED_PAIRS]
    return sum(map_in_threads(advantage, pairs)) > 0
