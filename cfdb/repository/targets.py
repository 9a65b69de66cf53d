"""Lends a psycopg connection for one call, from whatever the caller has."""

import os
import re
import select
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL, Connection, Engine, create_engine, exc
from sqlalchemy.pool import PoolProxiedConnection

from cfdb.connection import Link, translated
from cfdb.errors import InvalidInput, Unavailable

Target: TypeAlias = Any


class Lender(Protocol):
    def lend(self, schema: str) -> Any:
        """A context manager that gives a Link."""

    def close(self) -> None: ...


def connection_arguments(url: str | URL | None) -> dict[str, Any]:
    """Takes libpq's forms and SQLAlchemy's. Its errors never repeat the URL or its password."""
    url = os.environ.get("CFDB_URL") if url is None else url
    if not url:
        raise InvalidInput(
            "No database was given. Pass a URL, set CFDB_URL, or use Recommender.embedded(folder)."
        )
    if isinstance(url, URL):
        url = url.render_as_string(hide_password=False)
    try:
        given = conninfo_to_dict(re.sub(r"^postgresql\+\w+:", "postgresql:", url))
    except (psycopg.Error, UnicodeError):
        given = None
    # An unescaped @ or / in a password lands in the host or port, which libpq's errors quote.
    if (
        given is None
        or "@" in str(given.get("host", ""))[1:]
        or "@" in str(given.get("dbname", ""))
        or not re.fullmatch(r"[\d,]*", str(given.get("port", "")))
    ):
        raise InvalidInput(
            "The database URL cannot be read. Write postgresql://user:password@host:port/database, "
            "with special characters percent-encoded."
        )
    return {"connect_timeout": 10, **given, "client_encoding": "utf8"}


def has_hung_up(connection: Any) -> bool:
    """An idle connection has nothing to read unless the server closed it. Cheaper than a ping."""
    if connection.closed:
        return True
    poller = select.poll()
    poller.register(connection.fileno(), select.POLLIN)
    return bool(poller.poll(0))


def _driver_of(pooled: PoolProxiedConnection) -> psycopg.Connection[Any]:
    if not isinstance(pooled.driver_connection, psycopg.Connection):
        raise InvalidInput(
            "cfdb shares connections of the psycopg 3 driver. Create the engine with a "
            "postgresql+psycopg:// URL, or use AsyncRecommender for an async one."
        )
    return pooled.driver_connection


class Pooled:
    """Each call takes a connection from an engine and commits by itself."""

    def __init__(self, engine: Engine, owned: bool) -> None:
        self.engine = engine
        self._owned = owned
        self._process = os.getpid()

    @contextmanager
    def lend(self, schema: str) -> Iterator[Link]:
        pooled = self._checkout()
        try:
            connection = _driver_of(pooled)
            was_autocommit, connection.autocommit = connection.autocommit, True
            link = Link(connection, schema)
            try:
                yield link
            finally:
                if link.outside_transaction:
                    connection.autocommit = was_autocommit
                else:
                    pooled.invalidate()
        finally:
            pooled.close()

    def close(self) -> None:
        if self._owned:
            self.engine.dispose(close=self._process == os.getpid())

    def _checkout(self) -> PoolProxiedConnection:
        if self._process != os.getpid():
            self.engine.dispose(close=False)  # The sockets are the parent's.
            self._process = os.getpid()
        try:
            pooled = self.engine.raw_connection()
            while has_hung_up(_driver_of(pooled)):
                pooled.invalidate()
                pooled = self.engine.raw_connection()
        except psycopg.Error as error:
            raise translated(error) from None
        except exc.SQLAlchemyError as error:
            raise Unavailable(f"No connection to PostgreSQL could be had: {error}") from None
        return pooled


class Borrowed:
    """Calls run on the caller's connection, inside their transaction if one is open."""

    def __init__(self, target: Target) -> None:
        self._target = target

    @contextmanager
    def lend(self, schema: str) -> Iterator[Link]:
        target = self._target
        if isinstance(target, Link):
            yield target.for_schema(schema)
            return
        if hasattr(target, "ensure_connection"):  # Django's, which reconnects between requests
            target.ensure_connection()
            target = target.connection
        elif hasattr(target, "flush"):  # a Session
            if target.autoflush:
                target.flush()
            target = target.connection()
        if isinstance(target, Connection):
            if not target.in_transaction():
                target.begin()  # Or the caller's commit() would have nothing to commit.
            target = _driver_of(target.connection)
        if not isinstance(target, psycopg.Connection):
            raise InvalidInput(
                f"A {type(target).__name__} is no database. Pass a URL, a SQLAlchemy Engine, "
                "Connection or Session, or a psycopg 3 connection."
            )
        yield Link(target, schema)

    def close(self) -> None:
        pass


def lender_for(target: Target) -> Lender:
    if isinstance(target, Engine):
        return Pooled(target, owned=False)
    if target is None or isinstance(target, str | URL):
        arguments = connection_arguments(target) | {"prepare_threshold": None}
        engine = create_engine(
            "postgresql+psycopg://", connect_args=arguments, pool_size=32, use_native_hstore=False
        )
        return Pooled(engine, owned=True)
    return Borrowed(target)
