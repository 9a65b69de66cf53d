"""How likely each user's choice of items is to have been drawn at random.

A profile is described by its popularity bias (how its items range from the popular to the obscure)
and by its taste (how much its items belong together, beyond being equally popular). People differ
in both, so the population is fitted as a mixture over a grid of biases and strengths of taste. A
script that draws items at random, a *lottery*, has some bias but no taste.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfdb.detectors.taste_map import item_map, popularity_rank
from cfdb.numeric.matrices import Floats, Indices, marks


class ProfilesConfig(NamedTuple):
    """Chosen by judgment, but for the cost caps."""

    tastes: tuple[float, ...] = (0, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4)  # Relative to the average user's.
    degrees_of_freedom: int = 8  # Of Student's t, so that one stray dimension does not decide.
    # Lotteries draw in proportion to a power of popularity, evenly from a top share of the catalog,
    # or evenly from all of it with a share of best sellers.
    powers: tuple[float, ...] = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2)
    top_shares: tuple[float, ...] = (0.5, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02)
    best_seller_shares: tuple[float, ...] = (0.1, 0.3, 0.6)
    best_seller_rank: float = 0.01  # The top share of the items that are best sellers.
    clear_taste: float = 3  # The likelihood ratio at which a user shows a taste,
    min_with_taste: int = 20  # how many such users there must be,
    min_share_with_taste: float = 0.002  # and their least share.
    newcomer_size: int = 15  # A shorter profile may be a newcomer's, whose items are at most
    popularity_margin: float = 0.3  # this far below the median user's in log popularity.
    fit_users: int = 10_000  # Cost cap.
    fit_steps: int = 30  # Cost cap.


PROFILES = ProfilesConfig()


class Lotteries(NamedTuple):
    """The ways of drawing items at random, and how well each explains each user."""

    chances: Floats  # items by lotteries: that one draw is that item
    # Users by lotteries: P(profile | that lottery) / P(profile | any user). The divisor is fitted
    # to these very users, so no column averages much over 1, whatever the data are like.
    odds: Floats
    popularity: Floats
    rank: Floats  # each item's place by popularity, as a share of the rated items
    sizes: Indices  # each user's number of items

    def odds_among_raters(self, item: int, users: Indices) -> Floats:
        """The odds of users picked for having rated `item`, which must not count against them.

        Obscure items are rated mostly by users of little bias. Nearly everyone rates best sellers.
        """
        if self.rank[item] <= PROFILES.best_seller_rank:
            return self.odds[users]
        share = self.popularity[item] / self.popularity.sum()
        return np.asarray(self.odds[users] * np.minimum(share / self.chances[item], 1))


def fit_lotteries(profiles: csr_array) -> Lotteries:
    """`profiles` is users by items, with no empty row. Only its pattern is read."""
    chosen = marks(profiles)
    popularity = chosen.sum(axis=0).astype(np.float64)
    rank = popularity_rank(popularity)
    chances = _chances(popularity, rank)
    by_bias = _relative(chosen @ np.log(chances * len(rank) + 1e-30).astype(np.float32))
    by_taste = _relative(_taste_likelihoods(chosen, rank))
    population = ((by_bias @ _fit_mixture(by_bias, by_taste)) * by_taste).sum(axis=1)
    odds = by_bias * (by_taste[:, 0] / population)[:, None]

    # Where hardly anyone shows a taste, as in generated data, lacking one means nothing.
    with_taste = by_taste.mean(axis=1) > PROFILES.clear_taste * by_taste[:, 0]
    if with_taste.sum() < max(
        PROFILES.min_with_taste, PROFILES.min_share_with_taste * len(with_taste)
    ):
        odds[:] = 0
    # Newcomers honestly pick a few well-known items from whatever is put in front of them, so a
    # short profile is held only against lotteries of less popular items than is usual.
    sizes = np.diff(chosen.indptr)
    log_popularity = np.log1p(popularity)
    popular = (
        log_popularity @ chances
        > np.median(chosen @ log_popularity / sizes) - PROFILES.popularity_margin
    )
    odds[np.ix_(sizes < PROFILES.newcomer_size, popular)] = 0
    return Lotteries(chances, odds, popularity, rank, sizes)


def _chances(popularity: Floats, rank: Floats) -> Floats:
    def top(share: float) -> Floats:
        inside = rank <= max(share, rank.min())
        return np.asarray(inside / inside.sum())

    even = top(1)
    columns = [even * popularity**power / (even @ popularity**power) for power in PROFILES.powers]
    columns += [0.97 * top(pool) + 0.03 * even for pool in PROFILES.top_shares]
    columns += [
        share * top(PROFILES.best_seller_rank / 2) + (1 - share) * even
        for share in PROFILES.best_seller_shares
    ]
    return np.column_stack(columns)


def _taste_likelihoods(chosen: csr_array, rank: Floats) -> Floats:
    """Users by tastes, as logarithms. Each half of the users is judged by the other's map."""
    result = np.empty((chosen.shape[0], len(PROFILES.tastes)))
    halves = chosen[0::2], chosen[1::2]
    for side, judged in enumerate(halves):
        places = item_map(halves[1 - side], rank)
        # Items drawn at random cancel out, which makes each of these a squared standard normal.
        lean = (judged @ places) ** 2 / (judged @ places**2 + 1e-6)
        sizes = np.diff(judged.indptr).astype(np.float32)[:, None]
        usual = sizes * np.maximum((lean - 1).sum(axis=0) / sizes.sum(), 0)
        for column, taste in enumerate(PROFILES.tastes):
            variance = 1 + taste * usual
            misfit = (PROFILES.degrees_of_freedom + 1) * np.log1p(
                lean / (PROFILES.degrees_of_freedom * variance)
            )
            result[side::2, column] = -0.5 * (np.log(variance) + misfit).sum(axis=1)
    return result


def _relative(log_likelihoods: Floats) -> Floats:
    best = log_likelihoods.max(axis=1, keepdims=True)
    return np.exp(np.asarray(log_likelihoods - best, np.float64))


def _fit_mixture(by_bias: Floats, by_taste: Floats) -> Floats:
    """The share of users with each bias and taste, by expectation maximization."""
    step = 1 + len(by_bias) // PROFILES.fit_users
    by_bias, by_taste = by_bias[::step], by_taste[::step]
    weights = np.ones((by_bias.shape[1], by_taste.shape[1]))
    for _ in range(PROFILES.fit_steps):
        population = ((by_bias @ weights) * by_taste).sum(axis=1, keepdims=True)
        counts = weights * (by_bias.T @ (by_taste / population)) + 0.05
        weights = counts / counts.sum()
    return weights
