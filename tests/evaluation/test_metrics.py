from math import log2

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfdb.evaluation import metrics, trials

ITEMS = st.sampled_from("abcdefgh")


def lists_of(lists):
    rows = [
        (user, item, "user", rank)
        for user, items in lists.items()
        for rank, item in enumerate(items, 1)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "source", "rank"])


@settings(max_examples=40)
@given(st.lists(st.tuples(st.lists(ITEMS, unique=True, max_size=4), st.sets(ITEMS)), max_size=4))
def test_ranking_metrics_match_their_definitions(cases):
    cases = {f"u{user}": case for user, case in enumerate([([], {"a"}), *cases])}
    test = pd.DataFrame(
        [(user, item, item in liked) for user, (_, liked) in cases.items() for item in "abcdefgh"],
        columns=["user_id", "item_id", "relevant"],
    )
    found = metrics.ranking_by_user(
        lists_of({user: case[0] for user, case in cases.items()}), test, 4
    )

    assert set(found.index) == {user for user, (_, liked) in cases.items() if liked}
    assert found.loc["u0"].tolist() == [0, 0, 0]
    for user, row in found.iterrows():
        listed, liked = cases[user]
        hits = [place for place, item in enumerate(listed) if item in liked]
        ideal = sum(1 / log2(place + 2) for place in range(min(len(liked), 4)))
        gain = sum(1 / log2(place + 2) for place in hits)
        assert row.tolist() == pytest.approx([gain / ideal, len(hits) / len(liked), len(hits) / 4])
        assert row["ndcg"] <= 1


def test_errors_weigh_every_rating_alike():
    test = pd.DataFrame({"user_id": ["a", "a", "a", "b"], "rating": [1.0, 2, 3, 5]})
    rmse, mae = metrics.error_estimates(metrics.errors_by_user(np.array([1.0, 3, 1, 1]), test))
    assert (rmse.value, mae.value) == pytest.approx((np.sqrt(21 / 4), 7 / 4))


def test_coverage_novelty_and_filler():
    lists = lists_of({"ada": "ab", "bob": "ac"}).assign(source=["user"] * 3 + ["baseline"])
    raters = pd.Series([7, 3, 0, 0], index=list("abcd"))
    found = {each.metric: each.value for each in metrics.list_estimates(lists, raters, 7)}
    assert found == pytest.approx(
        {"coverage": 3 / 4, "novelty": (0 + 1 + 0 + 3) / 4, "filler": 1 / 4}
    )


def test_the_interval_of_a_mean_is_the_textbook_one():
    scores = pd.Series(np.random.default_rng(1).random(400))
    found = metrics.ratio("ndcg", scores)
    assert (found.high - found.low) / 2 == pytest.approx(1.96 * scores.sem(), rel=0.15)
    assert np.isnan(metrics.ratio("ndcg", scores[:1]).low)


def test_a_gain_is_real_only_beyond_the_noise():
    random = np.random.default_rng(0)
    before = 0.2 + 0.6 * random.random(300)

    def real(after):
        outcomes = ({"ndcg": pd.DataFrame({"ndcg": each})} for each in (before, after))
        return trials.gain(*outcomes).exceeds(metrics.Z)

    assert sum(real(before + random.normal(0, 0.1, 300)) for _ in range(100)) <= 8
    assert real(before + random.normal(0.03, 0.1, 300))
    assert not real(before + 1e-6)
