"""Small rating sets for the ranking tests."""

import numpy as np

from cfdb.numeric.ratings import Ratings

GROUPS = 6


def from_table(table, implicit=False):
    """A users-by-items array with NaN for unrated."""
    table = np.asarray(table, float)
    users, items = np.nonzero(~np.isnan(table))
    values = table[users, items]
    scale = (values.min(), values.max()) if len(values) else (0, 1)
    return Ratings(users.astype("i4"), items.astype("i4"), values, table.shape, implicit, *scale)


def grouped(users=300, items=120, liked=(4, 5), others=(1, 2, 3), implicit=False):
    """User u often rates and likes the items of group u % GROUPS, and seldom rates the others."""
    random = np.random.default_rng(0)
    own = np.arange(users)[:, None] % GROUPS == np.arange(items) % GROUPS
    table = np.where(own, random.choice(liked, own.shape), random.choice(others, own.shape))
    rated = random.random(own.shape) < np.where(own, 0.5, 0.04)
    return from_table(np.where(rated, table, np.nan), implicit)
