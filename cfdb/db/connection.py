"""One psycopg connection, speaking to one schema and raising cfdb's errors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

import psycopg
from psycopg import errors
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from cfdb.db.names import in_schema
from cfdb.errors import (
    CfdbError,
    Conflict,
    InvalidInput,
    NotPermitted,
    SchemaMismatch,
    Unavailable,
)

Parameters = Sequence[Any] | Mapping[str, Any] | None
Row = tuple[Any, ...]
Chunks = Iterable[bytes | memoryview]

# A build can compute for minutes in the middle of its transaction.
_BEGIN = (
    "BEGIN ISOLATION LEVEL {}; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;"
    "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL jit = off"
)
# How a session must read and write text. The server reports these, so looking costs nothing, and
# PgBouncer carries them from one transaction to the next.
_TEXT_SETTINGS = {
    "client_encoding": "UTF8",
    "DateStyle": "ISO",
    "standard_conforming_strings": "on",
}
# Each savepoint that wrote and was released takes one of 64 places in the server's cache of
# subtransactions. Past those, every session's reads slow down.
_KEPT_SAVEPOINTS = 16
_TALLY = """length(set_config(
    'cfdb_client.tally', concat(current_setting('cfdb_client.tally', true), '|'), true))"""


class _Rehearsed(Exception):
    pass


def translated(error: psycopg.Error) -> CfdbError:
    message = error.diag.message_primary or " ".join(str(error).split())
    if isinstance(error, errors.UntranslatableCharacter):
        return InvalidInput(f"{message}. Leave it out, or use a database whose encoding is UTF8.")
    if isinstance(error, errors.DataError | errors.CheckViolation | errors.NotNullViolation):
        return InvalidInput(message)
    if isinstance(error, errors.InsufficientPrivilege):
        return NotPermitted(f"{message}. An administrator can allow it with `cfdb grant`.")
    if isinstance(error, errors.ReadOnlySqlTransaction):
        return NotPermitted(f"{message}. Make this call on the primary, with writing allowed.")
    if isinstance(error, errors.DeadlockDetected | errors.SerializationFailure):
        return Conflict(f"{message}. Retry the transaction.")
    if isinstance(error, errors.InvalidSchemaName | errors.UndefinedTable):
        return SchemaMismatch(f"{message}. Run `cfdb migrate` or call migrate().")
    if isinstance(error, psycopg.OperationalError):
        return Unavailable(f"PostgreSQL did not serve the call: {message}")
    return CfdbError(f"PostgreSQL refused the call: {message}")


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise translated(error) from error
    except UnicodeEncodeError as error:
        raise InvalidInput(f"An argument is not valid text: {error.reason}.") from error


class Link:
    """SQL given to it is written for the schema `cfdb`."""

    written = 0  # about how many bytes of caches it has stored, which the worker paces itself by
    may_prepare = False  # whether statements may be prepared on this connection
    _prepare: bool | None = False  # as psycopg takes it

    def __init__(self, connection: Any, schema: str) -> None:
        self.connection = connection
        self.schema = schema
        self.schema_map: dict[str | None, str | None] = {}  # the caller's schema_translate_map

    @property
    def outside_transaction(self) -> bool:
        """Whether each statement commits by itself, so that cfdb may run transactions of its own."""
        status = self.connection.pgconn.transaction_status
        return bool(self.connection.autocommit and status == TransactionStatus.IDLE)

    def set_autocommit(self, value: bool) -> None:
        self.connection.autocommit = value

    def for_schema(self, schema: str) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, schema=schema)
        return other

    @contextmanager
    def standard_text(self) -> Iterator[None]:
        """Puts aside the session's own ways of writing text, for as long as cfdb uses it."""
        reported = self.connection.pgconn.parameter_status
        with _translating():
            theirs = {name: reported(name.encode()).decode() for name in _TEXT_SETTINGS}
        odd = [name for name, value in _TEXT_SETTINGS.items() if not theirs[name].startswith(value)]
        if not odd:
            yield
            return
        verb = "SET" if self.outside_transaction else "SET LOCAL"
        self.script(";".join(f"{verb} {name} = '{_TEXT_SETTINGS[name]}'" for name in odd))
        try:
            yield
        finally:
            with suppress(CfdbError):  # A failed transaction restores them by itself.
                self.script(";".join(f"{verb} {name} = '{theirs[name]}'" for name in odd))

    def rows(self, sql: str, parameters: Parameters = None, *, binary: bool = True) -> list[Row]:
        """Binary results are exact under any session's settings. Cast an unusual type to text."""
        with _translating():
            return self._execute(in_schema(sql, self.schema), parameters, binary)

    def run(self, sql: str, parameters: Parameters = None) -> None:
        self.rows(sql, parameters, binary=False)  # which allows several statements

    def value(self, sql: str, parameters: Parameters = None) -> Any:
        rows = self.rows(sql, parameters)
        if not self.outside_transaction:
            self.script("SELECT")  # Until the next statement, its snapshot would hold back vacuum.
        return rows[0][0] if rows else None

    def pages(self, sql: str, size: int) -> Iterator[list[Row]]:
        """The rows of one query, `size` at a time. Needs an open transaction."""
        self.run(f"DECLARE cfdb_pages NO SCROLL CURSOR FOR {sql}")
        while rows := self.rows(f"FETCH {size} FROM cfdb_pages"):
            yield rows
        self.run("CLOSE cfdb_pages")

    def script(self, sql: str) -> None:
        """Runs statements exactly as written. Use it for SQL that holds a user's names."""
        with _translating():
            self._execute(sql, None, False)

    def copy(self, sql: str, chunks: Chunks) -> None:
        with _translating():
            self._copy(in_schema(sql, self.schema), chunks)

    @contextmanager
    def transaction(
        self, isolation: str = "READ COMMITTED", *, scans: bool = False
    ) -> Iterator[None]:
        """All or nothing: a transaction of its own, or a savepoint inside the open one. One of its
        own that `scans` gets the memory to group whole tables."""
        if self.outside_transaction:
            begin, commit, undo = _BEGIN.format(isolation), "COMMIT", "ROLLBACK"
            if self.connection.pgconn.server_version >= 170000:
                begin += "; SET LOCAL transaction_timeout = 0"
            if scans:
                begin += "; SET LOCAL work_mem = '64MB'"
        else:
            begin, commit = "SAVEPOINT cfdb", "RELEASE cfdb"
            undo = "ROLLBACK TO cfdb; RELEASE cfdb"
        self.script(begin)
        try:
            yield
        except BaseException:
            with suppress(CfdbError):  # The first error says more than a lost connection does.
                self.script(undo)
            raise
        self.script(commit)

    def call(
        self, sql: str, parameters: Parameters = None, *, keep_plan: bool = False
    ) -> list[Row]:
        """One statement whose failure leaves the caller's transaction usable."""
        if not self.outside_transaction:
            with self.transaction():
                return self.rows(sql, parameters)
        self._prepare = None if keep_plan and self.may_prepare else False
        try:
            return self.rows(sql, parameters)
        finally:
            self._prepare = False

    def write(self, function: str, parameters: Parameters = None) -> Any:
        """Like `call`, for the value of a function that writes. Once the transaction has kept its
        share of savepoints, the write is tried, rolled back, and made again without one."""
        if not self.outside_transaction:
            with suppress(_Rehearsed), self.transaction():
                [(result, savepoints)] = self.rows(f"SELECT {function}, {_TALLY}", parameters)
                if savepoints <= _KEPT_SAVEPOINTS:
                    return result
                raise _Rehearsed
        return self.rows(f"SELECT {function}", parameters)[0][0]

    def _execute(self, sql: str, parameters: Parameters, binary: bool) -> list[Row]:
        # Our own cursor class, whatever the caller's is.
        with psycopg.Cursor(self.connection, row_factory=tuple_row) as cursor:
            cursor.execute(sql, parameters, prepare=self._prepare, binary=binary)
            return [] if cursor.rownumber is None else cursor.fetchall()

    def _copy(self, sql: str, chunks: Chunks) -> None:
        with psycopg.Cursor(self.connection) as cursor, cursor.copy(sql) as copy:
            for chunk in chunks:
                copy.write(chunk)
