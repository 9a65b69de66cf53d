"""The factorization, the form it is served in, and the blend around it."""

from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

from benchmarks import datasets
from cfdb.numeric import threads
from cfdb.numeric.ratings import Ratings
from cfdb.prediction.blend import learn_rating_model
from cfdb.prediction.posteriors import update_posteriors

DATA = Path(__file__).parents[3] / "shared" / "data"
DAMPING = 5
NOISE = 0.5


def of_table(table, rated, implicit=False):
    users, items = (index.astype(np.int32) for index in np.nonzero(rated))
    return on_full_scale(Ratings(users, items, table[rated].astype(float), table.shape, implicit))


def on_full_scale(ratings):
    values = ratings.values if len(ratings) else [0]
    return replace(ratings, low=np.min(values), high=np.max(values))


def split(ratings):
    tested = np.random.default_rng(1).random(len(ratings)) < 0.2
    return ratings.take(~tested), ratings.take(tested)


def tastes(users=300, items=200):
    """Biases, three factors and noise, with 30% of the cells rated."""
    rng = np.random.default_rng(0)
    table = 0.5 * rng.normal(size=(users, 3)) @ rng.normal(size=(3, items))
    table += 3 + rng.normal(0, 0.5, (users, 1)) + rng.normal(0, 0.5, items)
    return of_table(rng.normal(table, NOISE), rng.random(table.shape) < 0.3)


@cache
def trained():
    train, test = split(tastes())
    return train, test, learn_rating_model(train, DAMPING)


def rmse(predicted, ratings):
    return np.sqrt(np.mean((predicted - ratings.values) ** 2))


def baseline(train, test):
    mean = train.values.mean()

    def biases(ids, count):
        sums = np.bincount(ids, train.values - mean, count)
        return sums / (np.bincount(ids, minlength=count) + DAMPING)

    users, items = train.shape
    return mean + biases(train.users, users)[test.users] + biases(train.items, items)[test.items]


def fold_in(factors, history, start, prior, precision):
    """Five sweeps of coordinate descent on the objective that Factors states."""
    items = factors.item_vectors[history.items]
    variances = factors.item_variances[history.items].sum(axis=0)
    vector = start.copy()
    for k in np.tile(np.arange(len(vector)), 5):
        errors = history.values - factors.item_offsets[history.items] - items @ vector
        slope = (
            items[:, k] @ errors - variances[k] * vector[k] - precision[k] * (vector[k] - prior[k])
        )
        vector[k] += slope / (items[:, k] @ items[:, k] + variances[k] + precision[k])
    return vector


def assert_finite(model):
    fields = asdict(model)
    for name, value in {**fields.pop("factors"), **fields}.items():
        assert np.isfinite(value).all(), name


def test_posteriors_equal_a_dense_bayesian_regression():
    rng = np.random.default_rng(0)
    size, partners, lower = 4, 1500, np.tril_indices(4)
    means = rng.normal(size=(partners, size))
    products = np.einsum("pa,pb->pab", means, means) + 0.1 * np.eye(size) + 0.02
    partner_weights, weights = rng.uniform(0.5, 2, partners), np.array([0.5, 1, 2])
    table = rng.normal(size=(3, partners)) * (np.arange(partners) < [[0], [2], [partners]])
    matrix, priors, precision = csr_array(table), rng.normal(size=(3, size)), np.eye(size) + 0.3
    moments, errors = np.empty((3, 14), np.float32), np.empty(3)
    inputs = matrix.data, np.c_[means, products[:, *lower]], partner_weights, weights, priors
    singles = [np.ascontiguousarray(part, np.float32) for part in inputs]
    update_posteriors(matrix.indptr, matrix.indices, *singles, precision, moments, errors)

    for row, values in enumerate(table):
        # Expected products of (1, factors, rating - bias), from those of (1, bias, factors).
        joint = np.zeros((size + 1, size + 1))
        for partner in np.flatnonzero(values):
            whole = np.block([[1, means[partner]], [means[partner][:, None], products[partner]]])
            change = np.eye(size + 1)[[0, 2, 3, 4, 1]]
            change[-1, :2] = values[partner], -1
            joint += partner_weights[partner] * change @ whole @ change.T
        gram, target = joint[:-1, :-1], joint[-1, :-1]
        covariance = np.linalg.inv(weights[row] * gram + precision)
        mean = covariance @ (weights[row] * target + precision @ priors[row])
        second = covariance + np.outer(mean, mean)
        assert moments[row] == pytest.approx(np.r_[mean, second[lower]], abs=1e-4)
        error = joint[-1, -1] - 2 * mean @ target + (gram * second).sum()
        assert errors[row] == pytest.approx(error, rel=1e-4)


