"""Inputs that other recommenders get wrong."""

import math
import os
import random
import uuid
from pathlib import Path

import pandas as pd
import pytest

from cfdb import InvalidInput

RANKING = ["hybrid", "user", "item", "linear", "factors", "baseline"]
PREDICTING = ["hybrid", "user", "item", "factors", "baseline"]
MEASURES = ["cosine", "pearson", "adjusted_cosine", "jaccard", "agreement"]
TEXTBOOK = {"shrinkage": 0, "damping": 0, "neighbor_damping": 0}


def rate(rec, **users):
    rec.rate_many([(user, *entry) for user, given in users.items() for entry in given.items()])
    rec.refresh()


def ids(rows):
    return [row[0] for row in rows]


def crowd(seed, users=25, items=15):
    rng = random.Random(seed)
    return [
        (f"u{user}", f"i{item}", rng.randint(1, 5), "2020-01-01")
        for user in range(users)
        for item in rng.sample(range(items), 6)
    ]


def answers(rec):
    lists = [rec.recommend(user, 5, method=m) for m in RANKING for user in ("u0", "u1", "nobody")]
    scores = [row.score for rows in lists for row in rows]
    scores += [rec.predict("u0", "i3", method) for method in PREDICTING]
    return list(map(ids, lists)), rec.similar_users("u0"), pytest.approx(scores, abs=1e-6), scores


def assert_same_answers(first, second):
    assert first[:3] == (*second[:2], second[3])


@pytest.mark.parametrize("build", [False, True])
def test_likes_and_dislikes(rec, sql, build):
    rec.configure(similarity="agreement", k=3, **TEXTBOOK)
    bands = ["Justin Bieber", "Red Hot Chili Peppers", "The Beatles", "One Direction"]
    table = {"Alice": [1, 0, 1, 1], "Bob": [0, 1, 1, 1], "Chris": [1, 1, 1, 0], "Devin": [1, 1, 1]}
    rate(rec, **{user: dict(zip(bands, row, strict=False)) for user, row in table.items()})
    assert rec.similar_users("Devin") == [("Chris", 3), ("Alice", 2), ("Bob", 2)]
    rec.configure(k=1)
    if build:
        rec.build()
    assert rec.similar_users("Devin") == [("Chris", 3)]
    assert rec.predict("Devin", "One Direction", "user") == pytest.approx(0.25)
    assert sql("SELECT cfdb.predict('Devin', 'One Direction', 'user')") == [(pytest.approx(0.25),)]


def test_amazon_utility_matrix(rec):
    path = Path(os.environ.get("CFDB_DATA", "")) / "amazon-movies.csv"
    if not path.exists():
        pytest.skip("amazon-movies.csv is not in CFDB_DATA")
    rec.configure(similarity="adjusted_cosine", k=5, damping=5)
    rec.load(path, layout="users-by-items", missing="NA")
    best = rec.recommend("A3R5OBKS7OM2IR", 5, method="user", rank_by="rating")
    assert ids(best) == ["Movie140", "Movie29", "Movie158", "Movie186", "Movie206"]
    assert {row.source for row in best} == {"baseline"}
    assert rec.check().ok


def test_a_user_who_shares_nothing_gets_the_best_rated_not_the_worst(rec):
    rec.configure(similarity="adjusted_cosine", k=5)
    rate(rec, loner={"own": 5}, a={"good": 5, "bad": 1}, b={"good": 5, "bad": 2, "fair": 3})
    assert ids(rec.recommend("loner", method="user", rank_by="rating")) == ["good", "fair", "bad"]


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(
    "users",
    [
        {"A": {"x": 0}, "B": {"x": 1, "y": 0}},
        {"A": {"x": 5}, "B": {"x": 5, "y": 5}, "C": {"y": 5, "z": 5}},
        {"A": {"x": 3, "w": 3, "z": 3}, "B": {"x": 1, "y": 4}},
    ],
    ids=["zero vector", "all fives", "no variance"],
)
def test_degenerate_ratings_give_finite_answers(rec, measure, users):
    rec.configure(similarity=measure, **TEXTBOOK)
    rate(rec, **users)
    for _ in ("before a build", "after one"):
        for method in RANKING:
            rows = rec.recommend("A", method=method)
            assert "y" in ids(rows)
            assert all(math.isfinite(row.score) for row in rows)
        assert all(math.isfinite(rec.predict("A", "y", method)) for method in PREDICTING)
        rec.build()


def test_a_zero_vector_has_no_neighbors(rec):
    rate(rec, A={"x": 0}, B={"x": 1, "y": 0})
    assert rec.similar_users("A") == rec.similar_users("B") == []


