"""Seeded ratings and events of any size, with power-law activity and popularity, and tastes to learn."""

import itertools

import numpy as np
import pandas as pd

GENRES = 12
COMMUNITIES = 200
FIRST_SECOND, LAST_SECOND = 1_500_000_000, 1_700_000_000
FIRST_VIEWS = 0.6  # The share of events that are the first of their pair,
LATER_KINDS = {"view": 0.45, "cart": 0.24, "purchase": 0.3, "return": 0.01}  # and the rest.


def _activity(random, users, items, ratings):
    """How many items each user rates: at least one, with a heavy tail, and `ratings` in all."""
    most = max(items // 2, -(-ratings // users))
    appetite = 0.25 + random.lognormal(0, 1.3, users)
    counts = np.ones(users, np.int64)
    while missing := ratings - counts.sum():
        room = appetite * (counts < most)
        counts = np.minimum(counts + random.multinomial(missing, room / room.sum()), most)
    return counts


def _popularity(items):
    """Each item's share of attention. At 60,000 items it falls by rank like MovieLens 25M's."""
    ranks = np.arange(1, items + 1)
    return ranks**-0.35 * (1 + ranks / (5 * np.sqrt(items))) ** -2.3


def _choose(random, counts, appeal):
    """Distinct (user, item) pairs: `counts` items for each user, drawn in proportion to appeal."""
    items = len(appeal)
    bounds = np.cumsum(appeal / appeal.sum())[:-1]
    pairs, missing = np.empty(0, np.int64), counts
    for attempt in itertools.count():
        if not missing.any():
            return np.divmod(pairs, items)
        users = np.repeat(np.arange(len(counts)), missing)
        # Users who keep drawing what they have already rated go on to browse at random.
        if attempt < 8:
            drawn = np.searchsorted(bounds, random.random(len(users)))
        else:
            drawn = random.integers(items, size=len(users))
        pairs = np.sort(np.concatenate([pairs, users * items + drawn]))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        missing = counts - np.bincount(pairs // items, minlength=len(counts))


def _reach_every_item(random, item, items):
    """Hands each item that no one picked one rating of an item that has others."""
    picked, first = np.unique(item, return_index=True)
    spare = np.delete(np.arange(len(item)), first)
    unpicked = np.delete(np.arange(items), picked)
    item[random.choice(spare, len(unpicked), replace=False)] = unpicked


def _ids(codes, count, prefix):
    return pd.Categorical.from_codes(codes, [f"{prefix}{number}" for number in range(count)])


def generate(users, items, ratings, seed):
    """Exactly `ratings` distinct pairs: user_id, item_id, rating (1 to 5), rated_at (seconds).

    Every user rates something, and every item is rated.
    """
    if not 0 < max(users, items) <= ratings <= users * items:
        raise ValueError("ratings must be between max(users, items) and users * items")
    random = np.random.default_rng(seed)
    counts = _activity(random, users, items, ratings)
    popularity = random.permutation(_popularity(items))
    traits = random.normal(size=(items, GENRES)) / np.sqrt(GENRES)
    quality = random.normal(0, 0.4, items) + 0.08 * np.log(popularity / popularity.max())
    joined = random.integers(FIRST_SECOND, LAST_SECOND, users)
    parts = []
    # A community shares what it tends to pick; its members differ in how they then rate.
    for members in np.array_split(random.permutation(users), min(COMMUNITIES, -(-users // 30))):
        shared = random.normal(size=GENRES)
        member, item = _choose(random, counts[members], popularity * np.exp(traits @ shared))
        tastes = 0.6 * shared + 0.8 * random.normal(size=(len(members), GENRES))
        liking = np.einsum("ij,ij->i", tastes[member], traits[item])
        generosity = random.normal(0, 0.4, len(members))[member]
        stars = 3.7 + generosity + quality[item] + 0.5 * liking + random.normal(0, 0.6, len(item))
        user = members[member]
        at = random.integers(joined[user], LAST_SECOND)
        parts.append((user.astype(np.int32), item.astype(np.int32), np.rint(stars).clip(1, 5), at))
    user, item, rating, at = map(np.concatenate, zip(*parts, strict=True))
    _reach_every_item(random, item, items)
    columns = {"user_id": _ids(user, users, "u"), "item_id": _ids(item, items, "i")}
    return pd.DataFrame({**columns, "rating": rating, "rated_at": at})


def generate_events(users, items, events, seed):
    """Exactly `events` rows under the columns of the table `events`, oldest first.

    Each pair begins with a view. The better it would be rated, the more it leads to, in that visit
    or in a later one. What a user buys in one visit is one basket.
    """
    pairs = generate(users, items, max(int(FIRST_VIEWS * events), users, items), seed)
    random, firsts = np.random.default_rng(seed), len(pairs)
    interest = np.cumsum(3.0 ** pairs["rating"].to_numpy())
    later = np.searchsorted(interest, np.sort(random.uniform(0, interest[-1], events - firsts)))
    pairs = pairs.take(np.append(np.arange(firsts), later))
    user, at = pairs["user_id"].cat.codes.to_numpy(), pairs["rated_at"].to_numpy()
    kind = np.zeros(events, np.int8)
    kind[firsts:] = random.choice(len(LATER_KINDS), len(later), p=list(LATER_KINDS.values()))
    comes_back = (np.arange(events) >= firsts) & (random.random(events) < 0.4)
    at = np.where(comes_back, random.integers(at, LAST_SECOND), at)

    # A user's visits are evenly spaced, with about eight events in each.
    first_seen = np.full(users, LAST_SECOND)
    np.minimum.at(first_seen, user, at)
    gaps = (LAST_SECOND - first_seen) // (1 + np.bincount(user) // 8) + 1
    visit = at - (at - first_seen[user]) % gaps[user]
    is_purchase = kind == list(LATER_KINDS).index("purchase")
    at = visit + np.where(is_purchase, 1800, random.integers(0, 900, events) + 900 * (kind > 0))
    basket = np.full(events, -1, np.int32)
    basket[is_purchase], baskets = pd.factorize((visit * users + user)[is_purchase])
    log = pairs[["user_id", "item_id"]].assign(
        kind=pd.Categorical.from_codes(kind, list(LATER_KINDS)),
        happened_at=at,
        basket_id=_ids(basket, len(baskets), "b"),
    )
    return log.sort_values("happened_at", kind="stable", ignore_index=True)
