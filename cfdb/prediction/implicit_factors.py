"""Factors for ranking under implicit feedback: a truncated SVD of who used what."""

import numpy as np
from scipy.sparse import csr_array

from cfdb.numeric.matrices import marks
from cfdb.numeric.ratings import Ratings
from cfdb.numeric.trial import hold_out
from cfdb.prediction.factors import Factors
from cfdb.prediction.footprints import faded_marks, main_directions
from cfdb.prediction.variational import FACTORS

# SQL scores this many of the most liked items.
CANDIDATES = 500


def implicit_factors(by_user: csr_array) -> Factors:
    """A user's vector is the plain sum of the vectors of the items in their history."""
    used = faded_marks(by_user)
    # Spare directions make those that are kept converge sooner.
    directions = main_directions(used, FACTORS.max_coordinates + 8)[:, : FACTORS.max_coordinates]
    # Fading the weak directions makes the result insensitive to how many are kept.
    strengths = np.linalg.norm(used @ directions, axis=0)
    item_vectors = (directions * strengths**0.25).astype(np.float64)
    return Factors.of_vectors(marks(by_user) @ item_vectors, item_vectors)


def beats_popularity(ratings: Ratings) -> bool:
    """Whether the factors rank held-out items better, among the candidates that SQL scores."""
    trial = hold_out(ratings)
    if trial is None:
        return False
    factors = implicit_factors(trial.training.by_user)
    popularity = np.bincount(trial.training.items, minlength=ratings.shape[1]).astype(np.float32)
    items = np.argsort(-popularity, kind="stable")[:CANDIDATES]
    learned = factors.user_vectors[trial.users[: trial.whole]] @ factors.item_vectors[items].T
    plain = np.tile(popularity[items], (trial.whole, 1))
    gains = trial.ndcg_of_scores(learned.astype(np.float32), items) - trial.ndcg_of_scores(
        plain, items
    )
    return bool(gains.mean() > 0)
