import numpy as np
import pytest

from cfdb.numeric import trial as ranking_trial
from cfdb.numeric.trial import TRIAL, hold_out
from cfdb.sources.linear.validation import validate
from tests.numeric.tastes import GROUPS, from_table, grouped

KINDS = {
    "stars": {},
    "likes and dislikes": {"liked": [1], "others": [0]},
    "minus ten to ten": {"liked": [6.5, 10], "others": [-10, -2]},
    "all equal": {"liked": [5], "others": [5]},
    "huge": {"liked": [1e15], "others": [-1e15]},
    "plays": {"liked": [20, 50_000], "others": [1, 2], "implicit": True},
}


def learned(ratings):
    trial = hold_out(ratings)
    model = trial and validate(trial)
    return model and model.refitted(ratings, len(trial.training))


@pytest.mark.parametrize("kind", KINDS)
def test_learns_tastes_on_any_scale(kind):
    weights = learned(grouped(**KINDS[kind])).weights
    assert np.array_equal(weights.toarray().argmax(axis=1) % GROUPS, np.arange(120) % GROUPS)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(30))
def test_tiny_data_gives_a_finite_model_or_none(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(0, 13, 2)
    values = [[0], [5], [0, 1], [1, 2, 3, 4, 5], [0, 1e-9, 1e15]][seed % 5]
    table = np.where(random.random(shape) < random.random(), random.choice(values, shape), np.nan)
    model = learned(from_table(table, implicit=seed % 2 == 1))
    assert model is None or np.isfinite([*model.weights.data, *model[1:]]).all()


def test_there_is_no_model_when_no_two_users_share_an_item():
    table = np.where(np.arange(40)[:, None] == np.arange(400) // 10, 5, np.nan)
    assert learned(from_table(table)) is None


def test_row_order_does_not_matter():
    ratings = grouped()
    first = learned(ratings)
    second = learned(ratings.take(np.random.default_rng(1).permutation(len(ratings))))
    assert np.array_equal(first.weights.toarray(), second.weights.toarray())
    assert first[1:] == second[1:]


def test_counts_whose_size_is_noise_are_nearly_ignored():
    rng = np.random.default_rng(0)
    chance = np.where(np.arange(600)[:, None] % 10 == np.arange(200) % 10, 0.2, 0.02)
    hours = np.where(rng.random(chance.shape) < chance, rng.lognormal(0, 4, chance.shape), np.nan)
    assert learned(from_table(hours, implicit=True)).power == 0.25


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
