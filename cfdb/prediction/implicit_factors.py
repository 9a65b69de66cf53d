"""Factors for ranking under implicit feedback: a truncated SVD of who used what."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfdb.numeric.matrices import marks
from cfdb.numeric.ratings import Ratings
from cfdb.numeric.trial import hold_out
from cfdb.prediction.factors import Factors
from cfdb.prediction.patterns import discounted_marks, main_directions
from cfdb.prediction.variational import FACTORS


class ImplicitConfig(NamedTuple):
    candidates: int = 500  # Cost cap, as in SQL: the most liked items, which alone are scored.
    spare_directions: int = 8  # By convention: they make those that are kept converge sooner.
    strength_power: float = (
        0.25  # Chosen: with weak directions damped, their number matters little.
    )


IMPLICIT = ImplicitConfig()


def implicit_factors(by_user: csr_array) -> Factors:
    """A user's vector is the plain sum of the vectors of the items in their history."""
    used, size = discounted_marks(by_user), FACTORS.max_coordinates
    directions = main_directions(used, size + IMPLICIT.spare_directions)[:, :size]
    strengths = np.linalg.norm(used @ directions, axis=0)
    item_vectors = (directions * strengths**IMPLICIT.strength_power).astype(np.float64)
    return Factors.of_vectors(marks(by_user) @ item_vectors, item_vectors)


def beats_popularity(ratings: Ratings) -> bool:
    """Whether the factors rank held-out items better, among the candidates that SQL scores."""
    trial = hold_out(ratings)
    if trial is None:
        return False
    factors = implicit_factors(trial.training.by_user)
    popularity = np.bincount(trial.training.items, minlength=ratings.shape[1]).astype(np.float32)
    items = np.argsort(-popularity, kind="stable")[: IMPLICIT.candidates]
    learned = factors.user_vectors[trial.users[: trial.whole]] @ factors.item_vectors[items].T
    plain = np.tile(popularity[items], (trial.whole, 1))
    ours, theirs = (
        trial.ndcg_of_scores(each, items) for each in (learned.astype(np.float32), plain)
    )
    return bool((ours - theirs).mean() > 0)