def test_recovers_tastes_down_to_nearly_the_noise():
    _, test, model = trained()
    assert rmse(model.factors.predict(test.users, test.items), test) < 1.15 * NOISE
    assert model.beats_baseline
    assert model.w_factors > 0.9


def test_does_not_learn_pure_noise():
    ratings = tastes()
    noise = np.random.default_rng(2).normal(size=len(ratings))
    train, test = split(on_full_scale(replace(ratings, values=noise)))
    factors = learn_rating_model(train, DAMPING).factors
    assert rmse(factors.predict(test.users, test.items), test) < 1.01 * rmse(0, test)


def test_served_form():
    factors = trained()[2].factors
    assert factors.item_vectors.shape[1] <= 32
    assert (factors.item_vectors[:, 0] == 1).all()
    assert factors.new_item_vector[0] == 1
    assert (factors.item_variances[:, 0] == 0).all()
    assert (factors.new_user_precision > 0).all()
    assert (factors.new_user_precision <= factors.precision).all()


def test_ids_without_ratings_are_served_as_newcomers():
    train = trained()[0]
    factors = learn_rating_model(train.take((train.users > 0) & (train.items > 0)), DAMPING).factors
    assert factors.user_vectors[0] == pytest.approx(factors.new_user_vector, abs=0.02)
    assert factors.item_offsets[0] == pytest.approx(factors.new_item_offset, abs=0.02)
    assert factors.item_vectors[0] == pytest.approx(factors.new_item_vector, abs=0.02)


def test_refitting_a_trained_user_keeps_the_quality():
    train, test, model = trained()
    factors = model.factors
    vectors = [
        fold_in(factors, train.take(train.users == user), start, prior, factors.precision)
        for user, (start, prior) in enumerate(
            zip(factors.user_vectors, factors.user_priors, strict=True)
        )
    ]
    refitted = replace(factors, user_vectors=np.array(vectors))
    before, after = (rmse(f.predict(test.users, test.items), test) for f in (factors, refitted))
    assert after < 1.005 * before


@pytest.mark.parametrize(("known", "share"), [(3, 0.97), (10, 0.8), (40, 0.65)])
def test_a_new_user_beats_the_baseline(known, share):
    ratings = tastes()
    ratings = ratings.take(np.random.default_rng(3).permutation(len(ratings)))
    new = ratings.users < 60
    factors = learn_rating_model(ratings.take(~new), DAMPING).factors
    given, vectors, prior = ~new, factors.user_vectors.copy(), factors.new_user_prior
    for user in range(60):
        rows = np.flatnonzero(ratings.users == user)[:known]
        given[rows] = True
        history = ratings.take(rows)
        vectors[user] = fold_in(factors, history, prior, prior, factors.new_user_precision)
    test = ratings.take(~given)
    predicted = replace(factors, user_vectors=vectors).predict(test.users, test.items)
    assert rmse(predicted, test) < share * rmse(baseline(ratings.take(given), test), test)


@pytest.mark.parametrize(("shift", "stretch"), [(-10, 4), (0, 1e-6), (1e14, 1e12)])
def test_the_scale_does_not_matter(shift, stretch):
    train, test, model = trained()
    moved = on_full_scale(replace(train, values=shift + stretch * train.values))
    moved = learn_rating_model(moved, DAMPING)
    predicted = (moved.factors.predict(test.users, test.items) - shift) / stretch
    assert predicted == pytest.approx(model.factors.predict(test.users, test.items), abs=1e-3)
    assert moved.std == pytest.approx(stretch * model.std)


