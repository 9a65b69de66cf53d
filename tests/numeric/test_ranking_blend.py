from dataclasses import astuple

import numpy as np
import pytest

from cfdb.neighbors.kernel.neighbors import find_neighbors
from cfdb.numeric import trial as ranking_trial
from cfdb.numeric.trial import TRIAL, hold_out
from cfdb.sources.linear import blend as ranking_blend
from cfdb.sources.linear.blend import BLEND, learn_ranking
from cfdb.sources.linear.neighborhood import Neighborhood
from cfdb.sources.linear.weights import LINEAR, LinearFit
from tests.numeric.tastes import GROUPS, from_table, grouped

NEAR = Neighborhood("cosine", 50, 10)
KINDS = {
    "stars": {},
    "likes and dislikes": {"liked": [1], "others": [0]},
    "minus ten to ten": {"liked": [6.5, 10], "others": [-10, -2]},
    "all equal": {"liked": [5], "others": [5]},
    "huge": {"liked": [1e15], "others": [-1e15]},
    "plays": {"liked": [20, 50_000], "others": [1, 2], "implicit": True},
}


@pytest.mark.parametrize("kind", KINDS)
def test_learns_tastes_on_any_scale(kind):
    model = learn_ranking(grouped(**KINDS[kind]), NEAR)
    assert model.beats_baseline
    assert model.ndcg > 2 * model.baseline_ndcg
    assert np.array_equal(model.weights.toarray().argmax(axis=1) % GROUPS, np.arange(120) % GROUPS)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(30))
def test_tiny_data_gives_a_finite_model_or_popularity(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(0, 13, 2)
    values = [[0], [5], [0, 1], [1, 2, 3, 4, 5], [0, 1e-9, 1e15]][seed % 5]
    table = np.where(random.random(shape) < random.random(), random.choice(values, shape), np.nan)
    model = learn_ranking(from_table(table, implicit=seed % 2 == 1), NEAR)
    assert model.weights.shape == (shape[1], shape[1])
    assert np.isfinite([*model.weights.data, *astuple(model)[1:]]).all()
    assert bool(model.weights.nnz) == model.beats_baseline


def test_falls_back_to_popularity_when_no_two_users_share_an_item():
    table = np.where(np.arange(40)[:, None] == np.arange(400) // 10, 5, np.nan)
    model = learn_ranking(from_table(table), NEAR)
    assert not model.beats_baseline
    assert (model.weights.nnz, model.user, model.popular) == (0, 0, 1)


def test_row_order_does_not_matter():
    ratings = grouped()
    first = learn_ranking(ratings, NEAR)
    second = learn_ranking(ratings.take(np.random.default_rng(1).permutation(len(ratings))), NEAR)
    assert np.array_equal(first.weights.toarray(), second.weights.toarray())
    assert astuple(first)[1:] == astuple(second)[1:]


def test_progress_rises_to_one():
    shares = []
    learn_ranking(grouped(), NEAR, shares.append)
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_trial_is_capped_has_short_histories_and_hides_its_answers(monkeypatch):
    monkeypatch.setattr(ranking_trial, "TRIAL", TRIAL._replace(max_users=50))
    ratings = grouped()
    trial = hold_out(ratings)
    assert trial.whole == 50
    assert set(np.diff(trial.histories.by_user.indptr)[trial.whole :]) == {1, 3, 5}
    relevant = trial.relevant.toarray() > 0
    assert relevant.any(axis=1).all()
    assert (ratings.by_user.toarray()[trial.users][relevant] >= 4).all()
    assert not trial.training.by_user.toarray()[trial.users][relevant].any()


@pytest.mark.parametrize("kind", ["stars", "plays"])
def test_validation_scores_the_documented_formula(kind, monkeypatch):
    blend = {"head": 1.0, "tail": 2.0, "user": 0.3, "popular": 0.2, "newcomer": 0.7}
    measured = []

    def choose_blend(quality, names):
        measured.append(quality(blend))
        return blend, measured[0]

    monkeypatch.setattr(ranking_blend, "_choose_blend", choose_blend)
    monkeypatch.setattr(ranking_blend, "_choose_penalty", lambda *_: 2.0)
    monkeypatch.setattr(ranking_blend, "head_size", lambda _: 90)
    monkeypatch.setattr(ranking_blend, "BLEND", BLEND._replace(max_history=8, popular_items=30))
    ratings = grouped(**KINDS[kind])
    learn_ranking(ratings, Neighborhood("pearson", 20, 3))

    trial = hold_out(ratings)
    training, fit = trial.training, LinearFit(trial.training, 60)
    weights = (fit.head_weights(2.0) + 2 * fit.tail_weights()).toarray()
    table = training.by_user.toarray()
    stars = np.where(table > 0, ((table - 1) / 4 - 0.25) / 0.75, 0)
    liking = np.log1p(table) if ratings.implicit else stars
    neighbors = find_neighbors(training.by_user, "pearson", 20, 3)
    likes = np.bincount(training.items[training.liked], minlength=120) / 300
    likes[np.argsort(-likes, kind="stable")[30:]] = 0
    discount = 1 / np.log2(np.arange(TRIAL.depth) + 2)
    histories, answers = training.signals(LINEAR.signal_power).toarray(), trial.relevant.toarray()
    for case, user in enumerate(trial.users[: trial.whole]):
        used = np.argsort(-histories[user], kind="stable")[:8]
        near = slice(*neighbors.indptr[user : user + 2])
        shares = neighbors.similarities[near] / neighbors.similarities[near].sum()
        scores = histories[user, used] @ weights[used]
        scores += 0.3 * shares @ liking[neighbors.indices[near]]
        scores += (0.2 + 0.7 / np.count_nonzero(table[user])) * likes
        scores[table[user] > 0] = 0
        top = np.argsort(-scores, kind="stable")[: len(discount)]
        gain = (answers[case, top] * (scores[top] > 0)) @ discount
        ideal = discount[: int(answers[case].sum())].sum()
        assert measured[0][case] == pytest.approx(gain / ideal)
