"""kill -9 loses no committed rating and leaves no cache wrong."""

import itertools
import multiprocessing
import os
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from cfdb import CfdbError, Recommender, embedded
from cfdb.files import store
from tests.writes import truth
from tests.writes.truth import INSERT, eventually, frame

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def kill_at(cfdb_url, before_each_statement):
    """Runs a job in a process that dies just after the statement that holds `words`."""

    def run(words, job):
        def child():
            last = threading.local()

            def die_if_due(statement):
                if words in getattr(last, "statement", ""):
                    os.kill(os.getpid(), signal.SIGKILL)
                last.statement = statement

            before_each_statement(die_if_due)
            job(Recommender(cfdb_url))

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join(120)
        ended = process.exitcode
        process.kill()
        assert ended == -signal.SIGKILL, words

    return run


def assert_recovers(rec, sql):
    truth.assert_statistics(sql)
    rec.refresh()
    assert rec.check().problems == []
    truth.assert_exact(sql)


def write_for_ever(url, name, acknowledge):
    with psycopg.connect(url) as connection:
        for number in itertools.count():
            for item in (number % 8, (number + 3) % 8):
                connection.execute(INSERT, [f"{name}-{number}", f"i{item}", 1 + number % 5])
            connection.commit()
            acknowledge(f"{name}-{number}")


def assert_kept(sql, acknowledged):
    sizes = dict(sql("SELECT user_id, count(*) FROM cfdb.ratings WHERE user_id ~ '-' GROUP BY 1"))
    assert set(acknowledged) <= set(sizes)
    assert set(sizes.values()) == {2}


def test_a_writer(crowded, sql, cfdb_url):
    context = multiprocessing.get_context("fork")
    url = make_conninfo(cfdb_url, application_name="victim")
    doing = """SELECT 1 FROM pg_stat_activity
               WHERE datname = current_database() AND application_name = 'victim' AND query ^@ %s"""
    for commits, moment in enumerate(["COMMIT", "INSERT", "COMMIT"], 1):
        queue = context.SimpleQueue()
        writer = context.Process(target=write_for_ever, args=(url, commits, queue.put))
        writer.start()
        try:
            eventually(lambda queue=queue: not queue.empty())
            eventually(lambda moment=moment: sql(doing, [moment]), pause=0)
        finally:
            writer.kill()
        eventually(lambda: not sql(doing, [""]))
        acknowledged = []
        while not queue.empty():
            acknowledged.append(queue.get())
        assert_kept(sql, acknowledged)
        assert_recovers(crowded, sql)


def test_a_build(crowded, sql, kill_at):
    crowded.build()
    crowded.configure(write_budget=0)
    for seed, words in enumerate(
        ["._fold()", "_dequeue_user_lists", "_publish_user_lists", "_clear_models", "._model ("]
    ):
        crowded.rate_many(truth.crowd(seed=seed))
        committed = truth.stored(sql)
        kill_at(words, Recommender.build)
        assert truth.stored(sql) == committed
        assert crowded.status().model_age is not None
        assert_recovers(crowded, sql)


def test_the_worker(crowded, sql, kill_at):
    crowded.configure(write_budget=0)
    for seed, words in enumerate(["._fold()", "_work_off", "_publish_item_lists"]):
        crowded.rate_many(truth.crowd(seed=seed))
        committed = truth.stored(sql)
        kill_at(words, lambda rec: rec.run_worker(threading.Event()))
        assert truth.stored(sql) == committed
        assert_recovers(crowded, sql)


def test_a_load(rec, sql, kill_at, monkeypatch):
    monkeypatch.setattr(store, "BULK_ROWS", 1)
    for words in ["DISABLE TRIGGER", "CREATE INDEX", "_recount()"]:
        kill_at(words, lambda victim: victim.load(frame(truth.crowd())))
        assert truth.stored(sql) == {}
    rec.rate("first", "i1", 5)
    truth.assert_exact(sql)
    for words, size in [("ANALYZE pg_temp", 1), ("AS same", 1), ("VACUUM", 1 + len(truth.crowd()))]:
        kill_at(words, lambda victim: victim.load(frame(truth.crowd())))
        assert len(truth.stored(sql)) == size
        assert_recovers(rec, sql)


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.url = embedded.start(folder)

    def sql(self, statement, parameters=None):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return None if cursor.description is None else cursor.fetchall()

    def crash_and_restart(self):
        postmaster = int(Path(self.folder, "pgdata", "postmaster.pid").read_text().split()[0])
        for pid in [postmaster, *(pid for (pid,) in self.sql("SELECT pid FROM pg_stat_activity"))]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        embedded.start(self.folder)


@pytest.fixture(scope="module")
def server():
    with tempfile.TemporaryDirectory(prefix="cfdb") as folder:
        try:
            own = Server(folder)
            own.sql("ALTER SYSTEM SET max_prepared_transactions = 1")
            embedded.stop(folder)
            with Recommender(embedded.start(folder)) as rec:
                rec.migrate()
                rec.configure(k=2)
                rec.rate_many(truth.crowd())
            yield own
        finally:
            embedded.stop(folder)


def test_postgresql_under_a_writer_builds_and_a_worker_that_reconnects(server):
    def build_for_ever():
        while True:
            rec.build(learn=False)

    with Recommender(server.url) as rec, ThreadPoolExecutor(2) as pool:
        with truth.workers(rec):
            for commits in (1, 6, 15):
                acknowledged = []
                writing = pool.submit(write_for_ever, server.url, commits, acknowledged.append)
                building = pool.submit(build_for_ever)
                try:
                    eventually(lambda done=acknowledged, due=commits: len(done) >= due)
                finally:
                    server.crash_and_restart()
                assert isinstance(writing.exception(60), psycopg.OperationalError)
                assert isinstance(building.exception(60), CfdbError)
                assert_kept(server.sql, acknowledged)
                assert rec.check().problems == []
            rec.configure(write_budget=0)
            rec.rate("after", "i1", 5)
            eventually(lambda: not truth.pending(server.sql))
        assert_recovers(rec, server.sql)


def test_a_prepared_transaction_holds_no_lock_and_survives_a_crash(server):
    with psycopg.connect(server.url) as connection, Recommender(server.url) as rec:
        connection.tpc_begin("two-phase")
        connection.execute(INSERT, ["prepared", "i1", 5])
        connection.tpc_prepare()
        assert not server.sql("SELECT FROM pg_locks WHERE locktype = 'advisory' AND pid IS NULL")
        connection.close()
        server.crash_and_restart()
        server.sql("COMMIT PREPARED 'two-phase'")
        assert ("prepared", "i1") in truth.stored(server.sql)
        assert_recovers(rec, server.sql)
