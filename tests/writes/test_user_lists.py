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
    plan = sql("""EXPLAIN ANALYZE SELECT * FROM cfdb.user_neighbors
                  JOIN (SELECT user_id FROM cfdb.users ORDER BY 1 LIMIT 3) few USING (user_id)""")
    [computing] = [line for (line,) in plan if "on _listed_users" in line]
    assert "loops=3)" in computing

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


@pytest.mark.parametrize(
    ("measure", "least", "stars"),
    [
        ("cosine", 0, [1, 3, 4, 5]),
        ("cosine", 0.05, [-2, 0, 0.5, 5]),
        ("jaccard", 0, [1]),
        ("pearson", 0, [1, 3, 4, 5]),
    ],
)
def test_single_ratings_keep_every_list_exact_and_rewrite_few(rec, sql, measure, least, stars):
    rng = random.Random(0)
    rec.configure(k=12, shrinkage=1, similarity=measure, min_similarity=least, write_budget=0)
    rec.rate_many((user, item, rng.choice(stars)) for user, item, _ in truth.crowd(60, 50, 0.3))
    rec.refresh()
    rec.configure(write_budget=200_000)
    # On so little data the full search would always be chosen as the quicker.
    sql("""CREATE OR REPLACE FUNCTION cfdb._user_reach(keys text[]) RETURNS TABLE (joined float8)
           LANGUAGE sql STABLE AS 'SELECT 10000::float8'""")
    holding = "SELECT user_id FROM cfdb._user_lists WHERE %s = ANY (neighbors)"
    shortened = """SELECT FROM cfdb._user_lists
                   WHERE user_id = %s AND cardinality(neighbors) < 18 AND NOT complete"""
    held = rewritten = smaller_searches = 0
    for step in range(32):
        user, item = f"u{rng.randrange(20)}", f"i{rng.randrange(50)}"
        versions, holders = set(sql(LISTS)), set(sql(holding, [user]))
        rec.rate(user, item, rng.choice(stars))
        held += len(holders)
        rewritten += len(holders & {(owner,) for owner, _ in set(sql(LISTS)) - versions})
        smaller_searches += len(sql(shortened, [user]))
        truth.assert_lists(sql, ["user"])
        if step % 8 == 7:  # It sees the entries beyond k too.
            assert rec.check().problems == []
    assert rewritten < held / 4
    assert (smaller_searches > 5) == (measure != "pearson")


@pytest.mark.parametrize("measure", ["cosine", "jaccard"])
def test_the_bound_after_a_rating_is_reached_by_a_pair_that_was_at_the_floor(rec, sql, measure):
    rec.configure(similarity=measure, shrinkage=2, store_user_lists=False)
    rec.rate_many([("a", "x", 5), ("a", "y", 2), ("a", "z", 4)])
    rec.rate_many([("b", "x", 4), ("b", "y", 1), ("b", "new", 5), ("b", "other", 3)])
    [before] = rec.similar_users("a")
    rec.rate("a", "new", 3)
    [after] = rec.similar_users("a")
    # With no lists stored, nothing but the bound can make b a candidate.
    floors = "UPDATE cfdb._user_totals SET floor = CASE user_id WHEN 'a' THEN %s ELSE 1 END"
    sql(floors, [before.similarity])
    among = """SELECT 'b' = ANY (among) IS TRUE FROM cfdb.settings, cfdb._candidates_after_rating(
                   'a', '{x,y,z,new}', '{5,2,4,3}', 'new', %s, settings)"""
    assert sql(among, [after.similarity]) == [(True,)]
    assert sql(among, [after.similarity + 1e-4]) == [(False,)]
