"""Lends a psycopg connection for one call, from whatever the caller has.

SQLAlchemy is imported only where it is used, since that takes longer than the rest of a command.
"""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from cfdb.db.connection import Link, translated
from cfdb.db.drivers import engine_like, libpq_arguments, new_engine
from cfdb.db.names import checked_schema
from cfdb.errors import InvalidInput, Unavailable

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection, Engine
    from sqlalchemy.pool import PoolProxiedConnection

T = TypeVar("T")
Target: TypeAlias = Any


class Runtime:
    """How connections are waited for: here by blocking."""

    is_async = False

    def link(self, connection: Any, schema: str) -> Link:
        return Link(connection, schema)

    def run(self, step: Callable[[], T], *, may_cancel: bool = False) -> T:
        """Runs a step that uses SQLAlchemy."""
        return step()


def _sqlalchemy_arguments(url: str | URL) -> dict[str, Any]:
    from sqlalchemy import URL, exc, make_url

    dialect = URL.create("postgresql+psycopg2").get_dialect()()  # It loads no driver.
    try:
        return dict(dialect.create_connect_args(make_url(url))[1])
    except exc.ArgumentError:
        raise ValueError from None


def connection_arguments(url: str | URL | None) -> dict[str, Any]:
    """Takes libpq's forms and SQLAlchemy's. Its errors never repeat the URL or its password."""
    url = os.environ.get("CFDB_URL") if url is None else url
    if not url:
        raise InvalidInput(
            "No database was given. Pass a URL, set CFDB_URL, or use Recommender.embedded(folder)."
        )
    try:
        if isinstance(url, str) and not url.startswith("postgresql+"):
            given = conninfo_to_dict(url)
        else:
            given = _sqlalchemy_arguments(url)
    except (psycopg.Error, ValueError):
        given = None
    # An unescaped @ or / in a password lands in the host or port, which libpq's errors quote.
    if (
        given is None
        or "\0" in "".join(map(str, [url, *given.values()]))
        or "@" in str(given.get("host", ""))[1:]
        or "@" in str(given.get("dbname", ""))
        or not re.fullmatch(r"[\d,]*", str(given.get("port", "")))
    ):
        raise InvalidInput(
            "The database URL cannot be read. Write postgresql://user:password@host:port/database, "
            "with special characters percent-encoded."
        )
    return libpq_arguments(given)


def engine_for(url: str | URL | None, is_async: bool = False) -> Engine:
    return new_engine(connection_arguments(url), is_async)


def _is_open(connection: Any) -> bool:
    """Has libpq read what has arrived, which unlike a ping costs no round trip."""
    try:
        connection.pgconn.consume_input()  # The server's last message, if it has hung up,
        connection.pgconn.consume_input()  # and then the end of the stream.
    except psycopg.OperationalError:
        return False
    return True


def _mapped(link: Link, bind: Engine | Connection) -> Link:
    """Has the link use the schemas that SQLAlchemy's own queries would."""
    link.schema_map = names = bind.get_execution_options().get("schema_translate_map") or {}
    if link.schema in names:
        default = bind.dialect.default_schema_name or "public"
        link.schema = checked_schema(names[link.schema] or default)
    return link


@contextmanager
def _connecting() -> Iterator[None]:
    # No chained cause: a traceback with locals would show the connection's arguments.
    try:
        yield
    except Exception as error:
        for cause in (error, error.__cause__):  # SQLAlchemy and Django wrap the driver's error.
            if isinstance(cause, psycopg.Error):
                raise translated(cause) from None
        from sqlalchemy import exc

        if isinstance(error, exc.SQLAlchemyError):
            raise Unavailable(f"No connection to PostgreSQL could be had: {error}") from None
        raise


class Pooled:
    """Each call takes a connection from an engine and commits by itself."""

    joins_caller = False

    def __init__(self, engine: Engine, runtime: Runtime, given: Engine | None = None) -> None:
        self.engine = engine
        self._given = given
        self._runtime = runtime
        self._process = os.getpid()
        # Whether one call may use several connections, from threads of its own.
        self.serves_threads = not runtime.is_async

    @contextmanager
    def lend(self, schema: str) -> Iterator[Link]:
        pooled = self._runtime.run(self._checkout, may_cancel=True)
        give_back: Callable[[], None] = pooled.invalidate
        try:
            link = self._runtime.link(pooled.driver_connection, schema)
            link = _mapped(link, self._given or self.engine)
            if link.connection.pgconn.transaction_status != TransactionStatus.IDLE:
                _keep_settings(link)
            is_ours, was_autocommit = self.engine is not self._given, link.connection.autocommit
            if not was_autocommit:
                link.set_autocommit(True)
            try:
                link.may_prepare = is_ours and _is_direct(link, pooled)
                with link.standard_text():
                    yield link
            finally:
                if link.outside_transaction:
                    if not (is_ours or was_autocommit):
                        link.set_autocommit(False)
                    give_back = pooled.close
        finally:
            self._runtime.run(give_back)

    def close(self) -> None:
        if self.engine is not self._given:
            self._runtime.run(lambda: self.engine.dispose(close=self._process == os.getpid()))

    def _checkout(self) -> PoolProxiedConnection:
        if self._process != os.getpid():
            self.engine.dispose(close=False)  # The sockets are the parent's.
            self._process = os.getpid()
        with _connecting():
            pooled = self.engine.raw_connection()
            while not _is_open(pooled.driver_connection):
                pooled.invalidate()
                pooled = self.engine.raw_connection()
        return pooled