def test_row_order_and_core_count_do_not_matter(monkeypatch):
    train, _, model = trained()
    monkeypatch.setattr(threads, "usable_cores", lambda: 5)
    shuffled = train.take(np.random.default_rng(4).permutation(len(train)))
    np.testing.assert_equal(asdict(learn_rating_model(shuffled, DAMPING)), asdict(model))


def test_progress_rises_to_one():
    shares = []
    learn_rating_model(tastes(20, 20), DAMPING, shares.append)
    assert shares == sorted(set(shares))
    assert shares[-1] == 1


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("choices", [[0], [0.1], [0, 1], [-10, 3, 10]])
@pytest.mark.parametrize(
    ("shape", "density"),
    [
        ((0, 0), 0),
        ((3, 2), 0),
        ((1, 1), 1),
        ((1, 40), 1),
        ((40, 1), 1),
        ((10, 10), 1),
        ((60, 50), 0.01),
    ],
)
def test_degenerate_data_gives_finite_results(shape, density, choices, implicit):
    rng = np.random.default_rng(0)
    ratings = of_table(rng.choice(choices, shape), rng.random(shape) < density, implicit)
    neighbors = csr_array(1 - np.eye(shape[1]))
    model = learn_rating_model(ratings, 0, item_neighbors=neighbors)
    assert_finite(model)
    assert 1 <= model.factors.item_vectors.shape[1] <= 32
    if len(choices) == 1 and not implicit:
        predicted = model.factors.predict(ratings.users, ratings.items)
        assert predicted == pytest.approx(ratings.values, abs=1e-3)
        assert not model.beats_baseline


def test_item_neighbors_get_weight_only_where_they_help():
    """Items come in twins that a user rates alike, and there are too many pairs for factors."""
    rng = np.random.default_rng(0)
    table = np.repeat(rng.integers(0, 3, (200, 150)), 2, axis=1)
    ratings = of_table(table, rng.random(table.shape) < 0.5)

    def weight(neighbor_of):
        neighbors = csr_array(np.eye(300)[neighbor_of])
        return learn_rating_model(ratings, DAMPING, item_neighbors=neighbors).w_item

    assert weight(np.arange(300) ^ 1) == 0.5
    assert weight(np.arange(300) - 7) < 0.1


def test_implicit_factors_rank_a_users_own_group_first():
    rng = np.random.default_rng(0)
    alike = np.arange(400)[:, None] % 4 == np.arange(200) % 4
    used = rng.random(alike.shape) < np.where(alike, 0.4, 0.01)
    model = learn_rating_model(of_table(rng.integers(1, 99, used.shape), used, True), DAMPING)
    factors = model.factors
    assert model.beats_baseline
    assert factors.user_vectors == pytest.approx(used @ factors.item_vectors)
    best = np.where(used, -np.inf, factors.user_vectors @ factors.item_vectors.T).argmax(axis=1)
    assert alike[np.arange(400), best].all()


def test_implicit_factors_lose_where_popularity_is_all_there_is():
    used = np.random.default_rng(0).random((400, 200)) < 0.9 / np.arange(1, 201) ** 0.7
    assert not learn_rating_model(of_table(used, used, True), DAMPING).beats_baseline


@pytest.mark.skipif(not DATA.exists(), reason="the real ratings are absent")
@pytest.mark.parametrize(
    ("name", "share"), [("ml-latest-small", 0.94), ("movietweetings-100k", 0.975)]
)
def test_real_ratings(name, share, monkeypatch):
    monkeypatch.setenv("CFDB_DATA", str(DATA))
    frame = datasets.load(name).ratings
    users, items = (frame[ids].factorize()[0].astype(np.int32) for ids in ("user_id", "item_id"))
    shape = users.max() + 1, items.max() + 1
    train, test = split(
        on_full_scale(Ratings(users, items, frame["rating"].to_numpy(float), shape))
    )
    factors = learn_rating_model(train, DAMPING).factors
    error = rmse(factors.predict(test.users, test.items), test)
    assert error < share * rmse(baseline(train, test), test)