def test_rounding_noise_makes_no_neighbors(rec, sql):
    rec.configure(similarity="pearson", **TEXTBOOK)
    rng = random.Random(0)
    rate(rec, B={"x": 0.9, "y": 0.3, "z": 0.1}, C={"x": 0.9, "y": 0.3, "z": 0.1})
    for _ in range(30):
        rec.rate("A", rng.choice("vwxyz"), rng.random())
        rec.unrate("A", rng.choice("vwxyz"))
    sql("DELETE FROM cfdb.ratings WHERE user_id = 'A'")
    rate(rec, A={"x": 0.1, "y": 0.1, "z": 0.1})
    for _ in ("by SQL", "by the kernel"):
        assert sql("TABLE cfdb.user_neighbors ORDER BY 1") == [("B", "C", 1), ("C", "B", 1)]
        rec.build(learn=False)


def test_zero_is_a_rating(rec, sql):
    rate(rec, A={"x": 5, "y": 3}, B={"x": 0})
    assert sql("SELECT n, mean FROM cfdb.item_stats WHERE item_id = 'x'") == [(2, 2.5)]
    for method in RANKING:
        assert ids(rec.recommend("B", method=method)) == ["y"]


@pytest.mark.parametrize("scale", [(0, 1), (-10, 10)])
def test_values_come_back_as_stored(rec, sql, scale):
    rec.configure(scale=scale)
    rate(rec, A={"x": 0.1, "y": scale[0]})
    rec.load(pd.DataFrame({"user": ["B"], "item": ["x"], "rating": [0.1]}))
    stored = sql("SELECT rating FROM cfdb.ratings ORDER BY user_id, item_id")
    assert stored == [(0.1,), (scale[0],), (0.1,)]
    assert sql("SELECT mean FROM cfdb.item_stats WHERE item_id = 'x'") == [(0.1,)]
    assert rec.settings()["scale"] == scale


@pytest.mark.parametrize("measure", ["cosine", "pearson"])
def test_opposites_are_not_neighbors(rec, measure):
    rec.configure(similarity=measure)
    rate(rec, A={"x": 1, "y": -1}, B={"x": -1, "y": 1}, C={"x": 1, "y": -1})
    assert ids(rec.similar_users("A")) == ["C"]


def test_a_neighbor_without_the_item_is_not_in_the_divisor(rec):
    rec.configure(similarity="agreement", scale=(0, 10), **TEXTBOOK)
    rate(rec, A={"x": 4}, B={"x": 4, "z": 8}, C={"x": 4, "w": 2}, D={"z": 2})
    assert rec.similar_users("A") == [("B", 1), ("C", 1)]
    surplus = 8 - rec.predict("B", "z", "baseline")
    assert rec.predict("A", "z", "user") == pytest.approx(
        rec.predict("A", "z", "baseline") + surplus
    )


def test_more_evidence_is_more_similar(rec):
    thirty = {f"i{item}": 1 + item % 5 for item in range(30)}
    rate(rec, A={"x": 5}, B={"x": 5}, C=thirty, D=thirty)
    assert rec.similar_users("C")[0].similarity > rec.similar_users("A")[0].similarity > 0


@pytest.mark.parametrize("method", ["hybrid", "user", "item", "baseline"])
def test_with_likes_only_more_neighbors_win(rec, method):
    rate(rec, A={"x": 1}, B={"x": 1, "z": 1}, C={"x": 1, "z": 1}, D={"x": 1, "y": 1})
    assert ids(rec.recommend("A", method=method)) == ["z", "y"]


def test_ids_are_opaque_text(rec, sql, tmp_path):
    odd = ["7", "007", "NA", "null", "1e5", 'a"b', "it's", "a b", "ünï 映画", "{x,y}", "%s", "a\\b"]
    pd.DataFrame({"user": odd, "item": odd, "rating": 4}).to_csv(tmp_path / "odd.csv", index=False)
    rec.load(tmp_path / "odd.csv")
    key = uuid.uuid4()
    rec.rate(7, 7, 5)
    rec.rate(key, 7, 5)
    stored = sql("SELECT user_id, item_id, rating FROM cfdb.ratings")
    assert set(stored) == {(id, id, 4) for id in odd[1:]} | {("7", "7", 5), (str(key), "7", 5)}
    assert set(ids(rec.recommend("nobody", 99, among=odd, exclude=[7]))) == set(odd[1:])
    typed = sql("SELECT item_id FROM cfdb.recommend(7, 99)")
    assert ids(typed) == ids(rec.recommend("7", 99)) and "007" in ids(typed)
    assert sql("SELECT neighbor_id FROM cfdb.similar_users(%s)", [key]) == [("7",)]
    assert rec.check().ok


