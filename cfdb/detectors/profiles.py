"""How likely each user's choice of items is to have been drawn by lot.

A profile is described by its reach (how its items range from the famous to the obscure) and by
its taste (how much its items belong together, beyond being equally famous). People differ in both,
so the population is fitted as a mixture over a grid of reaches and strengths of taste. A script
that draws items by lot has some reach, but no taste.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from cfdb.detectors.taste_map import fame_rank, item_map
from cfdb.numeric.matrices import Floats, Indices, marks

# Strengths of taste, relative to the average user's. The first is none at all.
TASTES = np.array([0, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4])
# Leanings follow Student's t, so that one stray dimension does not decide.
TAIL_FREEDOM = 8
# Reaches: in proportion to a power of popularity; evenly over a top share of the catalog;
# evenly over all of it, with a share of best sellers.
POWERS = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2)
POOLS = (0.5, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02)
BEST_SELLER_SHARES = (0.1, 0.3, 0.6)
BEST_SELLER_RANK = 0.01
FIT_USERS = 10_000
FIT_STEPS = 30
CLEAR_TASTE = 3
MIN_TASTEFUL = 20
MIN_TASTEFUL_SHARE = 0.002
NEWCOMER_SIZE = 15
FAME_MARGIN = 0.3


@dataclass(frozen=True)
class Lotteries:
    """The ways of drawing items by lot, and how well each explains each user."""

    # Items by reaches: the chance that one draw is that item.
    reaches: Floats
    # Users by reaches: P(profile | that lottery) / P(profile | any user). The divisor is fitted to
    # these very users, so no column averages much over 1, whatever the data are like.
    odds: Floats
    popularity: Floats
    # Each item's place by popularity, as a share of the rated items.
    rank: Floats
    # Each user's number of items.
    sizes: Indices

    def odds_among_raters(self, item: int, users: Indices) -> Floats:
        """The odds of users picked for having rated `item`, which must not count against them.

        Obscure items are rated mostly by users of wide reach. Nearly everyone rates best sellers.
        """
        if self.rank[item] <= BEST_SELLER_RANK:
            return self.odds[users]
        share = self.popularity[item] / self.popularity.sum()
        return np.asarray(self.odds[users] * np.minimum(share / self.reaches[item], 1))


def fit_lotteries(profiles: csr_array) -> Lotteries:
    """`profiles` is users by items, with no empty row. Only its pattern is read."""
    chosen = marks(profiles)
    popularity = chosen.sum(axis=0).astype(np.float64)
    rank = fame_rank(popularity)
    reaches = _reaches(popularity, rank)
    by_reach = _relative(chosen @ np.log(reaches * len(rank) + 1e-30).astype(np.float32))
    by_taste = _relative(_taste_likelihoods(chosen, rank))
    population = ((by_reach @ _fit_mixture(by_reach, by_taste)) * by_taste).sum(axis=1)
    odds = by_reach * (by_taste[:, 0] / population)[:, None]

    # Where hardly anyone shows a taste, as in generated data, lacking one means nothing.
    tasteful = by_taste.mean(axis=1) > CLEAR_TASTE * by_taste[:, 0]
    if tasteful.sum() < max(MIN_TASTEFUL, MIN_TASTEFUL_SHARE * len(tasteful)):
        odds[:] = 0
    # Newcomers honestly pick a few well-known items from whatever is put in front of them, so a
    # short profile is held only against lotteries that reach further than the usual user does.
    sizes = np.diff(chosen.indptr)
    fame = np.log1p(popularity)
    famous = fame @ reaches > np.median(chosen @ fame / sizes) - FAME_MARGIN
    odds[np.ix_(sizes < NEWCOMER_SIZE, famous)] = 0
    return Lotteries(reaches, odds, popularity, rank, sizes)


def _reaches(popularity: Floats, rank: Floats) -> Floats:
    def top(share: float) -> Floats:
        inside = rank <= max(share, rank.min())
        return np.asarray(inside / inside.sum())

    even = top(1)
    columns = [even * popularity**power / (even @ popularity**power) for power in POWERS]
    columns += [0.97 * top(pool) + 0.03 * even for pool in POOLS]
    columns += [
        share * top(BEST_SELLER_RANK / 2) + (1 - share) * even for share in BEST_SELLER_SHARES
    ]
    return np.column_stack(columns)


def _taste_likelihoods(chosen: csr_array, rank: Floats) -> Floats:
    """Users by TASTES, as logarithms. Each half of the users is judged by the other's map."""
    result = np.empty((chosen.shape[0], len(TASTES)))
    halves = chosen[0::2], chosen[1::2]
    for side, judged in enumerate(halves):
        places = item_map(halves[1 - side], rank)
        # Items drawn by lot cancel out, which makes each of these a squared standard normal.
        lean = (judged @ places) ** 2 / (judged @ places**2 + 1e-6)
        sizes = np.diff(judged.indptr).astype(np.float32)[:, None]
        usual = sizes * np.maximum((lean - 1).sum(axis=0) / sizes.sum(), 0)
        for column, taste in enumerate(TASTES.tolist()):
            variance = 1 + taste * usual
            misfit = (TAIL_FREEDOM + 1) * np.log1p(lean / (TAIL_FREEDOM * variance))
            result[side::2, column] = -0.5 * (np.log(variance) + misfit).sum(axis=1)
    return result


def _relative(log_likelihoods: Floats) -> Floats:
    best = log_likelihoods.max(axis=1, keepdims=True)
    return np.exp(np.asarray(log_likelihoods - best, np.float64))


def _fit_mixture(by_reach: Floats, by_taste: Floats) -> Floats:
    """The share of users with each reach and taste, by expectation maximization."""
    step = 1 + len(by_reach) // FIT_USERS
    by_reach, by_taste = by_reach[::step], by_taste[::step]
    weights = np.ones((by_reach.shape[1], by_taste.shape[1]))
    for _ in range(FIT_STEPS):
        population = ((by_reach @ weights) * by_taste).sum(axis=1, keepdims=True)
        counts = weights * (by_reach.T @ (by_taste / population)) + 0.05
        weights = counts / counts.sum()
    return weights
