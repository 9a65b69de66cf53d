"""A rating commits or rolls back with the caller's transaction."""

from contextlib import closing

import django
import pytest
from django.conf import settings
from django.db import connection, transaction
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from sqlalchemy import text
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from cfdb import CfdbError, InvalidInput, Rating, Recommender, Unavailable


@pytest.fixture(params=["psycopg", "Connection", "Session", "scoped_session"])
def caller(request, engine, connect):
    open_one = {
        "psycopg": lambda: connect(autocommit=False, row_factory=dict_row),
        "Connection": engine.connect,
        "Session": lambda: Session(engine),
        "scoped_session": lambda: scoped_session(sessionmaker(engine)),
    }[request.param]
    with closing(open_one()) as opened:
        yield opened


def test_a_rating_follows_the_callers_transaction(caller, stored):
    with Recommender(caller) as rec:
        rec.rate("ada", "undone", 5)
        caller.rollback()
        rec.rate("ada", "dune", 5)
        with pytest.raises(InvalidInput, match="rating"):
            rec.rate("ada", "bad", float("nan"))
        rec.rate("ada", "heat", 4)
        assert [row.item_id for row in rec.recommend("bob")] == ["dune", "heat"]
    assert stored() == []
    caller.commit()
    assert stored() == ["dune", "heat"]


def test_a_sessions_unflushed_objects_and_savepoints_count(engine, stored):
    with Session(engine) as session, session.begin():
        rec = Recommender(session)
        session.add(Rating(user_id="ada", item_id="dune", rating=5))
        assert rec.status().ratings == 1
        savepoint = session.begin_nested()
        rec.rate("ada", "undone", 1)
        savepoint.rollback()
    assert stored() == ["dune"]


def test_an_engines_connections_come_back_as_they_were(engine, stored):
    Recommender(engine).rate("ada", "dune", 5)
    with engine.connect() as reused:
        reused.execute(text("DELETE FROM cfdb.ratings"))
    assert stored() == ["dune"]


def test_a_closed_connection_is_unavailable(engine, connect):
    for closed in (engine.connect(), connect()):
        closed.close()
        with pytest.raises(Unavailable):
            Recommender(closed).status()


WRITES = {
    "rate": lambda rec, n: rec.rate("ada", n, 5),
    "record": lambda rec, n: rec.record("ada", n),
    "rate_many": lambda rec, n: rec.rate_many([("bob", n, 1)]),
    "unrate": lambda rec, n: rec.unrate("bob", n) or pytest.fail("The rating was there."),
    "dismiss": lambda rec, n: rec.dismiss("cy", n),
    "put_item": lambda rec, n: rec.put_item(n, "A title"),
    "trust": lambda rec, n: rec.trust(n),
}


def test_many_writes_hold_few_subtransactions(rec, caller, sql):
    rec.configure(feedback="implicit")
    for n in range(70):
        for write in WRITES.values():
            write(Recommender(caller), n)
    with pytest.raises(InvalidInput, match="rating"):
        Recommender(caller).rate("ada", "bad", float("nan"))
    caller.commit()
    assert sql("SELECT user_id, rating, count(*) FROM cfdb.ratings GROUP BY 1, 2") == [
        ("ada", 6, 70)
    ]
    # Each row bears the id of the subtransaction that wrote it.
    [(writers,)] = sql(
        """SELECT count(DISTINCT xmin::text) FROM (
               SELECT xmin FROM cfdb.ratings UNION ALL SELECT xmin FROM cfdb.items
               UNION ALL SELECT xmin FROM cfdb.users) written"""
    )
    assert writers < 32


def test_a_pipeline_is_refused_and_goes_on(films, connect):
    connection = connect()
    rec = Recommender(connection)
    expected = rec.recommend("ada")
    with connection.pipeline():
        with pytest.raises(InvalidInput, match="pipeline"):
            rec.recommend("ada")
        assert connection.execute("SELECT 1").fetchone() == (1,)
    assert rec.recommend("ada") == expected != []


@pytest.fixture
def _django(cfdb_url):
    if not settings.configured:
        settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql"}})
        django.setup()
    options = conninfo_to_dict(cfdb_url)
    connection.settings_dict.update(NAME=options.pop("dbname"), OPTIONS=options, CONN_MAX_AGE=None)
    yield
    connection.close()


@pytest.mark.usefixtures("_django")
@pytest.mark.parametrize("raw", [False, True])
def test_django(raw, stored):
    if raw:
        connection.ensure_connection()
    rec = Recommender(connection.connection if raw else connection)
    rec.rate("ada", "alien", 4)
    assert stored() == ["alien"]
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        rec.rate("ada", "undone", 5)
        raise ZeroDivisionError
    with transaction.atomic():
        with pytest.raises(InvalidInput):
            rec.rate("", "dune", 5)
        rec.rate("ada", "dune", 5)
        assert stored() == ["alien"]
    assert stored() == ["alien", "dune"]
    rec.configure(k=3)
    assert rec.settings()["k"] == 3
    assert rec.check().ok


@pytest.mark.usefixtures("_django")
def test_djangos_health_check_comes_first(hang_up, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "CONN_HEALTH_CHECKS", True)
    rec = Recommender(connection)
    rec.rate("ada", "dune", 5)
    connection.close_if_unusable_or_obsolete()  # as Django does between requests
    hang_up()
    assert rec.status().ratings == 1


@pytest.mark.usefixtures("_django")
def test_django_replaces_a_connection_that_the_server_closed(hang_up):
    rec = Recommender(connection)
    rec.rate("ada", "dune", 5)
    hang_up()
    with pytest.raises(CfdbError):
        rec.status()
    connection.close_if_unusable_or_obsolete()  # as Django does after each request
    assert rec.status().ratings == 1
