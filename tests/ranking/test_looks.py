"""Lists that once looked wrong."""

import numpy as np
import pandas as pd
import pytest

from cfdb import Recommender
from tests.ranking.visits import OPENING
from tests.serving.shops import ids


@pytest.mark.parametrize("build", [False, True])
def test_one_huge_count_is_one_voice(rec, build):
    rec.configure(feedback="implicit")
    rec.rate_many([(f"u{k}", each, 1) for k in range(5) for each in ("kettle", "tea")])
    rec.rate_many([("trader", "kettle", 1), ("trader", "pallet", 5000), ("ada", "kettle", 1)])
    rec.build() if build else rec.refresh()
    assert ids(rec.recommend("ada")) == ids(rec.recommend_for({"kettle": 1})) == ["tea", "pallet"]


@pytest.mark.parametrize("as_counts", [False, True])
def test_what_a_user_buys_again_and_again_leads_with_include_seen(rec, as_counts):
    rows = [(f"u{k % 40}", f"i{k * k % 31}") for k in range(400)] + [("u1", "filters")] * 40
    rows += [("u1", f"rare{k}") for k in range(0 if as_counts else 310)]
    if as_counts:
        rec.configure(feedback="implicit")
        rec.rate_many([(*row, 1) for row in rows])
    else:
        rec.track_many([(*row, "purchase") for row in rows])
    rec.build()
    assert "filters" in ids(rec.recommend("u1", 3, include_seen=True))
    assert "filters" not in ids(rec.recommend("u1", 100))


def test_what_has_stopped_selling_fades(rec):
    """Everyone bought tinsel in the first month. Since then they buy one of a few other things a week."""
    rows = [(f"u{k}", "tinsel", k % 30) for k in range(300)]
    rng = np.random.default_rng(0)
    rows += [(f"u{rng.integers(400)}", f"i{rng.integers(20)}", 30 + k // 12) for k in range(1200)]
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "day"])
    rec.load_events(
        frame.assign(happened_at=OPENING + pd.to_timedelta(frame.pop("day"), "D")), kind="purchase"
    )
    assert "tinsel" not in set(rec.recommend_many([f"u{k}" for k in range(300, 410)], 5)["item_id"])


@pytest.mark.slow
def test_films(rec: Recommender, shared_data):
    folder = shared_data / "ml-latest-small"
    rec.load_items(folder / "movies.csv")
    rec.load(folder / "ratings.csv")
    genres = pd.read_csv(folder / "movies.csv", dtype=str).set_index("movieId")["genres"]
    frozen, tangled, chainsaw = "106696", "81847", "2459"
    for given, kind in [
        ((frozen, tangled), "Animation|Children|Musical"),
        ((chainsaw,), "Horror|Thriller"),
    ]:
        found = genres[ids(rec.recommend_for(dict.fromkeys(given, 5)))]
        assert found.str.contains(kind).sum() >= 7

    lists = rec.recommend_many(map(str, range(1, 200)))
    means = (
        pd.read_csv(folder / "ratings.csv", dtype={"userId": str})
        .groupby("userId")["rating"]
        .mean()
    )
    predicted = rec.predict_many(lists[["user_id", "item_id"]])
    assert (predicted <= lists["user_id"].map(means) - 0.25).mean() < 0.012
