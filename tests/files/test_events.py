"""Logs and order exports as their systems write them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pandas as pd
import pytest

from cfdb import InvalidInput
from cfdb.files import store_events
from cfdb.files.events import read_events

STORED = (
    "SELECT user_id, item_id, kind, value, basket_id FROM cfdb.events ORDER BY happened_at, seq"
)
WHOLE = STORED.replace("basket_id", "basket_id, happened_at, event_id")
AT = datetime(2024, 3, 25, 10)
SOURCES = {
    "retailrocket": (
        "timestamp,visitorid,event,itemid,transactionid\n1711360800000,7,addtocart,1,\n"
        "1711360800000,7,transaction,1,40.0\n1711360800000,7,transaction,2,40.0\n",
        [("7", "1", "cart", 1, None), ("7", "1", "purchase", 1, "40"), ("7", "2", "purchase", 1, "40")],
    ),
    "rees46": (
        "event_time,event_type,product_id,category_id,price,user_id,user_session\n"
        "2024-03-25 10:00:00 UTC,view,1,5,2.5,7,s\n2024-03-25 10:00:00 UTC,remove_from_cart,1,5,2.5,7,\n",
        [("7", "1", "view", 1, "s"), ("7", "1", "remove_from_cart", 1, None)],
    ),
    "online retail": (
        "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country\n"
        "5,85A,MUG,6,3/25/2024 10:00,2.55,17850.0,UK\n6,85A,MUG,1,3/25/2024 10:00,2.55,,UK\n"
        "C7,85A,MUG,-2,3/25/2024 10:00,2.55,17850.0,UK\n",
        [("17850", "85A", "purchase", 6, "5"), (None, "85A", "purchase", 1, "6"),
         ("17850", "85A", "purchase", -2, "C7")],
    ),
    "shopify": (
        "Name,Email,Financial Status,Paid at,Currency,Total,Created at,Lineitem quantity,"
        "Lineitem name,Lineitem sku,Billing Name,Cancelled at,Id\n"
        "#1,a@b.c,paid,2024-03-26,EUR,9,2024-03-25 11:00:00 +0100,2,Mug,M,Ann,,81\n#1,,,,,,,1,Pot,P,,,\n"
        "#2,d@b.c,paid,,EUR,9,2024-03-25 11:00:00 +0100,1,Mug,M,Di,2024-03-27,82\n#2,,,,,,,1,Pot,P,,,\n",
        [("a@b.c", "M", "purchase", 2, "#1"), ("a@b.c", "P", "purchase", 1, "#1")],
    ),
    "woocommerce": (
        "Order Number,Order Status,Order Date,Customer User ID,Email (Billing),SKU,Item #,Item Name,"
        "Quantity (- Refund)\n1,Completed,2024-03-25 10:00,4,a@b.c,M,1,Mug,2\n"
        "2,Processing,2024-03-25 10:00,0,d@b.c,P,1,Pot,1\n3,wc-failed,2024-03-25 10:00,4,a@b.c,P,1,Pot,1\n",
        [("4", "M", "purchase", 2, "1"), (None, "P", "purchase", 1, "2")],
    ),
    "ga4": (
        "event_date,event_timestamp,event_name,user_id,user_pseudo_id,item_id,quantity,transaction_id\n"
        "20240325,1711360800000000,session_start,,1.20,,,\n"
        "20240325,1711360800000000,view_item,,1.20,M,0,(not set)\n"
        "20240325,1711360800000000,view_item,,1.20,(not set),,\n"
        "20240325,1711360800000000,add_to_cart,,1.20,M,2,(not set)\n",
        [("1.20", "M", "view", 1, None), ("1.20", "M", "cart", 2, None)],
    ),
    "personalize": (
        "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\n7,1,1711360800,Click,\n7,1,1711360800,watch,0.5\n",
        [("7", "1", "click", 1, None), ("7", "1", "watch", 0.5, None)],
    ),
    "taobao": (
        "7,1,55,pv,1711360800\n7,1,55,fav,1711360800\n7,2,55,buy,1711360800\n",
        [("7", "1", "view", 1, None), ("7", "1", "like", 1, None), ("7", "2", "purchase", 1, None)],
    ),
}  # fmt: skip


def rows(events):
    user, item, kind, basket, _ = (
        [distinct[code].as_py() if code >= 0 else None for code in codes]
        for distinct, codes in events.ids.values()
    )
    return list(zip(user, item, kind, events.values.tolist(), basket, strict=True))


@pytest.mark.parametrize("system", SOURCES)
def test_reads_what_systems_write(saved, system):
    text, expected = SOURCES[system]
    events = read_events(saved(text))
    assert rows(events) == expected
    assert set(events.times.tolist()) == {AT}
    assert events.report.read == len(expected) + sum(events.report.skipped_for.values())


def test_reads_kinds_as_told(saved):
    assert rows(read_events(saved("user,item\na,x\n"), kind="buy")) == [
        ("a", "x", "purchase", 1, None)
    ]
    coded = saved("user,item,how\na,x,4\na,x,buy\n")
    events = read_events(coded, ["buy"], kind="how", kinds={4: "cart"})
    assert events.report.kinds == {"cart": 1, "buy": 1}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("user,item,timestamp\na,x,1711360800\n", {}, "--kind"),
        ("user,item,transactionid\na,x,\na,y,1\na,x,1\n", {}, "--kind"),
        ("user,item,event\na,x,view\n", {"kind": "evnt"}, "no column 'evnt'"),
        ("user,item,event\na,x,view\n", {"kind": "purchase"}, "other kinds"),
        ("user,item,behavior_type\na,x,4\n", {}, "row 2.*--kinds"),
        ("user,item,event\na,x,view\na,y,\n", {}, "row 3.*not a kind"),
        ("user,item,event\na,x,view\na,,view\n", {}, "row 3.*--missing"),
        ("kunde,sku,order_id\na,x,1\n", {}, "--user"),
        ("user,item,event,wann\na,x,view,2024-03-25\n", {}, "--at"),
        ("user,item,event,quantity\na,x,buy,inf\n", {}, "row 2.*--value"),
        ("user,item,event,event_id\na,x,buy,1\na,y,buy,1\n", {}, "row 3.*different event"),
    ],
)
def test_asks_rather_than_guesses(saved, text, options, message):
    with pytest.raises(InvalidInput, match=message):
        read_events(saved(text), **options)


@pytest.mark.parametrize("extra", [{}, {"at": AT}, {"event_id": list("12345")}])
@pytest.mark.parametrize("bulk_rows", [1, 100])
def test_a_source_adds_only_what_is_new(rec, sql, monkeypatch, extra, bulk_rows):
    monkeypatch.setattr(store_events, "BULK_ROWS", bulk_rows)
    log = pd.DataFrame({"user": ["b", "b", None, "b", "a"], "item": list("yyxyx"), **extra})
    indexes = sql("SELECT indexdef FROM pg_indexes WHERE tablename = 'events' ORDER BY 1")
    added = [rec.load_events(part, False, kind="view").added for part in (log[:3], log, log[2:])]
    assert added == [3, 2, 0]
    assert [row[:2] for row in sql(STORED)] == [
        ("b", "y"),
        ("b", "y"),
        (None, "x"),
        ("b", "y"),
        ("a", "x"),
    ]
    assert sql("SELECT indexdef FROM pg_indexes WHERE tablename = 'events' ORDER BY 1") == indexes
    rec.merge_items("y", "z")
    assert rec.load_events(log, False, kind="view").skipped_for == {"already stored": 5}
    rec.merge_users("b", "c")
    rec.merge_users("c", "account")
    assert rec.load_events(log, False, kind="view").added == 0
    rec.forget("account")
    assert rec.load_events(log, False, kind="view").added == 3
    rec.refresh()
    assert {row[1] for row in sql(STORED)} == {"x", "z"}
    assert rec.check().ok


def test_a_first_large_load_derives_what_the_fold_would(rec, sql, monkeypatch):
    monkeypatch.setattr(store_events, "BULK_ROWS", 1)
    rec.rate("a", "x", 2, at=1e9)
    rec.put_item("y", title="Listed today")
    rows = [("a", "x", "view", 1.1e9), ("a", "y", "cart", 1.2e9), (None, "z", "purchase", 1.3e9)]
    rows += [("b", "y", "view", 1.5e9), ("b", "y", "purchase", 1.4e9), ("c", "w", "return", 1.6e9)]
    listed = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'cfdb' ORDER BY 1"
    indexes = sql(listed)
    rec.load_events(pd.DataFrame(rows, columns=["user", "item", "kind", "at"]), build=False)
    assert sql(listed) == indexes
    assert sql("SELECT user_id, item_id FROM cfdb._implied_ratings") == [("a", "y"), ("b", "y")]
    dates = "SELECT {0}_id, date_part('epoch', created_at) FROM cfdb.{0}s"
    assert dict(sql(dates.format("user"))) == {"a": 1e9, "b": 1.4e9, "c": 1.6e9}
    assert dict(sql(dates.format("item"))) == {"x": 1e9, "y": 1.2e9, "z": 1.3e9, "w": 1.6e9}
    assert rec.status().events == 6
    rec.refresh()
    assert rec.check().ok


def test_loads_at_the_same_time_store_a_source_once(rec):
    log = pd.DataFrame({"user": range(500), "item": "x", "kind": "view", "at": AT})
    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(lambda _: rec.load_events(log, False).added, range(3))) == 500


def test_exports_load_back_the_same(rec, sql, tmp_path):
    rec.track("007", "=x", "buy", value=0.1 + 0.2, at=AT.replace(tzinfo=UTC), event_id="e")
    for user, value in ("b", 0), (None, -2), ("a", 1), ("a", 1):
        rec.track(user, "y", "4", value=value, at=AT.replace(tzinfo=UTC), basket="-1a")
    before = sql(WHOLE)
    for extension in ("csv", "parquet", "jsonl", "xlsx"):
        path = tmp_path / f"events.{extension}"
        assert rec.export_events(path) == 5
        assert rec.load_events(path, False).added == 0
        sql("DELETE FROM cfdb.events")
        rec.load_events(path, False)
        assert sql(WHOLE) == before


def test_the_command_loads_and_builds(rec, cfdb_url, saved):
    path = saved("user,item,action\na,x,4\nb,x,4\nb,y,4\n")
    words = ["--url", cfdb_url, "load-events", path, "--kinds", "4=purchase"]
    subprocess.run([sys.executable, "-m", "cfdb", *words], capture_output=True, check=True)
    assert [each.item_id for each in rec.recommend("a")] == ["y"]


def test_the_log_of_a_new_period_is_appended(rec, sql, monkeypatch):
    monkeypatch.setattr(store_events, "BULK_ROWS", 1)
    rec.track("a", "x")
    rec.merge_items("y", "z")
    log = pd.DataFrame({"user": "b", "item": ["y", "x"], "kind": "view", "at": AT})
    assert [rec.load_events(log, False).added for _ in range(2)] == [2, 0]
    assert [row[:2] for row in sql(STORED)] == [("b", "z"), ("b", "x"), ("a", "x")]
    assert rec.check().ok
