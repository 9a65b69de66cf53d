"""One more row, however wrong, leaves the models as they were."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.util import hash_array

from cfdb.detectors.gray_sheep import find_gray_sheep
from cfdb.numeric.validation import held_out
from cfdb.prediction.blend import learn_rating_model
from cfdb.sources.linear.weights import LINEAR
from tests.numeric.crowds import crowd, frame, indexed
from tests.numeric.test_linear_validation import learned

HONEST = crowd(users=300, items=200)
HONEST.loc[HONEST["user_id"] == "user-5", "rating"] = 6 - HONEST["rating"]


def on_five_stars(*frames, implicit=False):
    ratings, users, items = indexed(pd.concat(frames), implicit)
    hashes = hash_array(users.to_numpy(object)), hash_array(items.to_numpy(object))
    return replace(ratings, low=1, high=5, id_hashes=hashes)


def stray(value):
    """By a new user, whose id comes first and so moves every other index."""
    return frame(["a-newcomer"], ["item-150"], [value])


def test_a_new_row_moves_no_other_in_or_out_of_validation():
    before = held_out(on_five_stars(HONEST), 0.2)
    after = held_out(on_five_stars(frame(["a"], ["a"], [3]), HONEST), 0.2)
    assert before.mean() == pytest.approx(0.2, abs=0.02)
    assert np.array_equal(after[1:], before)


@pytest.mark.parametrize("value", [45, 1e9, -100])
def test_a_stray_rating_leaves_the_factors_and_the_gray_sheep(value):
    before, after = on_five_stars(HONEST), on_five_stars(HONEST, stray(value))
    model = learn_rating_model(after, 5)
    expected = learn_rating_model(before, 5).factors.predict(before.users, before.items)
    assert model.beats_baseline
    assert np.abs(model.factors.predict(before.users + 1, before.items) - expected).mean() < 0.03
    assert len(find_gray_sheep(before).users) == 1
    assert find_gray_sheep(after).users == find_gray_sheep(before).users + 1


@pytest.mark.parametrize(("implicit", "value"), [(False, 45), (False, -100), (True, 1e9)])
def test_a_stray_value_leaves_the_top_ten(implicit, value):
    def top_tens(ratings):
        weights = learned(ratings).weights
        return np.argsort(-(ratings.signals(LINEAR.signal_power) @ weights).toarray()[-300:])[
            :, :10
        ]

    history = HONEST[HONEST["user_id"] == "user-0"].head(3).assign(user_id="a-newcomer")
    before = top_tens(on_five_stars(HONEST, implicit=implicit))
    after = top_tens(on_five_stars(HONEST, history, stray(value), implicit=implicit))
    assert (before[:, :, None] == after[:, None]).any(axis=2).mean() > 0.95
