"""Attribution, the statistics, and the upkeep of impressions."""

import random
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from scipy import optimize, stats

START = datetime.now(UTC) - timedelta(30)
COUNTED = ["users", "shown", "rate", "value"]


def hour(number):
    return START + timedelta(hours=number)


@pytest.fixture
def show(rec, connect):
    """Logs rows of variant, user, items and hour."""
    rec.put_placement("home", variants={"a": {}, "b": {}})
    cursor = connect().cursor()

    def log(*rows):
        with cursor.copy("COPY cfdb.impressions FROM STDIN") as copy:
            for variant, user, items, at in rows:
                copy.write_row(("home", 1, variant, user, items, hour(at)))

    return log


def test_what_is_attributed(rec, show):
    users = "twice early late other viewer refund".split()  # noqa: SIM905
    show(*(("a", user, ["tent", "stove"], at) for user in users for at in (1, 2)))
    rec.track_many(
        [
            ("twice", "tent", "purchase", 10, hour(3)),
            ("twice", "stove", "purchase", 20, hour(25.9)),
            ("early", "tent", "purchase", 1, hour(0.9)),
            ("late", "tent", "purchase", 1, hour(26.1)),
            ("other", "canoe", "purchase", 1, hour(3)),
            ("viewer", "tent", "view", 1, hour(3)),
            ("refund", "tent", "purchase", -5, hour(3)),
            ("unserved", "tent", "purchase", 1, hour(3)),
        ]
    )
    for _ in ("logged", "tallied"):
        assert rec.results("home").loc[0, COUNTED].tolist() == [6, 12, 1 / 6, 5]
        assert rec.results("home", "view").loc[0, COUNTED].tolist() == [6, 12, 1 / 6, 1 / 6]
        rec.refresh()
    rec.merge_items("tent", "shelter")
    assert rec.results("home").loc[0, "value"] == 5


def test_the_intervals_are_wilsons_and_fiellers(rec, show):
    rng = random.Random(0)
    spent = {
        variant: [rng.uniform(5, 50) * (user < buyers) for user in range(users)]
        for variant, users, buyers in [("a", 300, 40), ("b", 320, 70)]
    }
    everyone = [(v, f"{v}{n}", paid) for v in spent for n, paid in enumerate(spent[v])]
    show(*((variant, user, ["tent"], 0) for variant, user, _ in everyone))
    rec.track_many((user, "tent", "purchase", paid, hour(1)) for _, user, paid in everyone if paid)
    a, b = rec.results("home").itertuples()
    assert (b.low, b.high) == pytest.approx(stats.binomtest(70, 320).proportion_ci(method="wilson"))
    assert b.lift == pytest.approx(70 / 320 / (40 / 300) - 1) and pd.isna(a.lift)
    katz = stats.contingency.relative_risk(70, 320, 40, 300).confidence_interval()
    assert (1 + b.lift_low, 1 + b.lift_high) == pytest.approx(katz, rel=0.01)
    assert (b.value_low, b.value_high) == pytest.approx(
        stats.norm.interval(0.95, b.value, stats.sem(spent["b"]))
    )

    def beyond(ratio, z):
        scaled = [ratio * paid for paid in spent["a"]]
        return stats.ttest_ind(spent["b"], scaled, equal_var=False).statistic - z

    ends = [optimize.brentq(beyond, 0.1, 10, (z,)) - 1 for z in (1.959964, -1.959964)]
    assert [b.value_lift_low, b.value_lift_high] == pytest.approx(ends)
    assert a.warning is b.warning is None
    assert set(rec.results("home", "click")["warning"]) == {"too little data"}
    show(*(("b", f"extra{n}", [], 0) for n in range(100)))
    assert set(rec.results("home")["warning"]) == {"lopsided split"}


def test_no_data_and_no_purchases_give_no_lift(rec, show):
    empty = rec.results("home")
    assert empty["users"].tolist() == [0, 0] and empty[["rate", "lift", "value"]].isna().all(
        axis=None
    )
    show(("a", "ada", ["tent"], 0), ("b", "bob", ["tent"], 0))
    rec.track("bob", "tent", "purchase", at=hour(1))
    assert (
        rec.results("home")["rate"].tolist() == [0, 1] and rec.results("home")["lift"].isna().all()
    )


def expected(sql):
    """Each variant's users, lists, buyers and value, from the two tables."""
    lists = sql(
        "SELECT user_id, variant, item_ids, shown_at FROM cfdb.impressions ORDER BY shown_at"
    )
    events = sql(
        "SELECT user_id, item_id, value, happened_at FROM cfdb.events WHERE kind = 'purchase'"
    )
    sums = {"a": [0, 0, 0, 0], "b": [0, 0, 0, 0]}
    for user in {row[0] for row in lists}:
        own = [row for row in lists if row[0] == user]
        values = [
            value
            for buyer, item, value, at in events
            if buyer == user
            and any(
                item in items and shown <= at <= shown + timedelta(1) for *_, items, shown in own
            )
        ]
        for place, more in enumerate([1, len(own), bool(values), sum(values)]):
            sums[own[0][1]][place] += more
    return [*sums["a"], *sums["b"]]