@pytest.mark.parametrize("call", ["rate_many", "load"])
@pytest.mark.parametrize(("feedback", "expected"), [("explicit", [1, 4]), ("implicit", [3, 7])])
def test_a_pair_twice_in_one_batch(rec, sql, call, feedback, expected):
    rec.configure(feedback=feedback)
    rows = [("A", "x", 1, 2e9), ("A", "x", 2, 1e9), ("A", "y", 3, 1e9), ("A", "y", 4, 1e9)]
    getattr(rec, call)(pd.DataFrame(rows, columns=["user", "item", "rating", "timestamp"]))
    assert ids(sql("SELECT rating FROM cfdb.ratings ORDER BY item_id")) == expected


@pytest.mark.parametrize("method", RANKING)
def test_lists_are_full_and_page_cleanly(rec, method):
    rec.rate_many(crowd(0))
    rec.build()
    everything = ids(rec.recommend("u0", 99, method=method))
    assert len(everything) == len(set(everything)) == 9
    assert ids(rec.recommend("u0", 3, method=method)) == everything[:3]
    assert ids(rec.recommend("u0", 3, method=method, offset=3)) == everything[3:6]

    rec.put_item(everything[0], available=False)
    rec.dismiss("u0", everything[1])
    assert ids(rec.recommend("u0", 5, method=method, exclude=everything[2:3])) == everything[3:8]
    rec.delete_item(everything[3])
    for asker in ("u0", "nobody"):
        assert not {everything[0], everything[3]} & set(
            ids(rec.recommend(asker, 99, method=method))
        )


@pytest.mark.parametrize("build", [False, True])
def test_the_order_of_writes_does_not_matter(rec, sql, build):
    results = []
    for rows in (crowd(1), crowd(1)[::-1]):
        sql("TRUNCATE cfdb.ratings, cfdb.users, cfdb.items")
        for start in range(0, len(rows), 11):
            rec.rate_many(rows[start : start + 11])
        rec.build() if build else rec.refresh()
        results.append(answers(rec))
    assert_same_answers(*results)


def test_replacing_all_the_data_equals_a_fresh_database(rec, cfdb_url):
    def frame(rows):
        return pd.DataFrame(rows, columns=["user", "item", "rating", "timestamp"])

    rec.load(frame(crowd(2, users=40, items=20)))
    rec.load(frame(crowd(3)), mode="replace")
    with type(rec)(cfdb_url, schema="fresh") as fresh:
        fresh.migrate()
        fresh.load(frame(crowd(3)))
        assert_same_answers(answers(rec), answers(fresh))
        assert rec.recommend("u0", 99) == fresh.recommend("u0", 99)


def test_no_ratings_at_all(rec):
    rec.build()
    assert all(rec.recommend("A", method=method) == [] for method in RANKING)
    assert math.isfinite(rec.predict("A", "x"))
    rec.put_item("x")
    for method in RANKING:
        assert [(row.item_id, row.source) for row in rec.recommend("A", method=method)] == [
            ("x", "baseline")
        ]


@pytest.mark.parametrize("method", RANKING)
def test_dislikes_do_not_pull_in_look_alikes(rec, method):
    fans = {f"fan{n}": {"gore": 5, "more gore": 5} for n in range(4)}
    others = {f"other{n}": {"romance": 5} for n in range(5)}
    rate(rec, A={"gore": 1}, **fans, **others)
    for _ in ("before a build", "after one"):
        rows = rec.recommend("A", method=method)
        assert ids(rows) == ["romance", "more gore"]
        assert {row.source for row in rows} == {"baseline"}
        rec.build()


def test_a_similarity_threshold_holds_in_both_engines(rec, sql):
    rec.rate_many(crowd(4))
    rec.refresh()
    everything = "TABLE cfdb.user_neighbors ORDER BY 1, 2"
    expected = [row for row in sql(everything) if row[2] >= 0.4]
    assert 0 < len(expected) < len(sql(everything))
    with pytest.raises(InvalidInput, match="from 0 to 1"):
        rec.configure(min_similarity=2)
    rec.configure(min_similarity=0.4)
    assert sql(everything) == expected
    rec.rate_many(crowd(5, users=3))
    sql("SELECT cfdb.refresh()")
    assert rec.check().ok


def test_a_merge_into_a_mistyped_id_can_be_turned_back(rec, sql):
    rec.put_item("dune", title="Dune")
    rec.rate_many([("ada", "dune", 5), ("bob", "dune", 4), ("bob", "heat", 2)])
    before = rec.recommend("cy")
    rec.merge_items("dune", "dnue")
    assert ids(rec.recommend("cy", 1)) == ["dnue"]
    rec.merge_items("dnue", "dune")
    assert rec.recommend("cy") == before
    assert sql("TABLE cfdb.item_aliases") == [("dnue", "dune")]
    assert rec.check().ok
