"""Finds fake profiles that push or bury an item.

One odd profile proves nothing, and neither does a crowd with one opinion. An attack is both at
once: among the users who cast one *vote* (the top or the bottom rating for one item), far more
look drawn at random than chance allows; and among the users who look so, far more cast that vote
than random draws explain. Neither times nor ids are read, as both are easy to forge.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import pdtrc

from cfdb.detectors.profiles import PROFILES, Lotteries, fit_lotteries
from cfdb.detectors.taste_map import popularity_bands
from cfdb.numeric.matrices import Floats, Indices
from cfdb.numeric.ratings import Ratings


class ShillingConfig(NamedTuple):
    """Fitted to the attack and purchase benchmarks, but for the cost caps.

    Evidence is a log likelihood ratio. A gang needs the logarithm of the number of votes tried.
    """

    min_users: int = 100  # Fewer do not show what a real profile looks like.
    min_profile: int = 2  # Ratings that a user needs to be judged.
    min_gang: int = 4
    end_width: float = 0.05  # A rating within this share of the scale from an end is a vote.
    clear_margin: float = 5.0  # The further evidence that sets a gang aside.
    member_penalty: float = 0.5  # Off the evidence, since real audiences are a little odd too.
    slack: float = 3  # People pick an item up to this many times as often as their lottery.
    agreed_share: float = 0.8  # Of the members, for an item to be on a common list,
    list_share: float = 0.3  # and of their ratings, for shared items to make them a club.
    min_assortment: int = 10  # Items that some of the members share, to make them a branch,
    assortment_share: float = 0.02  # and those items' share of their ratings.
    screened_shares: tuple[float, ...] = (0.1, 0.5, 0.9)  # Cost cap: sizes of gang tried first.
    fit_steps: int = 30  # Cost cap.


CONFIG = ShillingConfig()


class Gang(NamedTuple):
    users: NDArray[np.intp]
    scores: Floats  # the chance that each profile is fake, given that the target is under attack
    clear: bool  # whether the case is strong enough to set the users aside unasked
    target: int
    pushed: bool  # false where the target was buried


def find_gangs(ratings: Ratings) -> Iterator[Gang]:
    """The users who are more likely than not part of an attack, the strongest gang first. A user
    belongs to one at most. Under implicit feedback, or when all ratings are equal, every entry
    counts as a push."""
    judged = np.flatnonzero(np.diff(ratings.by_user.indptr) >= CONFIG.min_profile)
    if len(judged) < CONFIG.min_users:
        return
    profiles = ratings.by_user[judged]
    lotteries = fit_lotteries(profiles)
    votes_cast = _votes_by_user(profiles, ratings)
    # For a quick look at every vote: each user's evidence, for a few sizes of gang.
    terms = np.hstack([np.log1p(share * (lotteries.odds - 1)) for share in CONFIG.screened_shares])
    screened = (votes_cast @ terms.astype(np.float32)).max(axis=1)
    voter_counts = np.diff(votes_cast.indptr)
    needed = np.log(1 + np.count_nonzero(voter_counts))
    candidates = np.flatnonzero((screened > needed / 2) & (voter_counts >= CONFIG.min_gang))

    free = np.ones(len(judged), np.bool_)
    for vote in candidates[np.argsort(-screened[candidates], kind="stable")]:
        voters = _row(votes_cast, vote)
        voters = voters[free[voters]]
        if terms[voters].sum(axis=0).max() <= needed / 2:
            continue
        item = vote // 2
        evidence, scores, mix = _fit_mixture(lotteries.odds_among_raters(item, voters))
        fake = scores > 0.5
        evidence -= CONFIG.member_penalty * fake.sum()
        if evidence < needed or fake.sum() < CONFIG.min_gang:
            continue
        raters = np.flatnonzero(np.isin(judged, _row(ratings.by_item, item), kind="table") & free)
        dissenters = np.setdiff1d(raters, voters, assume_unique=True)
        _, alike, _ = _fit_mixture(lotteries.odds_among_raters(item, dissenters) @ mix[:, None])
        members = voters[fake]
        vote_rate = (np.count_nonzero(~fake) + 1) / (len(raters) - len(members) + 1)
        excess = _excess_votes(lotteries, mix, item, vote_rate, members, free)
        if excess < needed or not _votes_as_a_bloc(scores, alike):
            continue
        free[members] = False
        assortment, one_list = _shared_items(profiles[members], item, lotteries, mix)
        if assortment:
            continue
        clear = evidence > needed + CONFIG.clear_margin and not one_list
        if lotteries.rank[item] <= PROFILES.best_seller_rank:
            # Praise for a best seller may be cover: name the least known item that they agree on.
            member_votes = votes_cast[candidates][:, members].sum(axis=1)
            agreed = candidates[member_votes >= CONFIG.agreed_share * len(members)]
            vote = max(agreed, key=lambda each: (each % 2, lotteries.rank[each // 2]))
        yield Gang(judged[members], scores[fake], bool(clear), int(vote // 2), not vote % 2)


def _votes_by_user(profiles: csr_array, ratings: Ratings) -> csr_array:
    """Votes by users. Row `2 * item` holds who pushed the item; the next, who buried it."""
    width = CONFIG.end_width * (ratings.high - ratings.low)
    top = ratings.implicit | (profiles.data >= ratings.high - width)
    cast = np.flatnonzero(top | (profiles.data <= ratings.low + width))
    votes = 2 * profiles.indices[cast] + ~top[cast]
    entries = np.ones(len(votes), np.float32), votes, np.searchsorted(cast, profiles.indptr)
    return csr_array(entries, shape=(profiles.shape[0], 2 * profiles.shape[1])).T.tocsr()


def _row(matrix: csr_array, row: int) -> Indices:
    return np.asarray(matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]])


def _fit_mixture(odds: Floats) -> tuple[float, Floats, Floats]:
    """Fits some users as a mixture of real ones and lotteries, by expectation maximization.

    Returns the evidence for the lotteries, each user's chance of being from one, and their mix.
    """
    shares = np.full(odds.shape[1], 0.5 / odds.shape[1])
    for _ in range(CONFIG.fit_steps):
        likelihoods = 1 - shares.sum() + odds @ shares
        scores = odds @ shares / likelihoods
        # One more user, known to be real, keeps the shares from adding up to 1.
        shares = shares * (odds.T @ (1 / likelihoods)) / (len(odds) + 1) + 1e-12
    return float(np.log(likelihoods).sum()), scores, shares / shares.sum()


def _excess_votes(
    lotteries: Lotteries,
    mix: Floats,
    item: int,
    vote_rate: float,
    members: Indices,
    free: NDArray[np.bool_],
) -> float:
    """The evidence that users who look like the members vote more often than chance explains.

    A wholesaler buys so widely that no taste shows, and for the same reason is among the buyers of
    any rare item. `vote_rate` is the share of the item's other raters who cast the vote.
    """
    odds = lotteries.odds @ mix
    peers = np.flatnonzero(free & (odds >= np.quantile(odds[members], 0.25)))
    draws = CONFIG.slack * lotteries.sizes[peers] * (lotteries.chances[item] @ mix)
    by_chance = vote_rate * -np.expm1(-draws)
    voted = np.isin(peers, members)
    return _fit_mixture((voted / by_chance)[:, None])[0] - CONFIG.member_penalty * np.count_nonzero(
        voted
    )


def _votes_as_a_bloc(voters: Floats, dissenters: Floats) -> bool:
    """Whether an item's raters who look drawn at random dissent at most half as often as the rest.

    People who answer a survey did not choose their items either, but they disagree as others do.
    The arguments are each rater's chance of being drawn at random.
    """
    among_drawn = dissenters.sum() / (dissenters.sum() + voters.sum())
    real_dissenters, real_voters = (1 - dissenters).sum(), (1 - voters).sum()
    return bool(among_drawn <= 0.5 * (real_dissenters + 1) / (real_dissenters + real_voters + 2))


def _shared_items(
    profiles: csr_array, target: int, lotteries: Lotteries, mix: Floats
) -> tuple[bool, bool]:
    """Whether these users share an assortment beyond chance, and whether they share a list.

    Both mark a circle too small for the map of tastes to show. Customers of one branch each buy a
    part of what only that branch sells. Members of a club all have the same items, as might a gang.
    """
    counts = np.bincount(profiles.indices, minlength=profiles.shape[1])
    counts[target] = 0
    expected = CONFIG.slack * profiles.nnz * (lotteries.chances @ mix)
    shared = (counts > 1) & (pdtrc(counts - 1, expected) < 0.01)
    shared &= lotteries.rank > PROFILES.best_seller_rank
    # The mean of equally popular items makes up for a lottery that fits only roughly.
    band = popularity_bands(lotteries.rank)
    usual = CONFIG.slack * (np.bincount(band, counts) / np.bincount(band))[band]
    held_by = counts / profiles.shape[0]
    local = (
        shared
        & (pdtrc(counts - 1, usual) < 0.01)
        & (held_by > 0.1)
        & (held_by < CONFIG.agreed_share)
    )
    shares = counts / counts.sum()
    assortment = (
        local.sum() >= CONFIG.min_assortment and shares[local].sum() > CONFIG.assortment_share
    )
    return bool(assortment), bool(shares[shared].sum() > CONFIG.list_share)
