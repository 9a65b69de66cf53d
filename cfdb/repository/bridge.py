"""Runs cfdb's ordinary, blocking code on an async connection.

The code runs in a greenlet on the event loop, or in a thread. Either way, each use of the
connection is awaited on the loop.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import psycopg
from psycopg.rows import tuple_row
from sqlalchemy.util import await_only, greenlet_spawn

from cfdb.connection import Chunks, Link, Parameters, Row
from cfdb.repository.targets import Lender

T = TypeVar("T")

_ROWS_PER_TURN = 2000


class _Cancellation:
    """Holds a cancellation back until the call is at a step that it can safely abandon."""

    def __init__(self) -> None:
        self._requested = False
        self._waiting: asyncio.Task[Any] | None = None

    def request(self) -> None:
        self._requested = True
        if self._waiting:
            self._waiting.cancel()

    def check(self) -> None:
        if self._requested:
            raise asyncio.CancelledError

    @contextmanager
    def allowed(self) -> Iterator[None]:
        self.check()
        self._waiting = asyncio.current_task()
        try:
            yield
        finally:
            self._waiting = None


_cancellation: ContextVar[_Cancellation] = ContextVar("cancellation")


def _this_call() -> _Cancellation:
    return _cancellation.get(None) or _Cancellation()  # The worker's threads belong to no call.


async def tidily(call: Coroutine[Any, Any, T]) -> T:
    """Awaits a call in a task of its own. If cancelled, even repeatedly, it first lets the call
    roll back and return its connection."""
    cancellation, context = _Cancellation(), copy_context()
    context.run(_cancellation.set, cancellation)
    task = asyncio.create_task(call, context=context)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        cancellation.request()
        while not task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task])
        if not task.cancelled():
            task.exception()  # Or asyncio would log it as lost.
        raise
    return task.result()


async def in_thread(work: Callable[[], T]) -> T:
    # Not the loop's few shared threads: connecting needs one, so long calls could deadlock there.
    executor = ThreadPoolExecutor(1, "cfdb")
    try:
        return await asyncio.wrap_future(executor.submit(copy_context().run, work))
    finally:
        executor.shutdown(wait=False)


def _on_loop(loop: asyncio.AbstractEventLoop, step: Callable[[], T]) -> T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return step()
    return asyncio.run_coroutine_threadsafe(greenlet_spawn(step), loop).result()


class AsyncLink(Link):
    driver = psycopg.AsyncConnection

    def __init__(self, connection: Any, schema: str) -> None:
        super().__init__(connection, schema)
        self._loop = asyncio.get_running_loop()
        self._depth = 0
        self._may_cancel = False

    def set_autocommit(self, value: bool) -> None:
        self._wait(self.connection.set_autocommit(value))

    def rows(self, sql: str, parameters: Parameters = None, *, binary: bool = False) -> list[Row]:
        # Anywhere else, a cancelled statement would abort the caller's transaction. BEGIN, COMMIT
        # and their like go through `script`, and always finish.
        self._may_cancel = self._depth > 0 or self.outside_transaction
        try:
            return super().rows(sql, parameters, binary=binary)
        finally:
            self._may_cancel = False

    @contextmanager
    def transaction(self, isolation: str = "READ COMMITTED") -> Iterator[None]:
        with super().transaction(isolation):
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1

    def _wait(self, step: Awaitable[T]) -> T:
        return _on_loop(self._loop, lambda: await_only(step))

    def _execute(self, sql: str, parameters: Parameters, binary: bool) -> list[Row]:
        return self._wait(self._fetch(sql, parameters, binary))

    def _copy(self, sql: str, chunks: Chunks) -> None:
        self._wait(self._send(sql, iter(chunks)))

    async def _fetch(self, sql: str, parameters: Parameters, binary: bool) -> list[Row]:
        async with psycopg.AsyncCursor(self.connection, row_factory=tuple_row) as cursor:
            with _this_call().allowed() if self._may_cancel else nullcontext():
                await cursor.execute(sql, parameters, prepare=False, binary=binary)
            if cursor.rownumber is None:
                return []
            rows = await cursor.fetchmany(_ROWS_PER_TURN)
            while len(rows) < cursor.rowcount:
                await asyncio.sleep(0)
                rows += await cursor.fetchmany(_ROWS_PER_TURN)
            return rows

    async def _send(self, sql: str, chunks: Iterator[bytes | memoryview]) -> None:
        async with psycopg.AsyncCursor(self.connection) as cursor, cursor.copy(sql) as copy:
            while (chunk := await in_thread(lambda: next(chunks, None))) is not None:
                if self._depth:
                    _this_call().check()
                await copy.write(chunk)


class LoopLender(Lender):
    """Takes and returns another lender's connections on the event loop."""

    loop: asyncio.AbstractEventLoop

    def __init__(self, lender: Lender) -> None:
        self._lender = lender
        self.joins_caller = lender.joins_caller

    @contextmanager
    def lend(self, schema: str) -> Iterator[Link]:
        loan = ExitStack()

        def take() -> Link:
            with nullcontext() if self.joins_caller else _this_call().allowed():
                return loan.enter_context(self._lender.lend(schema))

        link = _on_loop(self.loop, take)
        try:
            yield link
        finally:
            _on_loop(self.loop, loan.close)

    def close(self) -> None:
        self._lender.close()
