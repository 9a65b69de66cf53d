"""Bad input names its row or argument, and changes nothing."""

import enum
import itertools
import threading
import traceback
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import psycopg
import pytest
from sqlalchemy import URL, create_engine

from cfdb import CfdbError, InvalidInput, Recommender, SchemaMismatch
from cfdb.db.targets import connection_arguments
from cfdb.limits import MAX_ID_BYTES, MAX_LIST, MAX_NEIGHBORS, MAX_RESULTS

NAN, INFINITY = float("nan"), float("inf")
IDS = ["", "x" * (MAX_ID_BYTES + 1), "é" * MAX_ID_BYTES, "a\0b", "\ud800", None, 1.5, True, b"a"]
IDS += [np.True_, ["a"], 10**5000, pd.NA]
RATINGS = [NAN, INFINITY, -INFINITY, 6, 0, None, "5", 10**400, Decimal("sNaN"), np.float32(NAN), 1j]
TIMES = ["yesterday", NAN, 1e30, True, pd.NaT, np.datetime64("NaT"), []]
OPTIONS = {
    "n": [-1, MAX_RESULTS + 1, 2**40, 1.5, "3", True, None],
    "k": [0, -1, MAX_NEIGHBORS + 1],
    "method": ["magic", 3, ""],
    "rank_by": ["luck"],
    "offset": [-1, MAX_LIST + 1],
    "freshness": [NAN, 2],
    "diversity": [-0.1, "a"],
    "include_seen": ["no", 2, np.array([1, 0]), pd.NA],
    "tags": ["scifi", [1], ["\0"]],
    "among": ["dune", [""], [None], np.array(3), range(MAX_LIST + 1)],
    "exclude": [7, itertools.count()],
    "colour": ["red"],
}
SETTINGS = {
    "k": [0, MAX_NEIGHBORS + 1, "many", 1.5, True],
    "similarity": ["magic", 3, "a\0", "\ud800"],
    "shrinkage": [-1, NAN, object()],
    "scale": [(5, 1), (1,), "wide", (1, INFINITY), (2, 3)],
    "feedback": ["implicit", "loud"],
    "colour": [1],
    "self": [1],
}


def cases():
    """What the message must name, the method and its arguments."""
    for bad in IDS:
        yield "user_id", "rate", (bad, "dune", 3), {}
        yield "item_id", "rate", ("ada", bad, 3), {}
        yield "user of row 2", "rate_many", ([("a", "b", 3), (bad, "b", 3)],), {}
        yield "item_id", "predict", ("ada", bad), {}
        yield "item_id", "dismiss", ("ada", bad), {}
        yield "source", "merge_users", (bad, "ada"), {}
        yield "into", "merge_items", ("dune", bad), {}
        for method in ("recommend", "similar_users", "forget", "trust"):
            yield "user_id", method, (bad,), {}
        for method in ("similar_items", "put_item", "delete_item"):
            yield "item_id", method, (bad,), {}
    for bad in RATINGS:
        yield "rating", "rate", ("ada", "dune", bad), {}
        yield "rating of row 2", "rate_many", ([("a", "b", 3), ("a", "c", bad)],), {}
        yield "rating", "recommend_for", ({"dune": bad},), {}
    for bad in TIMES:
        yield "time of row 1", "rate_many", ([("a", "b", 3, bad)],), {}
    for bad in (("a", "b"), "abc", 5, {"a": 1, "b": 2, "c": 3}):
        yield "Row 2", "rate_many", ([("a", "b", 3), bad],), {}
    for name, values in OPTIONS.items():
        yield from ((rf"\b{name}\b", "recommend", ("ada",), {name: bad}) for bad in values)
    for name, values in SETTINGS.items():
        yield from ((rf"\b{name}\b", "configure", (), {name: bad}) for bad in values)
    for name, bad in [("title", 5), ("title", "\udc80"), ("weight", NAN), ("available", "no")]:
        yield name, "put_item", ("dune",), {name: bad}
    yield "limit", "rate_many", (itertools.repeat(("a", "b", 3)),), {}
    yield "method", "predict", ("ada", "dune", "linear"), {}
    yield "explicit", "record", ("ada", "dune"), {}
    yield "mode", "load", ("ratings.csv",), {"mode": "merge"}
    yield "URL", "run_worker", (threading.Event(),), {}


def contents(connection):
    tables = "ratings", "users", "items", "dismissals", "settings", "global_stats"
    return [sorted(connection.execute(f"TABLE cfdb.{name}"), key=repr) for name in tables]


def test_python_calls(films, connect, subtests):
    films.configure(scale=(1, 5))
    connection = connect(autocommit=False)
    rec, before = Recommender(connection), contents(connection)
    for place, (named, method, arguments, options) in enumerate(cases()):
        with subtests.test(f"{place}: {method}, {named}"), pytest.raises(InvalidInput, match=named):
            getattr(rec, method)(*arguments, **options)
    assert contents(connection) == before


