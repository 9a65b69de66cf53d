"""One wrong value or time changes nothing for the other rows."""

from datetime import UTC, datetime, timedelta

import pandas as pd
import psycopg
import pytest

from cfdb import InvalidInput
from tests.operations.shop import ratings, some_ratings
from tests.serving.shops import day, ids, item

USERS = [f"u{number}" for number in range(12)]


def lists(rec, **options):
    return [ids(rec.recommend(user, exclude=["odd"], **options)) for user in [*USERS, "stranger"]]


def share_kept(before, after):
    """One more like moves popularity a little, and with it near-ties."""
    kept = sum(len(set(old) & set(new)) for old, new in zip(before, after, strict=True))
    return kept / sum(map(len, before))


@pytest.mark.parametrize("stray", [45, 10, 7, -1, -30, 1e9])
def test_a_stray_rating_leaves_lists_and_predictions_alone(open_shop, stray):
    rec = open_shop().rec
    pairs = [(user, item(1)) for user in USERS]
    rec.rate("typo", "odd", 3, day(0))
    before, predicted = lists(rec), rec.predict_many(pairs)
    rec.rate("typo", "odd", stray, day(0))
    assert share_kept(before, lists(rec)) > 0.97
    rec.refresh()
    assert share_kept(before, lists(rec)) > 0.97
    assert rec.predict_many(pairs) == pytest.approx(predicted, abs=0.01)
    assert rec.status().stray_ratings == 1
    assert rec.check().ok


@pytest.mark.parametrize("method", ["baseline", "hybrid", "user", "item"])
def test_a_date_typed_as_a_rating_spoils_no_prediction(open_shop, method):
    rec = open_shop().rec
    rec.rate("u0", item(1), 5)
    pairs = [(user, name) for user in USERS[1:] for name in (item(2), item(3))]
    rec.refresh()
    before = rec.predict_many(pairs, method)
    rec.rate("u0", item(1), 20240115)
    rec.refresh()
    # That user and that item do lose their neighbors, which others may have been.
    assert abs(rec.predict_many(pairs, method) - before).mean() < (
        0.01 if method == "baseline" else 0.2
    )


def test_a_stray_in_a_young_table(rec):
    rec.rate_many(
        [(user, film, 5) for user in "abc" for film in ("dune", "heat")]
        + [("a", "cats", 1), ("d", "dune", 4), ("e", "jaws", 45)]
    )
    assert rec.recommend("d")[0][::2] == ("heat", "hybrid")


def test_a_value_that_many_give_widens_the_scale(rec):
    rec.rate_many([*some_ratings(), ("u0", "epic", 10)])
    assert rec.status().stray_ratings == 1
    rec.rate_many([(f"fan{number}", "epic", 10) for number in range(40)])
    assert rec.status().stray_ratings == 0
    assert rec.predict("fan0", "epic") > 5


@pytest.mark.slow
def test_a_stray_rating_keeps_movielens_lists(rec, shared_data):
    rec.load(shared_data / "ml-latest-small" / "ratings.csv")
    users = range(1, 611, 6)
    before = rec.recommend_many(users)
    rec.rate(1, 4, 45)
    rec.build()
    kept = before.merge(rec.recommend_many(users), on=["user_id", "item_id"])
    assert len(kept) >= 0.85 * len(before)


@pytest.mark.parametrize("ahead", [timedelta(hours=9), timedelta(days=26_000)])
def test_a_write_with_no_time_always_stands(rec, sql, ahead):
    future = datetime.now(UTC) + ahead
    rec.rate_many([("a", name, 5, future) for name in "xy"])
    rec.rate("a", "x", 1)
    rec.rate_many([("a", "y", 1), ("a", "z", 5, future), ("a", "z", 1)])
    rec.rate("a", "w", 5, future)
    rec.rate("a", "w", 1, datetime.now(UTC))
    assert ratings(sql) == {("a", name): 1 for name in "wxyz"}


@pytest.mark.parametrize("moment", ["2099-01-01", 0, "0001-06-01", "1925-01-01"])
def test_a_stray_time_changes_no_other_row(open_shop, moment):
    shop = open_shop()
    rec = shop.rec
    rec.configure(half_life=30)
    rec.rate("u1", "odd", 1, day(100))
    before = lists(rec), lists(rec, freshness=0.5)
    shop.connection.execute(f"DELETE FROM {rec.schema}.ratings WHERE item_id = 'odd'")
    rec.rate("u1", "odd", 1, moment)
    assert (lists(rec), lists(rec, freshness=0.5)) == before


def test_an_item_does_not_date_from_a_missing_or_future_time(rec, sql):
    rec.rate_many([("a", "x", 5, 0), ("b", "x", 5, "2020-01-01"), ("a", "y", 5, "2099-01-01")])
    dates = "SELECT extract(year FROM created_at AT TIME ZONE 'UTC'), created_at <= now() FROM cfdb.items"
    [x, y] = sql(dates + " ORDER BY item_id")
    assert (x, y[1]) == ((2020, True), True)


@pytest.mark.parametrize("moment", ["infinity", "-infinity", "10000-01-01", "0044-03-15 BC"])
def test_impossible_times_are_refused(rec, sql, moment):
    for call in (
        "SELECT cfdb.rate('a', 'x', 5, %s)",
        "SELECT cfdb.rate_many('{a}', '{x}', '{5}', ARRAY[%s::timestamptz])",
        "SELECT cfdb.put_item('x', created_at => %s)",
    ):
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="years 1 to 9999"):
            sql(call, [moment])
    with pytest.raises(psycopg.errors.CheckViolation):
        sql("INSERT INTO cfdb.ratings VALUES ('a', 'x', 5, %s)", [moment])
    with pytest.raises(InvalidInput):
        rec.rate("a", "x", 5, datetime.max)


@pytest.mark.parametrize("catalog_first", [True, False])
def test_items_date_alike_whether_catalog_or_ratings_come_first(rec, sql, catalog_first):
    catalog = pd.DataFrame({"item_id": ["x", "y"], "created_at": [None, "2022-06-01"]})
    steps = [
        lambda: rec.load_items(catalog),
        lambda: rec.rate_many([("a", name, 5, "2020-06-01") for name in "xy"]),
    ]
    for step in steps if catalog_first else reversed(steps):
        step()
    years = sql("SELECT extract(year FROM created_at) FROM cfdb.items ORDER BY item_id")
    assert years == [(2020,), (2022,)]


def test_a_count_of_nothing_hides_nothing(rec, sql):
    rec.configure(feedback="implicit")
    rec.rate_many([("b", name, 1) for name in "vwxyz"] + [("a", "v", 1), ("a", "z", 4)])
    rec.record("a", "w", 0)
    assert ("a", "w") not in ratings(sql)
    rec.rate("a", "x", 0)
    rec.rate_many([("a", "z", 0)])
    sql("INSERT INTO cfdb.ratings VALUES ('a', 'y', 0)")
    assert sorted(ids(rec.recommend("a"))) == list("wxyz")
    assert sorted(ids(rec.recommend_for({"v": 1, "w": 0}))) == list("wxyz")


def test_a_return_takes_from_a_count(rec, sql):
    rec.configure(feedback="implicit")
    for name, counts in {
        "mug": [3, -1],
        "pot": [1, -5],
        "jug": [-1],
        "tea": [0.1, 0.2, -0.3],
    }.items():
        for count in counts:
            rec.record("ann", name, count)
    rec.rate_many([("bob", "mug", 3), ("bob", "mug", -1)])
    assert ratings(sql) == {("ann", "mug"): 2, ("bob", "mug"): 2}
