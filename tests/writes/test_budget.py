"""What one commit does, and what it leaves for later."""

import random
from unittest.mock import patch

import pytest

from cfdb.neighbors import lists
from tests.writes import truth
from tests.writes.truth import INSERT


@pytest.mark.parametrize("measure", ["cosine", "pearson", "jaccard", "agreement"])
def test_user_lists_are_exact_on_commit_even_when_the_items_must_wait(rec, sql, measure):
    rec.configure(k=3, similarity=measure, write_budget=100_000)
    rec.rate_many(truth.crowd(60, 12, 0.4))
    rng = random.Random(0)
    for _ in range(4):
        rec.refresh()
        user = f"u{rng.randrange(60)}"
        rec.rate_many([(user, f"{kind}{n}", rng.choice([1, 5])) for kind in "ij" for n in range(9)])
        assert truth.pending(sql)
        truth.assert_lists(sql, ["user"])


def test_a_budget_of_zero_only_queues_and_later_writes_work_it_off(crowded, sql):
    crowded.configure(write_budget=0)
    before = sql("SELECT * FROM cfdb.user_neighbors ORDER BY 1, 2")
    crowded.rate_many(truth.crowd(20, seed=1))
    truth.assert_statistics(sql)
    assert sql("SELECT * FROM cfdb.user_neighbors ORDER BY 1, 2") == before
    status = crowded.status()
    assert status.needs_worker
    assert status.pending_age.total_seconds() > 0

    crowded.configure(write_budget=200_000)
    # This writer shares no item, so the lists of the others can be mended only from the queue.
    for rating in range(300):
        sql("SELECT cfdb.rate('loner', 'obscure', %s)", [1 + rating % 5])
        if not truth.pending(sql):
            break
    assert rating > 0
    truth.assert_exact(sql)


def test_refresh_in_slices(crowded, sql):
    crowded.configure(write_budget=0)
    crowded.rate_many(truth.crowd(seed=1))
    left = [sql("SELECT cfdb.refresh(40000)")[0][0] for _ in range(20)]
    assert left[0] > left[2] > left[-1] == 0
    truth.assert_exact(sql)


def test_one_item_that_everyone_rated(rec, sql):
    users, k = 3000, 4
    rec.configure(k=k, write_budget=100_000)
    sql("INSERT INTO cfdb.ratings SELECT 'u' || n, 'hit', 5 FROM generate_series(1, %s) n", [users])
    rec.refresh()
    entries = """SELECT (SELECT sum(cardinality(neighbors)) FROM cfdb._user_lists),
                        (SELECT sum(cardinality(holders)) FROM cfdb._user_holders)"""
    assert max(sql(entries)[0]) <= 2 * k * users

    # The first id wins every tie, so it belongs in every list: far more than the budget.
    sql(INSERT, ["a", "hit", 5])
    holding = "SELECT count(*) FROM cfdb.user_neighbors WHERE neighbor_id = 'a'"
    assert sql(holding) == [(0,)]
    assert rec.status().needs_worker
    assert len(rec.similar_users("a")) == k
    rec.refresh()
    assert sql(holding) == [(users,)]
    assert max(sql(entries)[0]) <= 2 * k * users
    assert rec.check().ok


def test_refresh_turns_to_a_rebuild_when_tasks_prove_dearer_than_guessed(rec, sql):
    rec.configure(k=4, write_budget=0)
    # The lone ratings make the average item look rare, though all users share one.
    sql("""INSERT INTO cfdb.ratings SELECT 'u' || n, item, 5
           FROM generate_series(1, 4000) n, unnest(ARRAY['hit', 'lone' || n]) item""")
    rec.refresh()
    sql("UPDATE cfdb.ratings SET rating = 4 WHERE item_id ~ '^lone[12]..$'")
    with patch.object(lists, "rebuild_lists", wraps=lists.rebuild_lists) as rebuild:
        rec.refresh()
    assert any("user" in call.args[2] for call in rebuild.call_args_list)
    assert not truth.pending(sql)
    assert rec.check().ok