def test_sql(films, connect, subtests):
    films.configure(scale=(1, 5))
    connection = connect()
    before = contents(connection)
    insert = "INSERT INTO cfdb.ratings (user_id, item_id, rating) VALUES ('a', 'b', 3), "
    for named, statement in [
        *(("rating", f"{insert} ('a', 'c', {bad})") for bad in ("'NaN'", "'-inf'", 6, "NULL")),
        *(
            ("rating", f"SELECT cfdb.rate('a', 'c', {bad})")
            for bad in ("'NaN'", "'inf'", 6, "NULL")
        ),
        ("user_id", f"{insert} ('', 'c', 3)"),
        ("item_id", f"{insert} ('a', repeat('x', 513), 3)"),
        ("rating", "UPDATE cfdb.ratings SET rating = rating + 1"),
        ("row 2", "SELECT cfdb.rate_many('{a,b}', '{x,y}', '{3}')"),
        (
            "limit",
            f"SELECT cfdb.recommend('a', among => array_fill('x'::text, '{{{MAX_LIST + 1}}}'))",
        ),
        ("user_id", "SELECT cfdb.recommend(NULL::text)"),
        ("n must", "SELECT cfdb.recommend('ada', NULL)"),
        ("n must", "SELECT cfdb.similar_items('dune', -1)"),
        ("method", "SELECT cfdb.predict('ada', 'dune', 'magic')"),
        ("rating", "SELECT cfdb.recommend_for('{dune,heat}', '{5}')"),
    ]:
        refusal = psycopg.DataError, psycopg.IntegrityError
        with subtests.test(statement), pytest.raises(refusal, match=named):
            connection.execute(statement)
    assert contents(connection) == before


def test_the_types_that_programs_really_hold_are_taken(rec):
    class Film(str, enum.Enum):  # noqa: UP042
        DUNE = "dune"

    moment = datetime(2020, 1, 2, tzinfo=UTC)
    rec.rate(np.int64(7), Film.DUNE, np.float32(4.5), np.datetime64("2020-01-02", "ns"))
    rec.rate(UUID(int=1), np.str_("007"), np.True_, moment.date())
    rec.rate("x" * MAX_ID_BYTES, 7, Decimal("0.1"), np.int64(moment.timestamp()))
    rec.rate_many(np.array([[8, 9, 3, moment.timestamp()]], int))
    rec.put_item("dune", tags=np.array(["a"]), available=np.True_)
    rec.configure(k=np.int32(3), shilling_defense=np.False_, scale=np.array([0, 5]))
    with rec._link() as link:
        assert link.rows("SELECT * FROM cfdb.ratings ORDER BY rating") == [
            ("x" * MAX_ID_BYTES, "7", 0.1, moment),
            (str(UUID(int=1)), "007", 1, moment),
            ("8", "9", 3, moment),
            ("7", "dune", 4.5, moment),
        ]
    found = rec.recommend(7, np.int8(1), include_seen=np.True_, tags={"a"})
    assert [row.item_id for row in found] == ["dune"]


def test_targets_and_schemas(cfdb_url, monkeypatch):
    monkeypatch.delenv("CFDB_URL", raising=False)
    for target in (None, "", 5, "shop.db", "mysql://a/b", create_engine("sqlite://")):
        with pytest.raises(InvalidInput):
            Recommender(target)
    for schema in ("", 'a"b', "x" * 64, None):
        with pytest.raises(InvalidInput, match="schema"):
            Recommender(cfdb_url, schema)
    with Recommender(cfdb_url, "absent") as rec, pytest.raises(SchemaMismatch, match="migrate"):
        rec.recommend("ada")


def test_a_sqlalchemy_url_keeps_its_special_characters():
    query = {"options": "-c a=b"}
    url = URL.create("postgresql+psycopg2", "a b", "p @/+%", "db", 1, "my shop", query)
    expected = {"user": "a b", "password": "p @/+%", "host": "db", "dbname": "my shop", **query}
    assert expected.items() <= connection_arguments(url).items()


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://app:{secret}@/shop?host={folder}",
        "postgresql://app:{secret}%zz@/shop?host={folder}",
        "postgresql://app:a@{secret}@/shop?host={folder}",
        "postgresql://app:{secret}/a@/shop?host={folder}",
        "postgres//app:{secret}@/shop?host={folder}",
        "host={folder} password={secret}",
        "host={folder} password=a {secret}",
    ],
)
def test_no_error_shows_the_password(form, tmp_path_factory, command):
    secret = "hunter" + "2"
    url = form.format(secret=secret, folder=tmp_path_factory.mktemp("no-server"))
    with pytest.raises(CfdbError) as caught:
        Recommender(url).status()
    assert secret not in "".join(traceback.format_exception(caught.value))
    status, output, errors = command("--url", url, "status")
    assert status == 1
    assert secret not in output + errors
