"""Statistics, neighbors and predictions against naive dense NumPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reference import similarities, top_neighbors

MEASURES = ["cosine", "pearson", "adjusted_cosine", "jaccard", "agreement"]


class Dense:
    def __init__(self, frame, chosen):
        table = frame.pivot(index="user_id", columns="item_id", values="rating")
        self.ids = {"user": list(table.index), "item": list(table.columns)}
        self.ratings = table.to_numpy(float)
        self.chosen = chosen
        self.mean = np.nanmean(self.ratings)

    def rows(self, side):
        return self.ratings if side == "user" else self.ratings.T

    def counts(self, side):
        return (~np.isnan(self.rows(side))).sum(axis=1)

    def biases(self, side):
        surplus = np.nansum(self.rows(side) - self.mean, axis=1)
        return surplus / (self.counts(side) + self.chosen["damping"])

    def similarities(self, side):
        return similarities(self.rows(side), self.chosen["similarity"], self.chosen["shrinkage"])

    def predict(self, pairs, method, lists):
        baseline = self.mean + self.biases("user")[:, None] + self.biases("item")[None, :]
        residuals = self.ratings - baseline
        for user, item in pairs:
            votes = []
            if method == "user":
                votes = [(s, residuals[other, item]) for other, s in lists[user]]
            elif method == "item":
                votes = [(s, residuals[user, other]) for other, s in lists[item]]
            votes = [(s, residual) for s, residual in votes if not np.isnan(residual)]
            weight = sum(s for s, _ in votes) + self.chosen["neighbor_damping"]
            shift = sum(s * residual for s, residual in votes) / weight if votes else 0
            low, high = np.nanmin(self.ratings), np.nanmax(self.ratings)
            yield np.clip(baseline[user, item] + shift, low, high)


def assert_equals_reference(rec, sql, frame, pairs):
    dense = Dense(frame, rec.settings())
    assert sql("TABLE cfdb.global_stats") == [(len(frame), pytest.approx(dense.mean))]
    named = [(dense.ids["user"][user], dense.ids["item"][item]) for user, item in pairs]
    expected = list(dense.predict(pairs, "baseline", None))
    assert rec.predict_many(named, "baseline") == pytest.approx(expected, abs=1e-8)

    for side, ids in dense.ids.items():
        stats = sql(f"SELECT {side}_id, n, mean, bias FROM cfdb.{side}_stats ORDER BY 1")
        assert [row[0] for row in stats] == ids
        expected = [dense.counts(side), np.nanmean(dense.rows(side), axis=1), dense.biases(side)]
        np.testing.assert_allclose(np.array([row[1:] for row in stats]).T, expected, atol=1e-9)

        place = {name: index for index, name in enumerate(ids)}
        stored = [[] for _ in ids]
        for owner, neighbor, similarity in sql(
            f"SELECT * FROM cfdb.{side}_neighbors ORDER BY 1, 3 DESC, 2"
        ):
            stored[place[owner]].append((place[neighbor], similarity))
        everyone = dense.similarities(side)
        for owner, best in enumerate(top_neighbors(everyone, dense.chosen["k"])):
            # Equal scores rank by rank, each of them true, leave room only for swapped near-ties.
            ours, theirs = (np.array(pairs).reshape(-1, 2) for pairs in (stored[owner], best))
            np.testing.assert_allclose(ours[:, 1], theirs[:, 1], atol=2e-6)
            np.testing.assert_allclose(
                ours[:, 1], everyone[owner, ours[:, 0].astype(int)], atol=2e-6
            )
            if (ours[:, 1] == theirs[:, 1]).all():
                assert ours[:, 0].tolist() == theirs[:, 0].tolist()

        expected = list(dense.predict(pairs, side, stored))
        assert rec.predict_many(named, side) == pytest.approx(expected, abs=1e-8)
        assert rec.predict(*named[0], side) == pytest.approx(expected[0], abs=1e-8)


ratings = st.sampled_from([(0, 1), (1, 2, 3, 4, 5), (-10, -0.1, 0, 0.1, 3.7, 10)]).flatmap(
    lambda levels: st.dictionaries(
        st.tuples(st.sampled_from("abcdefg"), st.sampled_from(["1", "10", "2", "X", "x", "é"])),
        st.sampled_from(levels),
        min_size=1,
        max_size=35,
    )
)
choices = st.fixed_dictionaries(
    {
        "k": st.integers(1, 4),
        "shrinkage": st.sampled_from([0, 2.5]),
        "damping": st.sampled_from([0, 5]),
        "neighbor_damping": st.sampled_from([0, 1]),
    }
)


@pytest.mark.parametrize("measure", MEASURES)
@settings(max_examples=12)
@given(given=ratings, chosen=choices, by_kernel=st.booleans())
def test_made_up_ratings(rec, sql, measure, given, chosen, by_kernel):
    sql("TRUNCATE cfdb.ratings")
    rec.configure(similarity=measure, **chosen)
    rows = [(*pair, float(rating)) for pair, rating in given.items()]
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "rating"])
    rec.rate_many(frame)
    if by_kernel:
        rec.build(learn=False)
    else:
        sql("SELECT cfdb.refresh()")
    pairs = list(np.ndindex(frame["user_id"].nunique(), frame["item_id"].nunique()))
    assert_equals_reference(rec, sql, frame, pairs)


@pytest.mark.slow
def test_movielens(rec, sql, shared_data):
    path = shared_data / "ml-latest-small" / "ratings.csv"
    frame = pd.read_csv(path, dtype={"userId": str, "movieId": str})
    frame = frame.rename(columns={"userId": "user_id", "movieId": "item_id"})
    # The reference takes the square of the number of films.
    frame = frame[frame["item_id"].astype(int) < 3000]
    rec.configure(k=10)
    rec.load(frame, build=False)
    random = np.random.default_rng(0)
    users, items = (pd.factorize(frame[name], sort=True)[0] for name in ("user_id", "item_id"))
    pairs = list(zip(random.choice(users, 300), random.choice(items, 300), strict=True))
    for measure in MEASURES:
        rec.configure(similarity=measure)
        rec.refresh()
        assert_equals_reference(rec, sql, frame, pairs)
