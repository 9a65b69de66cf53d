"""Recommender's methods, awaited."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeAlias, TypeVar

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, AsyncSession

from cfdb import embedded
from cfdb.db.bridge import Loop, in_greenlet, in_thread, tidily
from cfdb.db.names import DEFAULT_SCHEMA
from cfdb.db.targets import Target, lender_for
from cfdb.errors import InvalidInput
from cfdb.repository.recommender import Recommender

P = ParamSpec("P")
T = TypeVar("T")
Runner: TypeAlias = Callable[[Callable[[], T]], Coroutine[Any, Any, T]]
Blocking: TypeAlias = Callable[Concatenate[Recommender, P], T]
Awaited: TypeAlias = Callable[Concatenate["AsyncRecommender", P], Coroutine[Any, Any, T]]


def _awaited(method: Blocking[P, T], runner: Runner[T]) -> Awaited[P, T]:
    @wraps(method)
    async def call(self: "AsyncRecommender", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(runner, partial(method, self._blocking, *args, **kwargs))

    return call


def _light(method: Blocking[P, T]) -> Awaited[P, T]:
    """For a call that only waits for PostgreSQL."""
    return _awaited(method, in_greenlet)


def _heavy(method: Blocking[P, T]) -> Awaited[P, T]:
    """For a call that computes, reads files or imports a large library."""
    return _awaited(method, in_thread)


def _unwrapped(target: Target) -> Target:
    """SQLAlchemy's async objects wrap blocking ones, which work inside a greenlet."""
    if isinstance(target, AsyncEngine):
        return target.sync_engine
    if isinstance(target, AsyncSession):
        return target.sync_session
    if isinstance(target, AsyncConnection):
        if target.sync_connection is None:
            raise InvalidInput("The connection is not open. Use `async with engine.connect()`.")
        return target.sync_connection
    if hasattr(target, "flush") or hasattr(target, "in_transaction"):
        raise InvalidInput(
            f"A {type(target).__name__} cannot be used here. Pass an AsyncSession or "
            "AsyncConnection, or give a blocking one to Recommender."
        )
    return target


class AsyncRecommender:
    """A Recommender for asyncio, which never blocks the event loop.

    The target is a URL (by default CFDB_URL) or an AsyncEngine, and then each call commits by
    itself. Or it is a SQLAlchemy AsyncConnection or AsyncSession, or a psycopg AsyncConnection, and
    then calls join the caller's transaction and never end it.
    """

    def __init__(self, target: Target = None, schema: str = DEFAULT_SCHEMA) -> None:
        self._runtime = Loop()
        lender = lender_for(_unwrapped(target), self._runtime)
        self._blocking = Recommender(lender, schema)
        self.schema = self._blocking.schema
        # Tasks on one connection take turns, or one's failure would undo another's write.
        self._turn: AbstractAsyncContextManager[Any] = (
            asyncio.Lock() if lender.joins_caller else nullcontext()
        )

    @classmethod
    async def embedded(cls, folder: str | os.PathLike[str], schema: str = DEFAULT_SCHEMA) -> Self:
        """A migrated recommender on a private PostgreSQL in that folder."""
        recommender = cls(await in_thread(partial(embedded.start, folder)), schema)
        await recommender.migrate()
        return recommender

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _run(self, runner: Runner[T], work: Callable[[], T]) -> T:
        self._runtime.loop = asyncio.get_running_loop()
        async with self._turn:
            return await tidily(runner(work))

    @wraps(Recommender.run_worker, assigned=["__doc__"])
    async def run_worker(self, stop: threading.Event, *args: float, **kwargs: float) -> None:
        work = partial(self._blocking.run_worker, stop, *args, **kwargs)
        running = asyncio.create_task(self._run(in_thread, work))
        try:
            await asyncio.wait([running])
        finally:
            stop.set()  # Cancelling stops the worker too.
            await running

    rate = _light(Recommender.rate)
    track = _light(Recommender.track)
    put_kind = _light(Recommender.put_kind)
    unrate = _light(Recommender.unrate)
    record = _light(Recommender.record)
    dismiss = _light(Recommender.dismiss)
    put_item = _light(Recommender.put_item)
    delete_item = _light(Recommender.delete_item)
    forget = _light(Recommender.forget)
    merge_users = _light(Recommender.merge_users)
    merge_items = _light(Recommender.merge_items)
    trust = _light(Recommender.trust)
    predict = _light(Recommender.predict)
    recommend = _light(Recommender.recommend)
    recommend_for = _light(Recommender.recommend_for)
    trending = _light(Recommender.trending)
    similar_users = _light(Recommender.similar_users)
    similar_items = _light(Recommender.similar_items)
    bought_together = _light(Recommender.bought_together)
    buy_again = _light(Recommender.buy_again)
    audience = _light(Recommender.audience)
    because = _light(Recommender.because)
    explain = _light(Recommender.explain)
    settings = _light(Recommender.settings)
    status = _light(Recommender.status)
    followed_rows = _light(Recommender.followed_rows)
    put_placement = _light(Recommender.put_placement)
    delete_placement = _light(Recommender.delete_placement)
    serve = _light(Recommender.serve)
    variant_of = _light(Recommender.variant_of)
    grant = _light(Recommender.grant)
    close = _light(Recommender.close)

    track_many = _heavy(Recommender.track_many)
    rate_many = _heavy(Recommender.rate_many)
    predict_many = _heavy(Recommender.predict_many)
    recommend_many = _heavy(Recommender.recommend_many)
    migrate = _heavy(Recommender.migrate)
    uninstall = _heavy(Recommender.uninstall)
    configure = _heavy(Recommender.configure)
    load = _heavy(Recommender.load)
    load_events = _heavy(Recommender.load_events)
    load_items = _heavy(Recommender.load_items)
    build = _heavy(Recommender.build)
    refresh = _heavy(Recommender.refresh)
    check = _heavy(Recommender.check)
    evaluate = _heavy(Recommender.evaluate)
    tune = _heavy(Recommender.tune)
    audit = _heavy(Recommender.audit)
    duplicates = _heavy(Recommender.duplicates)
    gray_sheep = _heavy(Recommender.gray_sheep)
    suspects = _heavy(Recommender.suspects)
    placements = _heavy(Recommender.placements)
    results = _heavy(Recommender.results)
    follow = _heavy(Recommender.follow)
    follow_items = _heavy(Recommender.follow_items)
    unfollow = _heavy(Recommender.unfollow)
    export = _heavy(Recommender.export)
    export_events = _heavy(Recommender.export_events)
    export_items = _heavy(Recommender.export_items)
    precompute = _heavy(Recommender.precompute)
