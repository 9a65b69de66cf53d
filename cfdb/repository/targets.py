"""Lends a psycopg connection for one call, from whatever the caller has."""

import os
import re
import selectors
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeAlias
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL, Connection, Engine, create_engine, exc
from sqlalchemy.pool import PoolProxiedConnection

from cfdb.connection import Link, translated
from cfdb.errors import InvalidInput, Unavailable

Target: TypeAlias = Any


class Lender(ABC):
    joins_caller: bool  # whether calls run on the caller's own connection
    serves_threads = False  # whether one call may use several connections from threads of its own

    @abstractmethod
    def lend(self, schema: str) -> AbstractContextManager[Link]: ...

    @abstractmethod
    def close(self) -> None: ...


def _libpq_form(url: URL) -> str:
    """SQLAlchemy leaves spaces bare or writes them as +, and libpq reads neither."""
    parts = url.translate_connect_args(username="user", database="dbname") | dict(url.query)
    return "postgresql://?" + urlencode(parts, doseq=True, quote_via=quote)


def connection_arguments(url: str | URL | None) -> dict[str, Any]:
    """Takes libpq's forms and SQLAlchemy's. Its errors never repeat the URL or its password."""
    url = os.environ.get("CFDB_URL") if url is None else url
    if not url:
        raise InvalidInput(
            "No database was given. Pass a URL, set CFDB_URL, or use Recommender.embedded(folder)."
        )
    if isinstance(url, URL):
        url = _libpq_form(url)
    try:
        given = conninfo_to_dict(re.sub(r"^postgresql\+\w+:", "postgresql:", url))
    except (psycopg.Error, UnicodeError):
        given = None
    # An unescaped @ or / in a password lands in the host or port, which libpq's errors quote.
    if (
        given is None
        or "\0" in url
        or "@" in str(given.get("host", ""))[1:]
        or "@" in str(given.get("dbname", ""))
        or not re.fullmatch(r"[\d,]*", str(given.get("port", "")))
    ):
        raise InvalidInput(
            "The database URL cannot be read. Write postgresql://user:password@host:port/database, "
            "with special characters percent-encoded."
        )
    return {"connect_timeout": 10, **given, "client_encoding": "utf8"}


def engine_for(url: str | URL | None, is_async: bool = False) -> Engine:
    return create_engine(
        "postgresql+psycopg_async://" if is_async else "postgresql+psycopg://",
        connect_args=connection_arguments(url) | {"prepare_threshold": None},
        pool_size=32,
        use_native_hstore=False,
    )


def _has_hung_up(connection: Any) -> bool:
    """An idle connection has nothing to read unless the server closed it. Cheaper than a ping."""
    if connection.closed:
        return True
    with selectors.DefaultSelector() as selector:
        selector.register(connection.fileno(), selectors.EVENT_READ)
        return bool(selector.select(0))


@contextmanager
def _connecting() -> Iterator[None]:
    # No chained cause: a traceback with locals would show the connection's arguments.
    try:
        yield
    except Exception as error:
        for cause in (error, error.__cause__):  # SQLAlchemy and Django wrap the driver's error.
            if isinstance(cause, psycopg.Error):
                raise translated(cause) from None
        if isinstance(error, exc.SQLAlchemyError):
            raise Unavailable(f"No connection to PostgreSQL could be had: {error}") from None
        raise


class Pooled(Lender):
    """Each call takes a connection from an engine and commits by itself."""

    joins_caller = False

    def __init__(self, engine: Engine, owned: bool, link_class: type[Link]) -> None:
        self.engine = engine
        self._owned = owned
        self._link_class = link_class
        self._process = os.getpid()
        self.serves_threads = link_class is Link

    @contextmanager
    def lend(self, schema: str) -> Iterator[Link]:
        pooled = self._checkout()
        try:
            link = self._link_class(pooled.driver_connection, schema)
            was_autocommit = link.connection.autocommit
            link.set_autocommit(True)
            try:
                yield link
            finally:
                if link.outside_transaction:
                    link.set_autocommit(was_autocommit)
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
        with _connecting():
            pooled = self.engine.raw_connection()
            while _has_hung_up(pooled.driver_connection):
                pooled.invalidate()
                pooled = self.engine.raw_connection()
        return pooled


class Borrowed(Lender):
    """Calls run on the caller's connection, inside their transaction if one is open."""

    joins_caller = True

    def __init__(self, target: Target, link_class: type[Link]) -> None:
        self._target = target
        self._link_class = link_class
        self._is_django = hasattr(target, "ensure_connection")
        self._is_session = hasattr(target, "autoflush")
        known = Connection, Link, link_class.driver
        if not (self._is_django or self._is_session or isinstance(target, known)):
            raise InvalidInput(
                f"A {type(target).__name__} cannot be used here. Pass a URL, a SQLAlchemy Engine, "
                "Connection or Session, or a psycopg 3 connection. Their async forms go to "
                "AsyncRecommender, and the others to Recommender."
            )
        # Threads on one connection take turns, or one's failure would undo another's write.
        per_thread = self._is_django or hasattr(target, "registry")
        self._turn: AbstractContextManager[Any] = nullcontext() if per_thread else threading.RLock()

    @contextmanager
    def lend(self, schema: str) -> Iterator[Link]:
        with self._turn:
            if isinstance(self._target, Link):
                yield self._target.for_schema(schema)
                return
            if self._is_session and self._target.autoflush:
                self._target.flush()
            with _connecting():
                connection = self._connection()
            try:
                yield self._link_class(connection, schema)
            finally:
                if self._is_django and connection.closed:
                    self._target.errors_occurred = True  # Django then replaces the connection.

    def close(self) -> None:
        """The connection is the caller's."""

    def _connection(self) -> Any:
        found = self._target
        if self._is_django:
            found.ensure_connection()
            found = found.connection
        elif self._is_session:
            found = found.connection()
        if isinstance(found, Connection):
            if not found.in_transaction():
                found.begin()  # Or the caller's commit() would have nothing to commit.
            found = found.connection.driver_connection
        if not isinstance(found, self._link_class.driver):
            raise InvalidInput(
                "cfdb joins transactions of the psycopg 3 driver only. Create the engine with a "
                "postgresql+psycopg:// URL, or pass the engine itself and let each call commit."
            )
        return found


def lender_for(target: Target, link_class: type[Link] = Link) -> Lender:
    if isinstance(target, Lender):
        return target
    is_async = link_class.driver is psycopg.AsyncConnection
    if isinstance(target, Engine):
        if target.name != "postgresql":
            raise InvalidInput(f"cfdb lives in PostgreSQL, but this engine is for {target.name}.")
        if target.driver == "psycopg" and target.dialect.is_async == is_async:
            return Pooled(target, owned=False, link_class=link_class)
        target = target.url  # Another driver's connections are of no use, but its address is.
    if target is None or isinstance(target, str | URL):
        return Pooled(engine_for(target, is_async), owned=True, link_class=link_class)
    if hasattr(target, "run_sync") or (is_async and hasattr(target, "ensure_connection")):
        other = "Recommender" if is_async else "AsyncRecommender"
        raise InvalidInput(f"A {type(target).__name__} cannot be used here. Give it to {other}.")
    return Borrowed(target, link_class)
