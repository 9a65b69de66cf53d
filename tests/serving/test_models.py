"""SQL serves the very models that NumPy learned."""

from dataclasses import replace

import numpy as np
import pytest

from cfdb.compute.linear import signals
from cfdb.compute.ranking_blend import learn_ranking
from cfdb.compute.rating_blend import learn_rating_model
from cfdb.connection import Link
from cfdb.upkeep.snapshot import read_snapshot
from tests.serving.shops import ITEMS, item, scores

DAMPING = 5
USER = 7


def snapshot_of(shop):
    """The ratings, and the id of the user whose row is USER."""
    snapshot = read_snapshot(Link(shop.connection, shop.rec.schema))
    return snapshot.counted, snapshot.user_ids[USER].as_py()


def served(shop, user, **options):
    """Every item's score, in item order."""
    found = scores(shop.rec.recommend(user, ITEMS, include_seen=True, **options))
    return np.array([found[item(number)] for number in range(ITEMS)])


def assert_serves(found, expected):
    """Items without a positive score are filler."""
    assert (expected > 1e-4).sum() >= 20
    assert np.maximum(found, 0) == pytest.approx(np.maximum(expected, 0), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("implicit", [False, True])
def test_linear_and_hybrid_scores_follow_the_ranking_formula(open_shop, implicit):
    shop = open_shop(implicit)
    ratings, user = snapshot_of(shop)
    model = learn_ranking(ratings)
    linear = (signals(ratings)[[USER]] @ model.weights).toarray()[0]
    assert_serves(served(shop, user, method="linear"), linear)

    # Validation may leave a term at 0, which would leave its SQL untried.
    model = replace(model, user=0.3, popular=0.2, newcomer=2)
    shop.sql(
        "UPDATE cfdb._model SET user_relevance = %s, popular_relevance = %s, newcomer_relevance = %s",
        [model.user, model.popular, model.newcomer],
    )
    shop.sql("UPDATE cfdb.items SET tags = '{}'")
    neighbors = dict(shop.rec.similar_users(user, 100))
    votes = np.zeros(ITEMS)
    for neighbor, similarity in neighbors.items():
        for rated, rating in shop.history(neighbor).items():
            liking = np.log1p(rating) if implicit else (rating - 2) / 3
            votes[int(rated[1:])] += similarity * liking / sum(neighbors.values())
    popularity = np.bincount(ratings.items[ratings.liked], minlength=ITEMS) / ratings.shape[0]
    popular_weight = model.popular + model.newcomer / len(shop.history(user))
    assert_serves(served(shop, user), linear + model.user * votes + popular_weight * popularity)


def test_factor_predictions_equal_the_model_and_follow_a_changed_history(open_shop):
    shop = open_shop()
    ratings, user = snapshot_of(shop)
    factors = learn_rating_model(ratings, DAMPING).factors

    def assert_predicts(vector, tolerance):
        expected = np.clip(factors.item_offsets + factors.item_vectors @ vector, 1, 5)
        found = served(shop, user, method="factors", rank_by="rating")
        assert found == pytest.approx(expected, abs=tolerance)

    assert_predicts(factors.user_vectors[USER], 1e-4)

    shop.rec.rate_many([(user, item(number), 1 + number % 5) for number in range(30)])
    history = shop.history(user)
    rated = [int(each[1:]) for each in history]
    basis, errors = factors.item_vectors[rated], [*history.values()] - factors.item_offsets[rated]
    ridge = np.diag(factors.item_variances[rated].sum(axis=0) + factors.precision)
    pull = basis.T @ errors + factors.precision * factors.user_priors[USER]
    assert_predicts(np.linalg.solve(basis.T @ basis + ridge, pull), 0.02)


def test_factor_scores_of_counts_equal_the_model(open_shop):
    shop = open_shop(implicit=True)
    ratings, user = snapshot_of(shop)
    factors = learn_rating_model(ratings, DAMPING).factors
    expected = factors.item_vectors @ factors.user_vectors[USER]
    assert_serves(served(shop, user, method="factors"), expected)
