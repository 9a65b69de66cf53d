"""Counts the steps that users take from one item to the next."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from cfdb.numeric.heaps import Heaps, Quota, empty_heaps, offer
from cfdb.numeric.log import Flags, Log, Rows
from cfdb.numeric.matrices import Floats, Indices, Singles, cells, first_in_rows, identity
from cfdb.numeric.products import TASKS, best_of, top_of_product
from cfdb.numeric.threads import compiled, map_in_threads


class FollowsConfig(NamedTuple):
    """The fitted ones are also in votes.sql."""

    reach: int = 10  # Cost cap: rows back from a like,
    live_reach: int = 3  # and between builds.
    distance_power: float = 0.7  # Fitted.
    pause: float = 1800.0  # By convention: the seconds that end a visit.
    after_pause: float = 0.3  # Fitted: the weight of a step between visits.
    powers: tuple[float, float] = (0.6, 0.15)  # Fitted: of the two items' counts, in the divisor.
    followers: int = 120  # Cost caps: the lengths of the lists.
    precursors: int = 60
    near: int = 20
    vicinity: int = 60
    vicinity_per_user: int = 10  # Cost cap: two steps from one user's path say little.


FOLLOWS = FollowsConfig()


class Links(NamedTuple):
    followers: csr_array
    precursors: csr_array
    vicinities: csr_array  # two steps away, in either direction


def _step_weights() -> Singles:
    """By distance: within a visit, and after a pause."""
    near = np.arange(1, FOLLOWS.reach + 1) ** -FOLLOWS.distance_power
    return np.outer([1, FOLLOWS.after_pause], near).astype(np.float32)


def steps(log: Log, reach: int, since: int) -> Iterator[tuple[Rows, Rows, Singles]]:
    """For each distance: the rows that first likes came after, those likes, and the steps' weights."""
    order = log.by_user
    places = np.flatnonzero(log.is_new_like[order] & (order >= since))
    rows = order[places]
    earlier = places - log.first_places[log.users[rows]]
    for distance in range(1, reach + 1):
        later, before = rows[earlier >= distance], order[places[earlier >= distance] - distance]
        paused = log.times[later] - log.times[before] > FOLLOWS.pause
        yield before, later, _step_weights()[paused.astype(int), distance - 1]


def learn_links(log: Log) -> Links:
    width, order = log.scale.shape[1], log.by_user
    counts = np.bincount(log.items[log.is_first], minlength=width)
    users = counts.astype(np.float32) + 2
    path = log.users[order], log.items[order], log.times[order], log.is_new_like[order]
    places = cells(np.ones(len(log)), path[1], np.arange(len(log)), (width, len(log)))
    where = places.indptr.astype(np.int64), places.indices.astype(np.int32, copy=False)
    powers = FOLLOWS.powers, FOLLOWS.powers, (0.5, 0.5)
    sizes = FOLLOWS.followers, FOLLOWS.precursors, FOLLOWS.near
    scales = np.array([users**-power for _, power in powers])
    heaps = tuple(empty_heaps(width, Quota(size)) for size in sizes)
    weights = _step_weights()
    map_in_threads(
        lambda first: _count(first, path, *where, weights, FOLLOWS.pause, scales, heaps),
        range(TASKS),
    )
    followers, precursors, near = (
        diags_array(users**-power).tocsr() @ best_of(lists, width)
        for lists, (power, _) in zip(heaps, powers, strict=True)
    )
    nearby = top_of_product(near, near, FOLLOWS.vicinity, identity(width))
    limits = FOLLOWS.vicinity_per_user * counts
    return Links(followers, precursors, first_in_rows(nearby, -nearby.data, limits))


@compiled
def _count(
    first: int,
    path: tuple[Indices, Indices, Floats, Flags],
    starts: Rows,
    places: Indices,
    weights: Singles,
    pause: float,
    scales: Singles,
    heaps: tuple[Heaps, ...],
) -> None:
    """Sums each item's steps, and keeps the strongest forward, backward and either way."""
    users, items, times, is_new_like = path
    width, reach = len(starts) - 1, weights.shape[1]
    sums, touched = np.zeros((width, 2), np.float32), np.empty(width + 1, np.int32)
    for item in range(first, width, TASKS):
        count = 0
        for place in places[starts[item] : starts[item + 1]]:
            low = max(place - reach, 0) if is_new_like[place] else place
            for other in range(low, min(place + reach + 1, len(users))):
                if users[other] == users[place] and (
                    other < place or (other > place and is_new_like[other])
                ):
                    target = touched[count] = items[other]
                    count += sums[target, 0] + sums[target, 1] == 0
                    paused = abs(times[other] - times[place]) > pause
                    sums[target, int(other < place)] += weights[int(paused), abs(other - place) - 1]
        for target in touched[:count]:
            forward, backward = sums[target, 0], sums[target, 1]
            for way, total in enumerate((forward, backward, forward + backward)):
                offer(heaps[way], item, total * scales[way, target], target)
            sums[target, 0] = sums[target, 1] = 0
