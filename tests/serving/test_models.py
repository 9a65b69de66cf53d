"""SQL serves the very models that NumPy learned."""

from dataclasses import replace

import numpy as np
import pytest

from cfdb.db.connection import Link
from cfdb.feedback.snapshot import read_snapshot
from cfdb.neighbors.kernel.neighbors import find_neighbors
from cfdb.neighbors.lists import as_matrix
from cfdb.prediction.blend import fit_baseline, item_votes, learn_rating_model
from cfdb.sources.linear.train import past_model
from cfdb.sources.training import Training
from tests.serving.shops import ITEMS, item, scores

DAMPING = 5
USER = 7


def snapshot_of(shop):
    """The ratings, and the id of the user whose row is USER."""
    snapshot = read_snapshot(Link(shop.connection, shop.rec.schema))
    return Training(None, snapshot, None, None).ratings, snapshot.user_ids[USER].as_py()


def served(shop, user, **options):
    """Every item's score, in item order."""
    found = scores(shop.rec.recommend(user, ITEMS, include_seen=True, **options))
    return np.array([found[item(number)] for number in range(ITEMS)])


def assert_serves(found, expected):
    """Items without a positive score are filler."""
    assert (expected > 1e-4).sum() >= 20
    assert np.maximum(found, 0) == pytest.approx(np.maximum(expected, 0), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("implicit", [False, True])
def test_linear_scores_follow_the_formula(open_shop, implicit):
    shop = open_shop(implicit)
    link = Link(shop.connection, shop.rec.schema)
    training = Training(link, read_snapshot(link), None, None)
    model = past_model(training).refitted(training.ratings, len(training.replay.past))
    linear = (training.ratings.signals(model.power)[[USER]] @ model.weights).toarray()[0]
    assert_serves(served(shop, training.snapshot.user_ids[USER].as_py(), method="linear"), linear)


def test_hybrid_predictions_use_the_blend_learned_for_the_settings(open_shop):
    shop = open_shop()
    shop.rec.configure(similarity="pearson", k=9, shrinkage=2, damping=20, neighbor_damping=3)
    shop.rec.build()
    ratings, user = snapshot_of(shop)
    neighbors = as_matrix(find_neighbors(ratings.by_item, "pearson", 9, 2))
    model = learn_rating_model(ratings, 20, item_neighbors=neighbors, neighbor_damping=3)
    baseline = fit_baseline(ratings, 20)

    def blended(*pairs):
        return baseline(*pairs) + model.w_factors * (
            model.factors.predict(*pairs) - baseline(*pairs)
        )

    wanted = replace(
        ratings, users=np.full(ITEMS, USER), items=np.arange(ITEMS), values=np.ones(ITEMS)
    )
    votes = model.w_item * item_votes(blended, ratings.by_user, wanted, neighbors, 3)
    expected = np.clip(blended(wanted.users, wanted.items) + votes, 1, 5)
    assert np.abs(votes).max() > 0.01
    assert served(shop, user, rank_by="rating") == pytest.approx(expected, abs=1e-4)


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


def test_stored_and_live_similarities_by_fans_agree(open_shop):
    shop = open_shop()
    stored = dict(shop.rec.similar_items(item(3), 20))
    assert shop.sql("DELETE FROM cfdb._item_kin RETURNING 1")
    assert dict(shop.rec.similar_items(item(3), 20)) == pytest.approx(stored, rel=1e-4)
