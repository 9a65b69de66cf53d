"""What events do to lists, from any client, with upkeep and without."""

import asyncio
import json
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pandas as pd
import psycopg
import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session

from cfdb import AsyncRecommender, Event, InvalidInput, Recommender
from cfdb.sources.registry import METHODS
from tests.serving.shops import assert_explained, ids

EVENTS = "SELECT user_id, item_id, kind, value, basket_id, event_id FROM cfdb.events ORDER BY seq"


def visits(users=80):
    """Campers and cooks look at their own dozen of items, and buy some."""
    rng = random.Random(0)
    return [
        (f"u{user}", f"{'cook' if user % 2 else 'camp'}{number}", kind)
        for user in range(users)
        for number in rng.sample(range(12), 6)
        for kind in rng.choice([["view"], ["view", "cart"], ["view", "purchase"]])
    ]


def shelves(rows):
    return {row[0][:4] for row in rows}


@pytest.fixture
def shop(rec):
    rec.track_many(visits())
    rec.refresh()
    return rec


@pytest.mark.parametrize("data", ["events", "events and ratings", "events and counts"])
def test_every_method_works_on_events(rec, data):
    rec.configure(feedback="implicit" if "counts" in data else "explicit")
    rec.track_many(visits())
    if data != "events":
        rec.rate_many([(f"u{user}", "book", 1 + user % 5) for user in range(0, 80, 7)])
    rec.build()
    rec.track("ada", "camp1")
    rec.track("ada", "camp2", "purchase")
    for method in METHODS[:-1]:
        rows = rec.recommend("ada", 5, method=method)
        assert (shelves(rows), rows[0].source) == ({"camp"}, method)
        assert_explained(rec, "ada", rows, method=method)
    assert shelves(rec.similar_items("cook3", 5)) == {"cook"}
    assert {int(user[1:]) % 2 for user, _ in rec.similar_users("ada")} == {0}
    assert len(rec.recommend("ada", 5, method="baseline")) == len(rec.trending(5)) == 5
    assert shelves(rec.recommend_for({"cook1": 1 if data == "events" else 5}, 5)) == {"cook"}
    assert rec.check().ok


def test_the_next_list_uses_an_event_from_any_client_with_no_upkeep(shop, sql):
    shop.build()
    shop.precompute()
    best = shop.recommend("u0", 1)[0].item_id
    sql("INSERT INTO cfdb.events (user_id, item_id, kind) VALUES ('u0', %s, 'purchase')", [best])
    assert best not in ids(shop.recommend("u0"))
    sql("INSERT INTO cfdb.events (user_id, item_id) VALUES ('ada', 'cook1')")
    assert shelves(shop.recommend("ada", 5)) == {"cook"}
    assert "ada" in set(shop.recommend_many()["user_id"])
    status = shop.status()
    assert (status.events, status.pending, status.needs_worker) == (len(visits()) + 2, 2, True)
    assert shop.check().ok


def test_a_first_few_events_need_no_upkeep(rec):
    for user, item in [("bob", "tent"), ("bob", "pegs"), ("ada", "tent")]:
        rec.track(user, item, "purchase")
    assert rec.recommend("ada")[0][::2] == ("pegs", "hybrid")
    assert rec.similar_items("tent")[0].id == "pegs"
    assert (rec.status().pending, rec.status().users) == (0, 2)


@pytest.mark.parametrize(
    ("events", "hidden"),
    [
        ([("view", 1), ("click", 1), ("cart", 1), ("wishlist", 1)], False),
        ([("like", 1)], True),
        ([("dislike", 1)], True),
        ([("purchase", 0)], False),
        ([("purchase", 3), ("return", 1)], True),
        ([("purchase", 3), ("return", 1), ("purchase", -2)], False),
        ([("purchase", 0.1), ("purchase", 0.2), ("return", -0.3)], False),
        ([("return", 1)], False),
    ],
)
@pytest.mark.parametrize("later_views", [0, 400])
def test_what_hides_an_item(shop, events, hidden, later_views):
    shop.track_many([("ada", "camp1", *event) for event in events])
    shop.track_many([("ada", "camp2")] * later_views)
    for options in ({}, {"method": "baseline"}, {"rank_by": "rating"}, {"among": ["camp1"]}):
        assert ("camp1" not in ids(shop.recommend("ada", 50, **options))) == hidden
    assert "camp1" in ids(shop.recommend("ada", 50, include_seen=True))


def test_a_bad_review_counts_against_a_purchase(shop, sql):
    shop.configure(scale=(1, 5))
    shop.track_many([("ada", "camp1", "purchase"), ("ada", "cook1", "view")])
    shop.refresh()
    assert shelves(shop.recommend("ada", 3, method="item")) == {"camp"}
    shop.rate("ada", "camp1", 1)
    assert shelves(shop.recommend("ada", 3)) == {"cook"}
    assert shop.explain("ada", "camp2", "item")[-1].contribution < 0
    assert shop.check().ok
    shop.unrate("ada", "camp1")
    assert shelves(shop.recommend("ada", 3, method="item")) == {"camp"}
    assert shop.check().ok


