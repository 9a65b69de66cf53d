"""User lists are the same whether they are stored, stored with moves, or computed on read."""

import random

import pytest

from tests.writes import truth

LISTS = "SELECT user_id, xmin::text FROM cfdb._user_lists"


def answers(rec, sql):
    return [
        sql("SELECT * FROM cfdb.user_neighbors ORDER BY 1, 3 DESC, 2"),
        *(
            (
                rec.similar_users(user),
                rec.recommend(user, method="user"),
                rec.recommend(user, method="user", recent=["i0"]),
                rec.recommend(user),
                rec.predict(user, "i3", method="user"),
            )
            for user in ("u1", "u2", "u3", "stranger")
        ),
    ]


def test_computed_lists_give_the_answers_of_stored_ones(crowded, sql):
    crowded.trust("u2", False)
    crowded.rate("u1", "i7", 5)
    stored = answers(crowded, sql)
    crowded.configure(store_user_lists=False)
    assert not sql(LISTS)
    assert answers(crowded, sql) == stored
    assert crowded.check().ok
    crowded.configure(store_user_lists=None)
    assert sql(LISTS)
    assert answers(crowded, sql) == stored


def test_many_users_with_short_histories_get_no_stored_lists_unless_asked(rec, sql):
    rec.configure(k=1000, shilling_defense=False)
    rec.load(truth.frame([(f"u{n}", f"i{n // 2}", 5) for n in range(3400)]), build=False)
    rec.build(learn=False)
    assert not sql(LISTS)
    assert [neighbor.id for neighbor in rec.similar_users("u0")] == ["u1"]

    rec.rate("newcomer", "i0", 5)
    rec.forget("u1")
    assert not truth.pending(sql)
    assert sql("SELECT neighbor_id FROM cfdb.user_neighbors WHERE user_id = 'u0'") == [
        ("newcomer",)
    ]
    assert not truth.tables_naming(sql, r"u1\M")
    assert rec.check().ok

    rec.configure(store_user_lists=True)
    assert len(sql(LISTS)) == 3400
    rec.configure(store_user_lists=None)
    sql("TRUNCATE cfdb.ratings; SELECT cfdb.refresh()")
    rec.rate_many([("a", "x", 5), ("b", "x", 5)])
    assert len(sql(LISTS)) == 2


@pytest.mark.parametrize("measure", ["cosine", "jaccard", "pearson"])
def test_a_rating_rewrites_only_the_lists_that_gain_or_lose_its_user(rec, sql, measure):
    rec.configure(k=6, shrinkage=1, similarity=measure, write_budget=1e8)
    rec.rate_many(truth.crowd(40, 30, 0.3))
    holding = "SELECT user_id FROM cfdb._user_lists WHERE %s = ANY (neighbors)"
    rng, spared = random.Random(0), 0
    for _ in range(25):
        user = f"u{rng.randrange(40)}"
        versions, before = set(sql(LISTS)), set(sql(holding, [user]))
        rec.rate(user, f"i{rng.randrange(30)}", rng.randint(1, 5))
        rewritten = {(owner,) for owner, _ in set(sql(LISTS)) - versions}
        kept = before & set(sql(holding, [user]))
        assert not kept & rewritten
        spared += len(kept)
        truth.assert_lists(sql, ["user"])
    assert spared > 100
    assert rec.check().problems == []
