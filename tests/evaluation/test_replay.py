import numpy as np
import pandas as pd
import pytest

from cfdb import InvalidInput
from cfdb.evaluation import comparison, replay, scratch
from cfdb.evaluation.plan import Plan
from cfdb.evaluation.schedule import steps

START = pd.Timestamp("2020-01-01", tz="UTC")


@pytest.fixture(scope="module")
def orders():
    """40 users in four camps make five orders each: their own staple, and two of their camp's items."""
    random, rows = np.random.default_rng(0), []
    picks = [random.permutation(12) * 4 + user % 4 for user in range(40)]
    for turn in range(5):
        for user in range(40):
            at = START + pd.Timedelta(hours=40 * turn + user)
            items = [
                f"staple{user}",
                *(f"i{item}" for item in picks[user][2 * turn : 2 * turn + 2]),
            ]
            rows += [(f"u{user}", item, "purchase", at, f"{user}-{turn}") for item in items]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "kind", "happened_at", "basket_id"])


@pytest.fixture
def shop(rec, orders):
    rec.track_many(orders)
    rec.refresh()
    return rec


def test_each_step_sees_only_what_is_strictly_earlier():
    times, cases = np.array([1, 2, 2, 3, 3, 3, 4]), pd.DataFrame(index=[2, 4, 5])
    found = [
        (*step[:2], step.cases is None or len(step.cases)) for step in steps(times, [2], cases)
    ]
    assert found == [(0, 1, True), (1, 1, 1), (1, 3, 2)]
    assert next(steps(times, [2], cases)).cases is None


def test_a_list_knows_all_of_the_past_and_nothing_else(shop, orders, monkeypatch, fingerprint):
    hour = pd.Timedelta(hours=1)
    shop.put_item("announced", created_at=START + 170.5 * hour)
    shop.track(None, "first bought by a guest", "purchase", at=START + 175.5 * hour)
    shop.rate("u0", "reviewed", 5, at=START + 180.5 * hour)
    shop.dismiss("u39", "i0")
    shop.refresh()
    late = {"announced": 170.5, "first bought by a guest": 175.5, "reviewed": 180.5}
    served, seen, before = replay.served_list, {}, fingerprint()

    def watching(link, plan, method, user, *given):
        seen[user] = link.rows(
            """SELECT (SELECT count(*) FROM cfdb.events), (SELECT count(*) FROM cfdb.ratings),
                      (SELECT sum(n)::integer FROM cfdb._kind_totals), (SELECT count(*) FROM cfdb.dismissals),
                      ARRAY(SELECT item_id FROM cfdb.items WHERE item_id = ANY (%s) ORDER BY created_at)""",
            [list(late)],
        )[0]
        return served(link, plan, method, user, *given)

    monkeypatch.setattr(replay, "served_list", watching)
    monkeypatch.setattr(scratch, "_SLACK_BYTES", 0)
    result = shop.evaluate("baseline")
    assert (result.plan.split, result.builds, fingerprint()) == ("time", 4, before)
    for user in range(1, 40):
        now = 160 + user
        events = 3 * now + (now > 175.5)
        items = [item for item, since in late.items() if since < now]
        assert seen[f"u{user}"] == (events, int(now > 180.5), events, 0, items)


def test_new_items_and_repeats_are_reported_apart(shop, orders, tmp_path):
    result = shop.evaluate("item", n=4, report=tmp_path / "report.html")
    found = result.comparison.set_index(["part", "list"])
    assert found.loc[("repeats", "what they had before (most often)"), "ndcg"] == 1
    assert found.loc[("new items", "item"), "ndcg"] == result.table.loc["item", "ndcg"]
    assert result.items.filter(like="staple", axis=0)["test_likes"].sum() == 0
    assert "On new items, item beats the best simple rule" in result.verdict
    assert "On repeats, item loses to the best simple rule, what they had before" in result.verdict
    assert result.verdict in (tmp_path / "report.html").read_text("utf-8")
    assert "480 training and 120 test events" in repr(result) and "rmse" not in result.table


def test_recent_bestsellers_follow_a_craze(rec):
    """Each day's visitors all view that day's item, which only the first of them cannot be offered."""
    rec.track_many(
        (f"u{day}-{turn}", f"day{day}", "view", 1, START + pd.Timedelta(days=day, minutes=turn))
        for day in range(10)
        for turn in range(5)
    )
    found = rec.evaluate("baseline", n=1).comparison.set_index("list")["ndcg"]
    assert found.to_dict() == {"baseline": 0, "recent bestsellers (1 hour)": pytest.approx(0.8)}


def test_list_options_reach_the_lists_the_rivals_and_the_answers(shop, sql):
    sql("UPDATE cfdb.items SET tags = '{sale}' WHERE item_id IN ('i0', 'i1', 'i2', 'i3', 'i4')")
    result = shop.evaluate("baseline", tags=["sale"], exclude=["i4"], include_seen=True)
    assert set(result.items.index) == {"i0", "i1", "i2", "i3"}
    assert result.items["baseline"].tolist() == [result.cases] * 4
    assert result.comparison["hit_rate"].tolist() == [1, 1]


def test_events_without_times_are_split_at_random_by_pair(rec, orders):
    rec.track_many(orders.drop(columns="happened_at").assign(kind="view"))
    result = rec.evaluate("item")
    assert result.plan.split == "random" and set(result.comparison["part"]) == {"new items"}
    assert result.sizes.test_events >= 120 and result.sizes.test_ratings == 0
    assert "item beats the baseline beyond chance" in result.verdict


def test_counts_come_with_a_warning(rec, ratings):
    rec.configure(feedback="implicit")
    rec.load(ratings, build=False)
    assert "repeats pass for new items" in rec.evaluate("baseline", max_users=2).verdict


def test_tune_replays_events(shop):
    shop.configure(k=1)
    result = shop.tune(method="item", space={"k": [20]}, n=4, max_users=16, store=False)
    assert list(result.trials) == ["k", "ndcg", "kept"]
    assert result.trials["ndcg"].is_unique and result.trials["ndcg"].is_monotonic_increasing
    with pytest.raises(InvalidInput, match="predicts no ratings"):
        shop.tune(metric="rmse")


@pytest.mark.parametrize(
    ("users", "ours", "theirs", "finding"),
    [
        (40, 30, 5, "beats"),
        (40, 5, 30, "loses"),
        (40, 21, 20, "not clearly"),
        (9, 9, 1, "too few"),
    ],
)
def test_the_verdict_follows_the_paired_interval(users, ours, theirs, finding):
    test = pd.DataFrame({"user_id": range(users), "case": range(users), "item_id": "x"})
    test = test.assign(relevant=True, repeat=False, rank=1)
    lists = pd.concat([test[:ours].assign(method="user"), test[:theirs].assign(method="baseline")])
    plan = Plan(("user", "baseline"), "random", 0.2, 10, None, 0, None, None)
    assert finding in comparison.verdict(comparison.compare(lists, test, plan), plan)
