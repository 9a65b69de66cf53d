import numpy as np
import pytest

from cfdb.numeric.log import Log
from cfdb.numeric.ratings import Ratings
from cfdb.sources.follows.steps import FOLLOWS, learn_links
from cfdb.sources.hot.train import RATES, heat_of

USERS, ITEMS = 12, 25


def some_log(random, size=400):
    users, items = (random.integers(0, count, size, np.int32) for count in (USERS, ITEMS))
    times, weights = np.cumsum(random.exponential(100, size)), random.choice([1, 1, -1], size)
    yes, no = np.ones(size, bool), np.zeros(size, bool)
    scale = Ratings(users[:0], items[:0], times[:0], (USERS, ITEMS))
    return Log(users, items, times, weights.astype(np.float32), yes, no, no, no, scale)


@pytest.mark.parametrize("seed", range(3))
def test_links_are_the_counts_of_steps_to_first_likes(seed):
    log, counts = some_log(np.random.default_rng(seed)), np.zeros((ITEMS, ITEMS))
    for user in range(USERS):
        rows, liked = np.flatnonzero(log.users == user), set()
        for place, row in enumerate(rows):
            if log.values[row] > 0 and log.items[row] not in liked:
                liked.add(log.items[row])
                for distance, before in enumerate(rows[:place][::-1][: FOLLOWS.reach], 1):
                    weight = 0.3 if log.times[row] - log.times[before] > 1800 else 1
                    counts[log.items[before], log.items[row]] += weight * distance**-0.7
    users = np.array([len(set(log.users[log.items == item])) + 2 for item in range(ITEMS)])
    divisors = np.outer(*(users**power for power in FOLLOWS.powers))
    links = learn_links(log)
    assert links.followers.toarray() == pytest.approx(counts / divisors, rel=1e-4)
    assert links.precursors.toarray() == pytest.approx(counts.T / divisors, rel=1e-4)
    near = (counts + counts.T) / np.sqrt(np.outer(users, users))
    near[near < np.sort(near)[:, [-FOLLOWS.near]]] = 0
    assert links.vicinities.toarray() == pytest.approx(near @ near * (1 - np.eye(ITEMS)), rel=1e-4)


def test_heat_is_exact_however_old_the_likes_are():
    random = np.random.default_rng(0)
    items, ticks = random.integers(0, 20, 200, np.int32), np.sort(-(random.random(200) ** 8) * 30)
    for rate, found in zip(RATES, heat_of(items, ticks, 21), strict=True):
        expected = [np.logaddexp.reduce(rate * ticks[items == item]) for item in range(21)]
        assert found == pytest.approx(expected)


def test_an_item_with_one_user_has_a_small_vicinity():
    log = some_log(np.random.default_rng(0))
    log.items[log.items == 0] = 1
    log.items[200] = 0
    sizes = np.diff(learn_links(log).vicinities.indptr)
    assert sizes[0] == FOLLOWS.vicinity_per_user < sizes[1]
