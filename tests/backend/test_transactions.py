"""A rating commits or rolls back with the caller's transaction."""

from contextlib import closing

import django
import pytest
from django.conf import settings
from django.db import connection, transaction
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from sqlalchemy import create_engine, text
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


def test_an_engine_of_another_driver_lends_its_address(cfdb_url, stored):
    pytest.importorskip("psycopg2")
    other = create_engine(cfdb_url.replace("postgresql:", "postgresql+psycopg2:", 1))
    with Recommender(other) as rec:
        rec.rate("ada", "dune", 5)
    with other.connect() as joined, pytest.raises(InvalidInput, match=r"postgresql\+psycopg://"):
        Recommender(joined).rate("ada", "heat", 5)
    other.dispose()
    assert stored() == ["dune"]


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
def test_django_replaces_a_connection_that_the_server_closed(hang_up):
    rec = Recommender(connection)
    rec.rate("ada", "dune", 5)
    hang_up()
    with pytest.raises(CfdbError):
        rec.status()
    connection.close_if_unusable_or_obsolete()  # as Django does after each request
    assert rec.status().ratings == 1
