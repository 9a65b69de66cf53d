import base64
import re

import numpy as np
import pandas as pd
import pytest

from benchmarks.peers.ndcg import ndcg
from cfdb import InvalidInput, NotPermitted, Recommender
from cfdb.db.connection import Link
from cfdb.evaluation.holdout import hold_out
from cfdb.evaluation.plan import METHODS, SPLITS, Plan
from cfdb.upkeep import models
from cfdb.upkeep.build import build
from tests.ranking.visits import visits


def holding_out(connection, split="random", max_users=None, seed=0, user_share=1):
    plan = Plan(("baseline",), split, 0.2, 10, max_users, seed, None, None)
    return hold_out(Link(connection, "cfdb"), plan, False, user_share)


def pairs(frame):
    return set(zip(frame["user_id"], frame["item_id"], strict=True))


def test_scores_equal_those_of_a_recommender_given_the_training_half(
    loaded, ratings, cfdb_url, connect, fingerprint
):
    settings = {"k": 7, "similarity": "pearson", "damping": 2}
    loaded.configure(**settings)
    before = fingerprint()
    result = loaded.evaluate(split="random", n=5)
    assert fingerprint() == before

    with holding_out(connect()) as holdout:
        held = ratings.set_index(["user_id", "item_id"]).index.isin(pairs(holdout.test))
    train, test = ratings[~held], ratings[held]
    with Recommender(cfdb_url, "other") as other:
        other.migrate()
        other.configure(**settings)
        other.load(train, build=False)
        build(Link(connect(), "other"), use_times=False)
        for method in METHODS:
            lists = other.recommend_many(test["user_id"].unique(), 5, method=method)
            assert result.table.loc[method, "ndcg"] == pytest.approx(ndcg(lists, test, 4, 5))
            if method != "linear":
                errors = other.predict_many(test[["user_id", "item_id"]], method) - test["rating"]
                assert result.table.loc[method, "rmse"] == pytest.approx(
                    np.sqrt(np.mean(errors**2))
                )

    scores = result.scores
    assert ((scores["low"] <= scores["value"]) & (scores["value"] <= scores["high"])).all()
    assert scores["baseline"].tolist() == result.table.loc["baseline", scores["metric"]].tolist()
    assert result.left_out_users == 120 - test["user_id"].nunique() > 0
    assert result.ranked_users == test.loc[test["rating"] >= 4, "user_id"].nunique()
    assert "1,152 training and 288 test ratings" in repr(result)


@pytest.mark.parametrize("split", SPLITS)
def test_the_copy_holds_nothing_of_the_test_ratings(loaded, ratings, connect, sql, split):
    sql("""UPDATE cfdb.items i
           SET created_at = (SELECT min(rated_at) FROM cfdb.ratings WHERE item_id = i.item_id)""")
    with holding_out(connect(), split) as holdout:
        copied = set(holdout.scratch.rows("SELECT user_id, item_id FROM cfdb.ratings"))
        held = pairs(holdout.test)
        assert copied == pairs(ratings) - held
        assert len(held) == (3 * 120 if split == "per-user" else 288)
        assert holdout.scratch.value("SELECT n FROM cfdb.global_stats") == len(copied)
        train = ratings[ratings.set_index(["user_id", "item_id"]).index.isin(copied)]
        created = dict(holdout.scratch.rows("SELECT item_id, created_at FROM cfdb.items"))
        assert created == train.groupby("item_id")["rated_at"].min().to_dict()
        assert not sql("SELECT FROM pg_namespace WHERE nspname = %s", [holdout.scratch.schema])


def test_the_copy_keeps_the_catalog_kinds_trust_and_dismissals(loaded, connect):
    with holding_out(connect()) as holdout:
        latest = holdout.test.query("relevant and user_id != 'u1'").drop_duplicates("item_id")[:2]
    (_, withdrawn), (user, dismissed) = latest[["user_id", "item_id"]].to_numpy()
    loaded.put_item(withdrawn, available=False)
    loaded.put_item("unrated", title="New", description="Blue", attributes={"price": 3})
    loaded.put_kind("view", weight=2, hides=True)
    loaded.dismiss(user, dismissed)
    loaded.trust("u1", False)
    with holding_out(connect()) as holdout:
        test = holdout.test
        assert holdout.scratch.rows("""
            SELECT description, attributes, kinds.weight, hides FROM cfdb.items, cfdb.kinds
            WHERE item_id = 'unrated' AND kind = 'view'""") == [("Blue", {"price": 3}, 2, True)]
        assert holdout.scratch.rows("SELECT user_id FROM cfdb.user_stats WHERE NOT counted") == [
            ("u1",)
        ]
        assert "u1" not in set(test["user_id"])
        assert pairs(latest) <= pairs(test[~test["relevant"]])
        assert withdrawn not in holdout.catalog.index
        assert holdout.catalog.loc["unrated"].tolist() == ["New", 0]