@pytest.mark.parametrize("method", ["hybrid", "item", "user", "linear"])
@pytest.mark.parametrize("events_first", [True, False])
def test_a_shops_first_review_is_out_of_five(rec, method, events_first):
    writes = [lambda: rec.track_many(visits()), lambda: rec.rate("ada", "camp0", 1)]
    for write in writes if events_first else reversed(writes):
        write()
    rec.build()
    rec.track("ada", "camp0", "purchase")
    assert shelves(rec.recommend("ada", 3, method=method)) == {"cook"}
    assert rec.check().ok


def test_statistics_and_predictions_use_ratings_alone(rec, sql):
    def answers():
        views = [sql(f"TABLE cfdb.{side}_stats ORDER BY 1") for side in ("global", "user", "item")]
        return views, rec.predict("u1", "camp2", "baseline"), rec.status().ratings

    rec.rate_many([("u1", "camp1", 2), ("u2", "camp1", 3), ("u2", "camp2", 1)])
    before = answers()
    rec.track_many(visits())
    assert answers() == before
    rec.build()
    assert answers() == before


def test_events_alone_predict_the_middle_of_five_stars(shop):
    assert shop.predict("u1", "camp1") == 3
    shop.rate("u2", "camp1", 4)
    assert shop.predict("u1", "camp1") == pytest.approx(4)


def test_kinds(shop, sql):
    shop.track("ada", "camp1", "snooze")
    assert shop.status().unknown_kinds == ["snooze"]
    assert shelves(shop.recommend("ada", 3)) == {"camp"}
    shop.refresh()
    shop.precompute()
    shop.put_kind("snooze", weight=-1)
    assert shop.explain("ada", "camp2")[-1][:2] == ("item", "camp1")
    assert shop.explain("ada", "camp2")[-1].contribution < 0
    shop.put_kind("snooze", hides=True)
    assert "camp1" not in ids(shop.recommend("ada", 50))
    assert sql("SELECT * FROM cfdb.kinds WHERE kind = 'snooze'") == [("snooze", -1, True)]
    shop.refresh()
    assert (shop.status().unknown_kinds, shop.check().problems) == ([], [])


def test_an_event_that_only_hides_outdates_a_stored_list(shop):
    shop.put_kind("owned", weight=0, hides=True)
    shop.precompute()
    best = shop.recommend("u0", 1, exclude=[row[1] for row in visits() if row[0] == "u0"])[
        0
    ].item_id
    shop.track("u0", best, "owned")
    shop.refresh()
    assert best not in ids(shop.recommend("u0"))


def test_retries_guests_and_the_order_of_arrival(rec, sql):
    rec.track("ada", "b", "purchase", 2, "2024-01-01", basket=1041, event_id=7)
    rec.track("ada", "b", "purchase", 2, "2024-01-01", basket=1041, event_id=7)
    rec.track_many([{"user": None, "item": "z", "basket": 9}, (7, "a", "cart", 1, 0, None, 7)])
    frame = pd.DataFrame({"item_id": ["y", "x"], "user_id": [17850, None], "value": [None, 3]})
    rec.track_many(frame)
    assert sql(EVENTS) == [
        ("ada", "b", "purchase", 2, "1041", "7"),
        (None, "z", "view", 1, "9", None),
        ("17850", "y", "view", 1, None, None),
        (None, "x", "view", 3, None, None),
    ]
    assert (rec.status().users, rec.status().items) == (2, 4)


def test_guests_baskets_make_an_item_trend(shop):
    shop.track_many([(None, "fad", "purchase", 1, None, basket) for basket in range(70)])
    shop.track_many([("bot", "junk")] * 200)
    shop.refresh()
    assert ids(shop.trending(1)) == ["fad"]


@pytest.mark.parametrize(
    "bad",
    [
        {"user": ""},
        {"item": "x" * 513},
        {"kind": ""},
        {"value": float("nan")},
        {"value": 1e-200},
        {"at": datetime.max},
        {"basket": ""},
    ],
)
def test_a_bad_event_is_refused_and_the_transaction_goes_on(connect, sql, bad):
    connection = connect(autocommit=False)
    rec, event = Recommender(connection), {"user": "ada", "item": "tent"}
    rec.track(**event)
    with pytest.raises(InvalidInput):
        rec.track(**event | bad)
    with pytest.raises(InvalidInput):
        rec.track_many([event, event | bad])
    connection.commit()
    assert len(sql(EVENTS)) == 1
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        sql("UPDATE cfdb.events SET happened_at = 'infinity'")


def test_a_visitors_events_join_their_account(shop, sql):
    shop.track("cookie", "cook1", "purchase", event_id="once")
    shop.refresh()
    shop.merge_users("cookie", "ada")
    rows = shop.recommend("ada", 5)
    assert (shelves(rows), "cook1" in ids(rows)) == ({"cook"}, False)
    assert sql("SELECT user_id FROM cfdb.events WHERE event_id = 'once'") == [("ada",)]
    shop.refresh()
    assert shop.check().ok