def test_results_are_exact_after_any_write_with_upkeep_and_without(rec, show, sql):
    rng = random.Random(1)

    def user():
        return f"u{rng.randrange(12)}"

    def traffic():
        show(
            *(
                (rng.choice("ab"), user(), rng.sample("pqrs", 2), rng.uniform(0, 99))
                for _ in range(12)
            )
        )

    def purchases():
        rec.track_many(
            (user(), rng.choice("pqrs"), "purchase", rng.randint(1, 9), hour(rng.uniform(0, 99)))
            for _ in range(40)
        )

    steps = [
        lambda: rec.forget(user()),
        lambda: rec.merge_users(user(), user()),
        lambda: sql("DELETE FROM cfdb.events WHERE value = 3"),
        lambda: sql("TRUNCATE cfdb.events"),
        lambda: sql("TRUNCATE cfdb.impressions"),
        lambda: sql("TRUNCATE cfdb.users"),
    ]
    for step in [each for last in steps for each in (traffic, purchases, last)]:
        step()
        for _ in ("logged", "tallied"):
            found = rec.results("home")
            found[["rate", "value"]] = (
                found[["rate", "value"]].mul(found["users"], axis=0).fillna(0)
            )
            assert found[COUNTED].to_numpy().ravel() == pytest.approx(expected(sql))
            assert sql("SELECT cfdb._wrong_tallies()") == []
            sql("UPDATE cfdb._tally_log SET logged_at = now() - interval '2 minutes'")
            rec.refresh()
            assert sql("TABLE cfdb._tally_log") == []
    assert sql("TABLE cfdb.impressions") == []


def test_a_first_large_load_of_events_is_attributed(rec, show, sql, monkeypatch):
    monkeypatch.setattr("cfdb.files.store_events.BULK_ROWS", 1)
    show(("a", "ada", ["tent"], 0))
    sql("SELECT cfdb._tally()")
    order = {"user_id": ["ada"], "item_id": "tent", "kind": "purchase", "happened_at": hour(1)}
    rec.load_events(pd.DataFrame(order), build=False)
    assert rec.results("home").loc[0, "rate"] == 1


def test_results_follow_a_merge_of_the_shown_item_into_the_bought_one(rec, show, sql):
    show(("a", "ada", ["tent (old)"], 0))
    rec.track("ada", "tent", "purchase", at=hour(1))
    for change, rate in [
        (lambda: None, 0),
        (lambda: rec.merge_items("tent (old)", "tent"), 1),
        (lambda: sql("DELETE FROM cfdb.item_aliases"), 0),
        (lambda: rec.merge_items("tent (old)", "tent"), 1),
        (lambda: sql("TRUNCATE cfdb.item_aliases"), 0),
    ]:
        change()
        assert rec.results("home").loc[0, "rate"] == rate
        sql("SELECT cfdb._tally()")


def test_check_finds_a_wrong_tally_and_build_repairs_it(rec, show, sql):
    show(("a", "ada", ["tent"], 0), ("b", "bob", ["tent"], 0))
    rec.track("ada", "tent", "purchase", at=hour(1))
    sql("SELECT cfdb._tally()")
    for damage in (
        "UPDATE cfdb._tallies SET value = 2 WHERE kind = 'purchase'",
        "DELETE FROM cfdb._tallies WHERE user_id = 'ada'",
        """SET session_replication_role = replica; DELETE FROM cfdb.impressions WHERE user_id = 'ada';
           RESET session_replication_role""",
    ):
        sql(damage)
        assert rec.check().problems == ["results: the tally is wrong for 'ada'"]
        rec.build(learn=False)
        assert rec.results("home")["value"].sum() == ("impressions" not in damage)
        assert rec.check().problems == []


def test_impressions_expire_and_are_forgotten(rec, show, sql):
    def named():
        tables = "impressions", "_tallies", "_tally_log"
        return {user for table in tables for (user,) in sql(f"SELECT user_id FROM cfdb.{table}")}

    show(("a", "old", ["tent"], -61 * 24), ("a", "ada", ["tent"], 0), ("b", "bob", ["tent"], 0))
    show(("b", "cy", ["tent"], 29 * 24))
    assert rec.status().needs_worker
    rec.refresh()
    assert named() == {"ada", "bob", "cy"} and rec.status().pending == 0
    rec.forget("ada")
    assert named() == {"bob", "cy"}
    rec.configure(impression_retention=7)
    rec.refresh()
    assert named() == {"cy"} and rec.results("home")["users"].tolist() == [0, 1]
