"""One Recommender serves many threads and processes, for a long time."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from cfdb import InvalidInput, Recommender


def work(rec, user):
    for item in range(5):
        rec.rate(user, item, 1 + item)
        with suppress(InvalidInput):
            rec.rate(user, item, float("inf"))
        assert str(item) not in [row.item_id for row in rec.recommend(user)]


def test_threads_share_a_pool(rec):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [rec] * 4, "abcd"))
    rec.refresh()
    assert rec.status().ratings == 20
    assert rec.check().ok


def test_threads_take_turns_on_one_connection(connect, stored):
    connection = connect(autocommit=False)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [Recommender(connection)] * 4, "abcd"))
    connection.commit()
    assert len(stored()) == 20


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_neither_uses_nor_closes_its_parents_connection(rec, stored):
    def backend():
        with rec._link() as link:
            return link.value("SELECT pg_backend_pid()")

    def child():
        assert backend() != parents
        work(rec, "child")
        rec.close()

    parents = backend()
    children = [multiprocessing.get_context("fork").Process(target=f) for f in (child, rec.close)]
    for process in children:
        process.start()
    work(rec, "parent")
    for process in children:
        process.join()
    assert [process.exitcode for process in children] == [0, 0]
    assert backend() == parents
    assert len(stored()) == 10


def test_connections_that_the_server_closed_are_replaced(rec, engine, hang_up, stored):
    for item, each in enumerate([rec, Recommender(engine)]):
        each.status()
        hang_up()
        each.rate("ada", item, 5)
    assert stored() == ["0", "1"]