def test_the_sample_is_capped_and_follows_the_seed(loaded, connect):
    def sample(**options):
        with holding_out(connect(), max_users=20, **options) as holdout:
            assert holdout.test["user_id"].nunique() == 20
            return pairs(holdout.test), holdout.sizes

    assert sample() == sample() != sample(seed=1)
    assert 40 < sample(user_share=0.5)[1].users < 80


def test_an_interrupt_leaves_nothing_and_spares_the_callers_transaction(loaded, connect):
    connection = connect(autocommit=False)
    connection.execute("SET LOCAL work_mem = '5MB'; CREATE TABLE mine ()")
    with pytest.raises(KeyboardInterrupt), holding_out(connection):
        raise KeyboardInterrupt
    assert Recommender(connection).evaluate("baseline", max_users=2).sizes.test_ratings == 288
    state = (
        "SELECT current_setting('work_mem'), count(*) FROM pg_namespace WHERE nspname ~ 'scratch'"
    )
    assert connection.execute(state).fetchone() == ("5MB", 0)
    assert connection.execute("TABLE mine").fetchall() == []


def test_live_writes_and_builds_go_on_meanwhile(loaded, connect):
    writer = Recommender(connect(options="-c lock_timeout=1s"))
    with holding_out(connect()):
        writer.rate("ada", "i0", 5)
        writer.forget("u0")
        writer.build(learn=False)
        assert writer.check().ok


def test_a_role_that_may_not_create_schemas_can_be_given_one(loaded, connect, sql):
    # A built-in role, since a new one would outlive the test's database.
    role = "pg_read_all_data"
    sql(f"GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA cfdb TO {role}")
    sql(f"CREATE SCHEMA spare; GRANT ALL ON SCHEMA spare TO {role}")
    limited = Recommender(connect(options=f"-c role={role}"))
    with pytest.raises(NotPermitted, match="scratch_schema"):
        limited.evaluate("baseline")
    assert (
        limited.evaluate("baseline", scratch_schema="spare", max_users=2).sizes.test_ratings == 288
    )
    assert not sql("SELECT FROM pg_class WHERE relnamespace = 'spare'::regnamespace")
    with pytest.raises(InvalidInput, match="holds a recommender"):
        loaded.evaluate(scratch_schema="cfdb")


def test_counts_are_ranked_and_not_predicted(rec, ratings, tmp_path):
    rec.configure(feedback="implicit")
    rec.load(ratings[ratings["rating"] >= 4], build=False)
    table = rec.evaluate("item", split="random", report=tmp_path / "report.html").table
    assert "rmse" not in table
    assert table.loc["item", "ndcg"] > 2 * table.loc["baseline", "ndcg"]
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == 4


def test_the_report_stands_alone_and_escapes_users_text(loaded, sql, tmp_path):
    sql("UPDATE cfdb.items SET title = '<script>Amélie</script>'")
    loaded.evaluate(["user", "linear"], max_users=10, cases=10, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;script&gt;Amélie" in page and "<script" not in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert [b"<svg" in base64.b64decode(source.split(",")[1]) for source in sources] == [True] * 4


def test_tiny_data_is_scored_or_refused(rec, tmp_path):
    with pytest.raises(InvalidInput, match="Nothing can be held out"):
        rec.evaluate()
    rec.load(pd.DataFrame({"user_id": ["a", "b"], "item_id": ["x", "y"], "rating": 5}), build=False)
    for split, cause in (("time", "different times"), ("per-user", "by one user")):
        with pytest.raises(InvalidInput, match=cause):
            rec.evaluate(split=split)
    assert rec.evaluate(report=tmp_path / "one.html").table.loc["hybrid", "rmse"] == 0
    unliked = rec.evaluate("user", liked_from=6, report=tmp_path / "none.html")
    assert list(unliked.table) == ["rmse", "mae"]


def test_bad_options_are_refused_by_name(rec, tmp_path):
    for options, cause in (
        ({"methods": ["svd"]}, "method must be one of"),
        ({"split": "last"}, "split must be one of"),
        ({"test_share": 1}, "test_share"),
        ({"n": 0}, "n must"),
        ({"max_users": 0}, "max_users"),
        ({"cases": 0}, "cases"),
        ({"freshness": 2}, "freshness"),
        ({"tags": "tents"}, "tags must be a list"),
        ({"users": 5}, "users"),
        ({"report": tmp_path / "absent" / "report.html"}, "writable folder"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            rec.evaluate(**options)


@pytest.mark.parametrize("split", ["random", "time"])
def test_only_a_replay_trains_the_ranker_on_times(rec, monkeypatch, split):
    timed, train = [], models.train_ranker
    monkeypatch.setattr(
        models, "train_ranker", lambda given: timed.append(bool(given.timed)) or train(given)
    )
    rec.load_events(visits(150, 40), build=False)
    rec.evaluate("hybrid", split=split, max_users=10)
    assert set(timed) == {split == "time"}
