"""Titles, descriptions and tags."""

import numpy as np
import pytest

from tests.ranking.visits import item
from tests.serving.shops import assert_explained, ids


def test_vectors_are_those_of_plain_tf_idf(rec, sql):
    rng, words = np.random.default_rng(0), ["oak", "elm", "ash", "fir", "yew", "box", "bay", "fig"]
    holds = rng.random((30, 8)) < 0.3
    holds[:, 0] |= ~holds.any(axis=1)
    for number, row in enumerate(holds):
        rec.put_item(number, " ".join(np.array(words)[row]).title())
    rec.build()
    vectors = holds * np.log(31 / holds.sum(axis=0))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found = dict(sql("SELECT * FROM cfdb._alike_in_text('0', 30)"))
    expected = {
        str(number): cosine
        for number, cosine in enumerate(vectors @ vectors[0])
        if number and cosine
    }
    assert found == pytest.approx(expected, abs=1e-5)


def test_a_new_color_reaches_those_who_own_the_others_until_it_has_had_its_chance(site):
    rec, family = site.rec, [item(number) for number in range(60, 66)]
    owners = [
        user
        for (user,) in site.sql(
            "SELECT user_id FROM cfdb._implied_ratings WHERE item_id = ANY (%s) AND rating >= 4",
            [family],
        )
    ]
    others = {f"u{number}" for number in range(30)} - set(owners)
    rec.put_item("violet", "Violet series10", ["aisle 1"])
    rec.refresh()

    def reach(users):
        return np.mean(["violet" in ids(rec.recommend(user)) for user in users])

    assert (reach(owners), reach(others)) == (1, 0)
    assert_explained(rec, owners[0], rec.recommend(owners[0]))
    rec.track_many([(f"critic{number}", "violet", "dislike") for number in range(3)])
    site.sql("SELECT cfdb.refresh(0)")
    assert reach(owners) < 0.5


def test_a_description_counts_and_a_changed_one_replaces_it(rec):
    rec.put_item("owned", description="A kettle that whistles")
    rec.put_item("a", description="Garden hose")
    rec.put_item("b", description="Whistling kettles, in steel")
    rec.track("ada", "owned", "purchase")
    assert [row[::2] for row in rec.recommend("ada")] == [("b", "hybrid"), ("a", "baseline")]
    assert {part.via for part in rec.explain("ada", "b") if part.kind == "text"} == {
        "kettl",
        "whistl",
    }
    rec.put_item("a", description="Kettle")
    rec.put_item("b", description="Rake")
    assert ids(rec.recommend("ada")) == ["a", "b"]


@pytest.mark.parametrize(
    "text", ["", "the", "'); -- & | ! :*", "x" * 9000, "语" * 3000, "#tag"], ids=range(6)
)
def test_any_text_is_taken_as_text(rec, text):
    for name in "ab":
        rec.put_item(name, text, [text], description=text)
    rec.rate("ada", "a", 5)
    for _ in ("before a build", "after one"):
        assert ids(rec.recommend("ada")) == ["b"]
        rec.build()
