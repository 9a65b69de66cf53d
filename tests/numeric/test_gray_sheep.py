import numpy as np
import pandas as pd
import pytest

from cfdb.detectors.gray_sheep import find_gray_sheep
from tests.numeric.crowds import crowd, frame, indexed, real

pytestmark = pytest.mark.filterwarnings("error")

PLANTED = {f"user-{user}" for user in range(15)}


@pytest.fixture(scope="module")
def ratings():
    return crowd()


def gray(ratings, implicit=False):
    arrays, users, _ = indexed(ratings, implicit)
    found = find_gray_sheep(arrays)
    assert np.all((found.scores >= 0.5) & (found.scores <= 1))
    assert np.all(found.agreement < found.typical)
    return set(users[found.users])


def rerated(ratings, users, values):
    return ratings.assign(rating=ratings["rating"].mask(ratings["user_id"].isin(users), values))


def test_contrarians_are_found(ratings):
    assert gray(rerated(ratings, PLANTED, 6 - ratings["rating"])) == PLANTED


def test_random_raters_are_found(ratings):
    found = gray(rerated(ratings, PLANTED, np.random.default_rng(0).integers(1, 6, len(ratings))))
    assert found <= PLANTED and len(found) >= 12


def test_a_large_minority_is_a_group_of_its_own(ratings):
    camp = {f"user-{user}" for user in range(150)}
    assert gray(rerated(ratings, camp, 6 - ratings["rating"])) == set()


def test_the_generous_and_the_unvarying_are_not_gray(ratings):
    assert gray(rerated(ratings, PLANTED, ratings["rating"] / 4 + 3.75)) == set()
    assert gray(rerated(ratings, PLANTED, 4.1)) == set()


def test_a_few_ratings_are_not_judged(ratings):
    contrary = ratings[ratings["user_id"] == "user-0"].head(9)
    contrary = contrary.assign(user_id="new", rating=6 - contrary["rating"])
    assert gray(pd.concat([ratings, contrary])) == set()


@pytest.mark.parametrize("implicit", [True, False])
def test_without_ratings_the_choice_of_items_decides(ratings, implicit):
    rng = np.random.default_rng(0)
    items = ratings["item_id"].unique()
    drifters = [frame(f"drifter-{n}", rng.choice(items, 60, replace=False), 1) for n in range(10)]
    found = gray(pd.concat([ratings.assign(rating=1), *drifters]), implicit)
    assert found == {f"drifter-{n}" for n in range(10)}


@pytest.mark.parametrize("implicit", [True, False])
@pytest.mark.parametrize("users", [0, 5, 300])
def test_nobody_stands_out_where_nobody_is_predictable(users, implicit):
    rng = np.random.default_rng(0)
    rows, columns = np.nonzero(rng.random((users, 200)) < 0.4)
    assert gray(frame(rows, columns, rng.integers(1, 6, len(rows))), implicit) == set()


@pytest.mark.parametrize("name", ["ml-latest-small", "movietweetings-100k"])
def test_a_few_percent_of_real_users_are_gray(name):
    ratings = real(name).ratings
    assert 0.01 < len(gray(ratings)) / ratings["user_id"].nunique() < 0.1
