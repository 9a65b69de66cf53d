"""Finds the users whom no group predicts.

The groups are everyone, and those who lean to either side of each main axis of taste. They are
formed from one half of the users and tried on the other, so nobody helps to predict themselves.
A user's agreement, from -1 to 1, is that with the group that suits them best.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from cfdb.detectors.taste_map import MAP, popularity_rank
from cfdb.numeric.matrices import Floats, Indices, Singles, leading_axes, marks, with_values
from cfdb.numeric.ratings import Ratings


class GraySheepConfig(NamedTuple):
    """These define the term, and are chosen by judgment."""

    min_ratings: int = 10  # That a user needs to be judged,
    min_users: int = 20  # and how many such users there must be.
    axes: int = 6  # Of taste, each with a group on either side.
    min_group_share: float = 0.1  # A few contrarians agree with each other too, but are no group.
    gray_share: float = 0.4  # A gray sheep's agreement is below this share of the median user's.
    min_typical: float = 0.25  # Where the median is lower, no group predicts anyone.


CONFIG = GraySheepConfig()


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
    judged = np.flatnonzero(sizes >= CONFIG.min_ratings)
    if len(judged) < CONFIG.min_users:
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
    gray = (agreement < CONFIG.gray_share * typical) & (typical >= CONFIG.min_typical)
    scores = ndtr((CONFIG.gray_share * typical - agreement[gray]) / noise[gray])
    return GraySheep(judged[gray].astype(np.int32), scores, agreement[gray], typical)


def _deviations(by_user: csr_array) -> csr_array:
    """Each rating less its user's mean, in units of the overall standard deviation."""
    sizes = np.diff(by_user.indptr)
    means = by_user.sum(axis=1) / np.maximum(sizes, 1)
    values = (by_user.data - np.repeat(means, sizes)) / by_user.data.std()
    return with_values(by_user, values.astype(np.float32))


def _groups(opinions: csr_array) -> Singles:
    """Users by groups, 1 for a member."""
    scale = 1 / (np.diff(opinions.indptr).astype(np.float32)[:, None] + MAP.damping)
    axes = leading_axes(
        lambda x: opinions.T @ (scale * (opinions @ x)), opinions.shape[1], CONFIG.axes
    )
    lean = np.sqrt(scale) * (opinions @ axes)
    lean /= np.sqrt((lean**2).mean(axis=0)) + 1e-9
    members = np.column_stack([np.ones(len(lean)), lean > 0.5, lean < -0.5]).astype(np.float32)
    return np.asarray(members[:, members.mean(axis=0) >= CONFIG.min_group_share])


def _rating_agreement(tried: csr_array, others: csr_array) -> Floats:
    groups = _groups(others)
    views = (others.T @ groups) / (marks(others).T @ groups + 3)
    rated = marks(tried)
    sizes = np.diff(tried.indptr)[:, None]
    view_squares = np.maximum(rated @ views**2 - (rated @ views) ** 2 / sizes, 1e-6)
    own_squares = tried.power(2).sum(axis=1)
    own_squares[own_squares < 1e-9] = np.nan
    return np.asarray((tried @ views / np.sqrt(view_squares)).max(axis=1) / np.sqrt(own_squares))


def _choice_agreement(tried: csr_array, others: csr_array) -> Floats:
    # One is added for every item in use, so that those new to a group share its last rank.
    in_use = others.sum(axis=0) + tried.sum(axis=0) > 0
    counts = others.T @ _groups(others) + in_use[:, None]
    ranks = np.column_stack([popularity_rank(column) for column in counts.T])
    return np.asarray(1 - 2 * (tried @ ranks).min(axis=1) / np.diff(tried.indptr))