class Unpooled:
    """Each call opens a connection and commits by itself. For a process that makes only a few."""

    joins_caller = False
    serves_threads = True

    def __init__(self, url: str) -> None:
        self._arguments = connection_arguments(url)

    @contextmanager
    def lend(self, schema: str) -> Iterator[Link]:
        with _connecting():
            connection = psycopg.connect(**self._arguments, autocommit=True, prepare_threshold=None)
        with closing(connection):
            link = Link(connection, schema)
            with link.standard_text():
                yield link

    def close(self) -> None:
        """Nothing stays open."""


def _is_direct(link: Link, pooled: PoolProxiedConnection) -> bool:
    """A pooler, behind which prepared statements would get lost, makes up the server's process id."""
    if "is_direct" not in pooled.info:
        told = link.connection.info.backend_pid
        pooled.info["is_direct"] = link.value("SELECT pg_backend_pid()") == told
        link.connection.prepare_threshold = 2 if pooled.info["is_direct"] else None
    return bool(pooled.info["is_direct"])


def _keep_settings(link: Link) -> None:
    """An engine's listener that runs SET leaves a transaction open."""
    if link.value("SELECT pg_current_xact_id_if_assigned() IS NOT NULL"):
        raise InvalidInput(
            "The engine gave a connection with uncommitted writes. Commit them where they are "
            "made, or pass the connection itself to join its transaction."
        )
    link.script("COMMIT")


class Borrowed:
    """Calls run on the caller's connection, inside their transaction if one is open."""

    joins_caller = True
    serves_threads = False

    def __init__(self, target: Target, runtime: Runtime) -> None:
        from sqlalchemy import Connection

        self._target = target
        self._wrapper = Connection
        self._runtime = runtime
        self._driver = psycopg.AsyncConnection if runtime.is_async else psycopg.Connection
        self._is_django = hasattr(target, "ensure_connection")
        self._is_session = hasattr(target, "autoflush")
        if not (
            self._is_django or self._is_session or isinstance(target, (Connection, self._driver))
        ):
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
            connection, bind = self._runtime.run(self._connection)
            link = self._runtime.link(connection, schema)
            if bind is not None:
                link = _mapped(link, bind)
            try:
                with link.standard_text():
                    yield link
            finally:
                if self._is_django and link.connection.closed:
                    self._target.errors_occurred = True  # Django then replaces the connection.

    def close(self) -> None:
        """The connection is the caller's."""

    def _connection(self) -> tuple[Any, Connection | None]:
        found, bind = self._target, None
        if self._is_session and found.autoflush:
            found.flush()
        with _connecting():
            if self._is_django:
                found.cursor().close()  # Django connects, after its health check if one is due.
                found = found.connection
            elif self._is_session:
                found = found.connection()
            if isinstance(found, self._wrapper):
                if not found.in_transaction():
                    found.begin()  # Or the caller's commit() would have nothing to commit.
                found, bind = found.connection.driver_connection, found
        if not isinstance(found, self._driver):
            raise InvalidInput(
                "cfdb joins transactions of the psycopg 3 driver only. Create the engine with a "
                "postgresql+psycopg:// URL, or pass the engine itself and let each call commit."
            )
        if found.pgconn.pipeline_status:
            raise InvalidInput("cfdb cannot run in a pipeline. Call it outside `with pipeline()`.")
        return found, bind


def lender_for(target: Target, runtime: Runtime) -> Pooled | Unpooled | Borrowed:
    if isinstance(target, Pooled | Unpooled | Borrowed):
        return target
    from sqlalchemy import URL, Engine

    is_async = runtime.is_async
    if isinstance(target, Engine):
        if target.name != "postgresql":
            raise InvalidInput(f"cfdb lives in PostgreSQL, but this engine is for {target.name}.")
        usable = target.driver == "psycopg" and target.dialect.is_async == is_async
        return Pooled(target if usable else engine_like(target, is_async), runtime, target)
    if target is None or isinstance(target, str | URL):
        return Pooled(engine_for(target, is_async), runtime)
    if hasattr(target, "run_sync") or (is_async and hasattr(target, "ensure_connection")):
        other = "Recommender" if is_async else "AsyncRecommender"
        raise InvalidInput(f"A {type(target).__name__} cannot be used here. Give it to {other}.")
    return Borrowed(target, runtime)
