"""Runs cfdb's ordinary, blocking code on an async connection.

The code runs in a greenlet on the event loop, or in a thread. Either way, each use of the
connection is awaited on the loop.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar, cast

import psycopg
from greenlet import getcurrent, greenlet
from psycopg.rows import tuple_row
from sqlalchemy.ext.asyncio import AsyncSession

from cfdb.db.connection import Chunks, Link, Parameters, Row
from cfdb.db.targets import Runtime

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


class _Call(greenlet):  # type: ignore[misc]
    """Pauses by handing its parent something to await."""


async def in_greenlet(work: Callable[[], T]) -> T:
    call = _Call(work)
    call.gr_context = copy_context()
    handed = call.switch()
    while not call.dead:
        try:
            answer = await handed
        except BaseException as error:
            handed = call.throw(type(error), error, error.__traceback__)
        else:
            handed = call.switch(answer)
    return cast(T, handed)


class Loop(Runtime):
    """Waits for connections on the event loop."""

    is_async = True
    loop: asyncio.AbstractEventLoop
    # SQLAlchemy's blocking API works on an async driver inside any session's run_sync.
    _run_sync = AsyncSession().run_sync

    def link(self, connection: Any, schema: str) -> Link:
        return AsyncLink(connection, schema, self)

    def run(self, step: Callable[[], T], *, may_cancel: bool = False) -> T:
        async def awaited() -> T:
            with _this_call().allowed() if may_cancel else nullcontext():
                return await self._run_sync(lambda _: step())

        return self.wait(awaited())

    def wait(self, step: Coroutine[Any, Any, T]) -> T:
        if isinstance(call := getcurrent(), _Call) and call.parent is not None:
            return cast(T, call.parent.switch(step))
        return asyncio.run_coroutine_threadsafe(step, self.loop).result()


class AsyncLink(Link):
    def __init__(self, connection: Any, schema: str, runtime: Loop) -> None:
        super().__init__(connection, schema)
        self._wait = runtime.wait
        self._depth = 0
        self._may_cancel = False

    def set_autocommit(self, value: bool) -> None:
        self._wait(self.connection.set_autocommit(value))

    def rows(self, sql: str, parameters: Parameters = None, *, binary: bool = True) -> list[Row]:
        # Anywhere else, a cancelled statement would abort the caller's transaction. BEGIN, COMMIT
        # and their like go through `script`, and always finish.
        self._may_cancel = self._depth > 0 or self.outside_transaction
        try:
            return super().rows(sql, parameters, binary=binary)
        finally:
            self._may_cancel = False

    @contextmanager
    def transaction(
        self, isolation: str = "READ COMMITTED", *, scans: bool = False
    ) -> Iterator[None]:
        with super().transaction(isolation, scans=scans):
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1

    def _execute(self, sql: str, parameters: Parameters, binary: bool) -> list[Row]:
        return self._wait(self._fetch(sql, parameters, binary))

    def _copy(self, sql: str, chunks: Chunks) -> None:
        self._wait(self._send(sql, iter(chunks)))

    async def _fetch(self, sql: str, parameters: Parameters, binary: bool) -> list[Row]:
        async with psycopg.AsyncCursor(self.connection, row_factory=tuple_row) as cursor:
            with _this_call().allowed() if self._may_cancel else nullcontext():
                await cursor.execute(sql, parameters, prepare=self._prepare, binary=binary)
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
