"""Finds the users whom no group predicts.

The groups are everyone, and those who lean to either side of each main axis of taste. They are
formed from one half of the users and tried on the other, so nobody helps to predict themselves.
A user's agreement, from -1 to 1, is that with the group that suits them best.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from cfdb.compute.matrices import Floats, Indices, Singles, marks, with_values
from cfdb.compute.ratings import Ratings
from cfdb.compute.taste_map import DAMPING, fame_rank, leading_axes

MIN_RATINGS = 10
MIN_USERS = 20
AXES = 6
# A smaller following does not make a group: a few contrarians agree with each other too.
MIN_GROUP_SHARE = 0.1
# A gray sheep's agreement is below this share of the median user's.
GRAY_SHARE = 0.4
# Where the median user's agreement is lower, no group predicts anyone and nobody stands out.
MIN_TYPICAL = 0.25


@dataclass(frozen=True)
class GraySheep:
    """One entry per gray sheep, in user order."""

    users: Indices
    # The chance, from 0.5 to 1, that the low agreement is not just bad luck.
    scores: Floats
    agreement: Floats
    # The median user's agreement, for comparison.
    typical: float


def find_gray_sheep(ratings: Ratings) -> GraySheep:
    """With ratings, agreement is the correlation between the user's and the group's. With counts
    or only likes, it is how high the group ranks the user's items: 0 is chance and 1 the top."""
    ratings = ratings.clipped()
    sizes = np.diff(ratings.by_user.indptr)
    judged = np.flatnonzero(sizes >= MIN_RATINGS)
    if len(judged) < MIN_USERS:
        return GraySheep(np.empty(0, np.int32), np.empty(0), np.empty(0), 0.0)
    if ratings.implicit or np.ptp(ratings.values) == 0:
        opinions, agree = marks(ratings.by_user), _choice_agreement
        noise = (3.0 * sizes[judged]) ** -0.5
    else:
        opinions, agree = _deviations(ratings.by_user), _rating_agreement
        noise = (sizes[judged] - 1.0) ** -0.5

    agreement = np.empty(len(judged))
    for side in (0, 1):
        tried = judged[side::2]
        others = np.setdiff1d(np.flatnonzero(sizes), tried, assume_unique=True)
        agreement[side::2] = agree(opinions[tried], opinions[others])
    # Whoever rates everything alike has no correlation, and the baseline predicts them exactly.
    known = np.isfinite(agreement)
    typical = float(np.median(agreement[known])) if known.any() else 0.0
    gray = (agreement < GRAY_SHARE * typical) & (typical >= MIN_TYPICAL)
    scores = ndtr((GRAY_SHARE * typical - agreement[gray]) / noise[gray])
    return GraySheep(judged[gray].astype(np.int32), scores, agreement[gray], typical)


def _deviations(by_user: csr_array) -> csr_array:
    """Each rating less its user's mean, in units of the overall spread."""
    sizes = np.diff(by_user.indptr)
    means = by_user.sum(axis=1) / np.maximum(sizes, 1)
    values = (by_user.data - np.repeat(means, sizes)) / by_user.data.std()
    return with_values(by_user, values.astype(np.float32))


def _groups(opinions: csr_array) -> Singles:
    """Users by groups, 1 for a member."""
    scale = 1 / (np.diff(opinions.indptr).astype(np.float32)[:, None] + DAMPING)
    axes = leading_axes(lambda x: opinions.T @ (scale * (opinions @ x)), opinions.shape[1], AXES)
    lean = np.sqrt(scale) * (opinions @ axes)
    lean /= np.sqrt((lean**2).mean(axis=0)) + 1e-9
    members = np.column_stack([np.ones(len(lean)), lean > 0.5, lean < -0.5]).astype(np.float32)
    return np.asarray(members[:, members.mean(axis=0) >= MIN_GROUP_SHARE])


def _rating_agreement(tried: csr_array, others: csr_array) -> Floats:
    groups = _groups(others)
    views = (others.T @ groups) / (marks(others).T @ groups + 3)
    rated = marks(tried)
    sizes = np.diff(tried.indptr)[:, None]
    view_spread = np.maximum(rated @ views**2 - (rated @ views) ** 2 / sizes, 1e-6)
    own_spread = tried.power(2).sum(axis=1)
    own_spread[own_spread < 1e-9] = np.nan
    return np.asarray((tried @ views / np.sqrt(view_spread)).max(axis=1) / np.sqrt(own_spread))


def _choice_agreement(tried: csr_array, others: csr_array) -> Floats:
    # One is added for every item in use, so that those new to a group share its last rank.
    in_use = others.sum(axis=0) + tried.sum(axis=0) > 0
    counts = others.T @ _groups(others) + in_use[:, None]
    ranks = np.column_stack([fame_rank(column) for column in counts.T])
    return np.asarray(1 - 2 * (tried @ ranks).min(axis=1) / np.diff(tried.indptr))
