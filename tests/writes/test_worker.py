import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from cfdb import Recommender, SchemaMismatch
from cfdb.upkeep.pacing import Load
from cfdb.upkeep.worker import Worker
from tests.writes import truth
from tests.writes.truth import eventually, workers


def test_two_workers_clear_the_backlog_and_rebuild_once_enough_has_changed(crowded, sql, caplog):
    caplog.set_level("INFO", "cfdb.worker")
    crowded.configure(write_budget=0)
    with workers(crowded, 2):
        for seed in (1, 2):
            crowded.rate_many(truth.crowd(20, seed=seed))
            eventually(
                lambda: sql("SELECT writes_since_model, pending FROM cfdb.status") == [(0, 0)]
            )
        status = crowded.status()
    assert status.worker_running
    assert "rebuilt" in caplog.text
    assert not crowded.status().worker_running
    assert "will retry" not in caplog.text
    truth.assert_exact(sql)


def test_training_holds_back_no_vacuum(crowded, sql, monkeypatch):
    holding = """SELECT query FROM pg_stat_activity WHERE datname = current_database()
                 AND state = 'idle in transaction' AND backend_xmin IS NOT NULL"""
    seen = []
    monkeypatch.setattr("cfdb.upkeep.worker.build", lambda _: seen.append(sql(holding)))
    monkeypatch.setattr("cfdb.upkeep.worker.Worker._store_lists", lambda *_: 1.0)
    crowded.refresh()
    with workers(crowded):
        eventually(lambda: seen)
    assert seen[0] == []


def leave_waiting(rec, users):
    """Has that many new users write, and leaves their lists queued."""
    rec.configure(write_budget=0)
    rec.rate_many([(f"waiting{n}", "i1", 5) for n in range(users)])
    rec.configure(write_budget=None)


def run_once(rec, *jobs):
    """A heartbeat and then each job in turn. A running worker would end an overload at once."""
    worker = Worker(rec._link, 0.02, 0.05)
    with rec._link() as link:
        for job in (Worker._beat, *jobs):
            job(worker, link)


def commit_stores_neighbors(sql, newcomer):
    sql(truth.INSERT, [newcomer, "i2", 5])
    return bool(sql("SELECT 1 FROM cfdb.user_neighbors WHERE user_id = %s", [newcomer]))


@pytest.mark.parametrize(("waiting", "overloaded"), [(8, False), (9, True)])
def test_in_overload_commits_only_log_until_the_backlog_is_gone(crowded, sql, waiting, overloaded):
    crowded.refresh()
    leave_waiting(crowded, waiting)
    run_once(crowded)
    assert commit_stores_neighbors(sql, "during") != overloaded
    truth.assert_statistics(sql)
    assert "i2" not in [row.item_id for row in crowded.recommend("during")]

    run_once(crowded, Worker._clear_backlog)
    truth.assert_exact(sql)
    assert commit_stores_neighbors(sql, "after")


@pytest.mark.parametrize(
    ("writes_a_second", "changed_share", "trains"),
    [(900, 0.9, False), (900, 1.1, True), (1100, 9, False)],
)
def test_training_waits_for_its_share_and_for_a_burst_to_end(
    crowded, writes_a_second, changed_share, trains
):
    crowded.build()
    leave_waiting(crowded, 100)
    worker = Worker(crowded._link, 0.02, 100 / crowded.status().ratings / changed_share)
    worker._load = Load(writes_a_second=writes_a_second)
    with crowded._link() as link:
        worker._rebuild(link)
    assert crowded.status().writes_since_model == (0 if trains else 100)


@pytest.mark.parametrize(("writes_a_second", "stores"), [(0, True), (1, False)])
def test_no_top_list_is_stored_that_would_soon_be_outdated(crowded, writes_a_second, stores):
    crowded.refresh()
    worker = Worker(crowded._link, 0.02, 0.05)
    worker._load = Load(writes_a_second=writes_a_second)
    with crowded._link() as link:
        worker._store_lists(link)
    assert (crowded.precompute() == 0) == stores


def test_a_running_worker_works_off_an_overload_and_ends_it(crowded, sql):
    crowded.build()
    leave_waiting(crowded, 12)
    run_once(crowded)
    assert not commit_stores_neighbors(sql, "during")
    with workers(crowded):
        eventually(lambda: sql("SELECT pending FROM cfdb.status") == [(0,)])
        truth.assert_exact(sql)
    assert commit_stores_neighbors(sql, "after")


@pytest.fixture
def command(cfdb_url):
    """Starts `cfdb worker`, and kills it if the test leaves it running."""
    with ExitStack() as cleanup:

        def start():
            arguments = [sys.executable, "-m", "cfdb", "--url", cfdb_url, "worker"]
            process = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
            return process

        yield start


def assert_stops_cleanly(worker):
    log = worker.communicate(timeout=30)[1]
    assert worker.returncode == 0
    assert "INFO stopped" in log
    assert "Traceback" not in log


def signal_the_process(pid):
    os.kill(pid, signal.SIGTERM)


def signal_another_thread(pid):
    """Linux hands a signal to the thread that it names, so the main thread sleeps on."""
    if sys.platform != "linux":
        pytest.skip("only Linux lets another process name a thread")
    os.kill(min(set(map(int, os.listdir(f"/proc/{pid}/task"))) - {pid}), signal.SIGTERM)


def signal_again_and_again(pid):
    for number in [signal.SIGTERM, signal.SIGINT] * 5000:
        os.kill(pid, number)


@pytest.mark.parametrize(
    "send", [signal_the_process, signal_another_thread, signal_again_and_again]
)
def test_the_command_stops_cleanly_on_a_signal(crowded, sql, command, send):
    crowded.build()
    crowded.configure(write_budget=0)
    crowded.rate("new", "i1", 5)
    worker = command()
    eventually(lambda: crowded.status().worker_running and not truth.pending(sql))
    send(worker.pid)
    assert_stops_cleanly(worker)
    assert not crowded.status().worker_running
    assert crowded.check().ok


@pytest.mark.parametrize("started", [False, True], ids=["starting", "running"])
def test_the_command_stops_while_the_server_keeps_it_waiting(sql, connect, command, started):
    if started:
        worker = command()
        assert "INFO started" in worker.stderr.readline()
    connect(autocommit=False).execute("LOCK cfdb._worker")
    if not started:
        worker = command()
    eventually(lambda: sql(truth.WAITING) != [(0,)])
    worker.terminate()
    assert_stops_cleanly(worker)


def test_a_missing_schema_stops_the_worker(cfdb_url):
    with Recommender(cfdb_url, "absent") as rec, pytest.raises(SchemaMismatch):
        rec.run_worker(threading.Event())
