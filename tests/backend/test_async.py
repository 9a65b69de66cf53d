import asyncio
import inspect
import threading

import anyio
import pandas as pd
import psycopg
import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from cfdb import AsyncRecommender, InvalidInput, Recommender, Unavailable
from cfdb.files import ratings as reading
from tests.writes.truth import WAITING

pytestmark = pytest.mark.anyio

FRAME = pd.DataFrame({"user": list("aabbc"), "item": list("xyxzz"), "rating": [5, 4, 5, 3, 2]})


@pytest.fixture
async def async_engine(engine_url):
    engine = create_async_engine(engine_url, pool_size=2, max_overflow=0)
    yield engine
    await engine.dispose()


@pytest.fixture(params=["psycopg", "AsyncConnection", "AsyncSession"])
async def caller(request, async_engine, cfdb_url):
    if request.param == "psycopg":
        opened = await psycopg.AsyncConnection.connect(cfdb_url)
    elif request.param == "AsyncConnection":
        opened = await async_engine.connect()
    else:
        opened = AsyncSession(async_engine)
    yield opened
    await opened.close()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.fixture
def blocked(connect, sql):
    """Makes writes of ada's rating of `held` wait, and says whether one is waiting."""
    connect(autocommit=False).execute("SELECT cfdb.rate('ada', 'held', 1)")
    return lambda: sql(WAITING) != [(0,)]


def test_both_classes_have_the_same_methods():
    def methods(kind):
        return {
            name: list(inspect.signature(method).parameters.values())
            for name, method in inspect.getmembers(kind, callable)
            if not name.startswith("_")
        }

    missing = methods(Recommender).keys() - methods(AsyncRecommender).keys()
    assert not missing, "Add a _light or _heavy line for each to AsyncRecommender."
    assert methods(AsyncRecommender) == methods(Recommender)
    assert all(
        inspect.iscoroutinefunction(getattr(AsyncRecommender, m)) for m in methods(Recommender)
    )


async def test_answers_equal_the_blocking_ones(films, cfdb_url):
    async with AsyncRecommender(cfdb_url) as rec:
        assert await rec.recommend("ada", 2, method="user") == films.recommend(
            "ada", 2, method="user"
        )
        assert await rec.predict("ada", "heat") == films.predict("ada", "heat")
        assert (await rec.recommend_many()).equals(films.recommend_many())
        assert await rec.settings() == films.settings()
        many = await rec.recommend_many(["ada"] * 700, method="baseline")
        assert len(many) == 2100


async def test_a_rating_follows_the_callers_transaction(caller, stored):
    rec = AsyncRecommender(caller)
    await rec.rate("ada", "undone", 5)
    await rec.load(FRAME, build=False)
    await caller.rollback()
    calls = [rec.rate("ada", item, 5) for item in ("dune", "", "heat")]
    results = await asyncio.gather(*calls, return_exceptions=True)
    assert [type(result) for result in results] == [type(None), InvalidInput, type(None)]
    assert stored() == []
    await caller.commit()
    assert stored() == ["dune", "heat"]


async def test_more_tasks_than_connections(async_engine, stored, hang_up):
    rec = AsyncRecommender(async_engine)
    await asyncio.gather(*(rec.rate_many([("ada", item, 3)]) for item in range(10)))
    hang_up()
    await asyncio.gather(*(rec.rate("bob", item, 3) for item in range(10)))
    assert len(stored()) == 20


async def test_the_loop_runs_during_heavy_calls(cfdb_url, monkeypatch):
    loop, read = asyncio.get_running_loop(), reading.read_ratings

    def read_if_the_loop_answers(*arguments, **options):
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(10)
        return read(*arguments, **options)

    monkeypatch.setattr(reading, "read_ratings", read_if_the_loop_answers)
    async with AsyncRecommender(cfdb_url, "second") as rec:
        await rec.migrate()
        assert (await rec.load(FRAME)).added == 5
        assert (await rec.check()).ok
        assert (await rec.status()).model_age is not None


async def test_cancelling_undoes_only_that_call(caller, blocked, stored):
    rec = AsyncRecommender(caller)
    await rec.rate("ada", "before", 5)
    for call in (rec.rate("ada", "held", 5), rec.rate_many([("ada", "a", 5), ("ada", "held", 5)])):
        task = asyncio.create_task(call)
        await until(blocked)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    async with anyio.create_task_group() as group:  # It cancels again at every await.
        group.start_soon(rec.rate, "ada", "held", 5)
        await until(blocked)
        group.cancel_scope.cancel()
    await rec.rate("ada", "later", 5)
    await caller.commit()
    assert stored() == ["before", "later"]


@pytest.mark.parametrize("pooled", [False, True])
async def test_cancelling_at_any_moment_leaves_connections_sound(async_engine, pooled, stored):
    async with AsyncSession(async_engine) as session:
        rec = AsyncRecommender(async_engine if pooled else session)
        for turns in range(40):
            task = asyncio.create_task(
                rec.load(FRAME, False) if turns % 4 == 3 else rec.recommend(1)
            )
            for _ in range(turns):
                await asyncio.sleep(0.001 if turns % 2 else 0)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled() or task.exception() is None
            await rec.rate("ada", "kept" * (turns + 1), 5)
        await session.commit()
    assert async_engine.pool.checkedout() == 0
    assert sum(item.startswith("kept") for item in stored()) == 40
    async with async_engine.connect() as reused:
        await reused.execute(text("DELETE FROM cfdb.ratings"))
    assert stored()


async def test_the_worker_stops_when_cancelled(cfdb_url, rec):
    async with AsyncRecommender(cfdb_url) as background:
        task = asyncio.create_task(background.run_worker(threading.Event(), 0.01))
        await until(lambda: rec.status().worker_running)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    assert not rec.status().worker_running


async def test_many_writes_hold_few_subtransactions(caller, sql):
    for item in range(70):
        await AsyncRecommender(caller).rate("ada", item, 5)
    with pytest.raises(InvalidInput):
        await AsyncRecommender(caller).rate("", "dune", 5)
    await caller.commit()
    [(ratings, writers)] = sql("SELECT count(*), count(DISTINCT xmin::text) FROM cfdb.ratings")
    assert ratings == 70
    assert writers < 32


async def test_a_pipeline_is_refused(cfdb_url):
    async with await psycopg.AsyncConnection.connect(cfdb_url) as connection, connection.pipeline():
        with pytest.raises(InvalidInput, match="pipeline"):
            await AsyncRecommender(connection).recommend("ada")


async def test_the_wrong_kind_of_target_is_refused(async_engine, engine, connect, tmp_path):
    for target in (Session(engine), connect(), async_engine.connect(), 5):
        with pytest.raises(InvalidInput):
            AsyncRecommender(target)
    for target in (async_engine, AsyncSession(async_engine)):
        with pytest.raises(InvalidInput, match="AsyncRecommender"):
            Recommender(target)
    with pytest.raises(Unavailable):
        await AsyncRecommender(f"postgresql:///shop?host={tmp_path}").status()
