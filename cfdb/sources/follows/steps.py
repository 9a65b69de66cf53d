"""Counts the steps that users take from one item to the next."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from cfdb.numeric.log import Log, Rows
from cfdb.numeric.matrices import Singles, cells, identity
from cfdb.numeric.products import top_of_product, top_of_rows


class FollowsConfig(NamedTuple):
    """The fitted ones are also in votes.sql."""

    reach: int = 10  # Cost cap: rows back from a like,
    live_reach: int = 3  # and between builds.
    distance_power: float = 0.7  # Fitted.
    pause: float = 1800  # By convention: the seconds that end a visit.
    after_pause: float = 0.3  # Fitted: the weight of a step between visits.
    powers: tuple[float, float] = (0.6, 0.15)  # Fitted: of the two items' counts, in the divisor.
    followers: int = 120  # Cost caps: the lengths of the lists.
    precursors: int = 60
    near: int = 20
    vicinity: int = 60


FOLLOWS = FollowsConfig()


class Links(NamedTuple):
    followers: csr_array
    precursors: csr_array
    vicinities: csr_array  # two steps away, in either direction


def steps(log: Log, reach: int, since: int = 0) -> Iterator[tuple[Rows, Rows, Singles]]:
    """For each distance: the rows that first likes came after, those likes, and the steps' weights."""
    order = log.by_user
    places = np.flatnonzero(log.is_new_like[order] & (order >= since))
    rows = order[places]
    earlier = places - log.first_places[log.users[rows]]
    for distance in range(1, reach + 1):
        later, before = rows[earlier >= distance], order[places[earlier >= distance] - distance]
        paused = log.times[later] - log.times[before] > FOLLOWS.pause
        weights = np.where(paused, FOLLOWS.after_pause, 1) * distance**-FOLLOWS.distance_power
        yield before, later, weights.astype(np.float32)


def learn_links(log: Log) -> Links:
    width = log.scale.shape[1]
    counts = csr_array((width, width), dtype=np.float32)
    for before, later, weights in steps(log, FOLLOWS.reach):
        counts += cells(weights, log.items[before], log.items[later], counts.shape)
    users = np.bincount(log.items[log.is_first], minlength=width).astype(np.float32) + 2

    def strongest(
        matrix: csr_array, size: int, powers: tuple[float, float] = FOLLOWS.powers
    ) -> csr_array:
        rows, columns = (diags_array(users**-power).tocsr() for power in powers)
        return rows @ top_of_rows(matrix @ columns, size)

    backward = counts.T.tocsr()
    near = strongest(counts + backward, FOLLOWS.near, (0.5, 0.5))
    return Links(
        strongest(counts, FOLLOWS.followers),
        strongest(backward, FOLLOWS.precursors),
        top_of_product(near, near, FOLLOWS.vicinity, identity(width)),
    )