def test_a_forgotten_person_leaves_no_row_and_no_vote(shop, sql, connect):
    shop.track_many([("Zed", name, "purchase") for name in ("secret", "camp1", "camp2")])
    shop.track_many([("ada", name, "purchase") for name in ("camp1", "camp2")])
    shop.build()
    assert shop.explain("ada", "secret", "user", neighbors=True)[0].via == "Zed"
    holder = connect(autocommit=False)
    holder.execute("SELECT cfdb.refresh()")
    sql("SELECT cfdb.forget('Zed')")
    assert "Zed" not in [row.via for row in shop.explain("ada", "secret", "user", neighbors=True)]
    holder.commit()
    shop.forget("Zed")
    for (table,) in sql("SELECT tablename FROM pg_tables WHERE schemaname = 'cfdb'"):
        assert sql(f"SELECT count(*) FROM cfdb.{table} t WHERE t::text LIKE '%Zed%'") == [(0,)], (
            table
        )


def test_retention_drops_old_events_and_what_they_implied(shop, sql):
    shop.track("ada", "camp1", "purchase", at=datetime.now(UTC) - timedelta(days=40))
    shop.refresh()
    shop.configure(event_retention=30)
    assert shop.status().needs_worker
    shop.refresh()
    assert (shop.status().events, shop.similar_users("ada")) == (len(visits()), [])
    assert shop.check().ok


def test_check_finds_and_build_repairs_events_written_with_triggers_off(shop, sql):
    sql("""SET session_replication_role = replica; DELETE FROM cfdb.events WHERE user_id = 'u1';
           RESET session_replication_role""")
    assert "u1" in str(shop.check().problems)
    shop.build(learn=False)
    assert (shop.check().problems, shop.similar_users("u1")) == ([], [])


@pytest.mark.parametrize("table", ["events", "ratings"])
def test_one_id_with_a_huge_history_is_set_aside_and_still_served(shop, sql, table):
    extra = "kind" if table == "events" else "rating"
    sql(f"""INSERT INTO cfdb.{table} (user_id, item_id, {extra})
            SELECT 'guest', item, {"'purchase'" if table == "events" else 5}
            FROM (SELECT 'camp1' UNION ALL SELECT 'a' || generate_series(1, 10050)) items (item)""")
    shop.refresh()
    assert shop.status().set_aside == 1
    assert sql("SELECT count(DISTINCT item_id) FROM cfdb.item_neighbors") == [(24,)]
    offered = ids(shop.recommend("guest", 30))
    assert (len(offered), "camp1" in offered) == (23, False)


def test_the_catalog_keeps_descriptions_and_attributes(rec, sql):
    rec.put_item("tent", description="Sleeps two", attributes={"price": 99.5, "brand": "acme"})
    rec.put_item("tent", "Tent")
    rec.put_item("tipi", attributes={"price": 120})
    rec.merge_items("tent", "tipi")
    assert sql("SELECT title, description, attributes FROM cfdb.items") == [
        ("Tent", "Sleeps two", {"price": 120, "brand": "acme"})
    ]
    for attributes in ([1], {"price": float("nan")}):
        with pytest.raises(InvalidInput, match="attributes"):
            rec.put_item("tent", attributes=attributes)


def test_the_orm_async_calls_and_the_command_line(cfdb_url, connect, sql):
    engine = sa.create_engine("postgresql+psycopg://", creator=lambda: connect(autocommit=False))
    with Session(engine) as session, session.begin():
        session.add_all([Event(user_id="ada", item_id=name) for name in "ab"])

    async def track():
        async with AsyncRecommender(cfdb_url) as rec:
            await rec.track("ada", "c", "cart")
            await rec.track_many([("ada", "d")])

    def command(*words):
        line = [sys.executable, "-m", "cfdb", "--url", cfdb_url, *words]
        return subprocess.run(line, check=True, capture_output=True, text=True).stdout

    asyncio.run(track())
    command("track", "", "e", "purchase", "--value", "-1", "--basket", "7")
    assert [row[:4] for row in sql(EVENTS)] == [
        ("ada", "a", "view", 1),
        ("ada", "b", "view", 1),
        ("ada", "c", "cart", 1),
        ("ada", "d", "view", 1),
        (None, "e", "purchase", -1),
    ]
    assert json.loads(command("status", "--format", "json"))["events"] == 5


def test_status_does_not_read_every_event(rec, sql, connect):
    rec.track_many((f"u{number % 5}", f"i{number % 7}") for number in range(2000))
    rec.refresh()
    sql("ANALYZE cfdb.events")
    connection = connect(autocommit=False)
    assert connection.execute("SELECT events, pending FROM cfdb.status").fetchone() == (2000, 0)
    read = (
        "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'events'"
    )
    assert connection.execute(read).fetchone()[0] < 10
