import signal
import subprocess
import sys
import threading

import pytest

from cfdb import Recommender, SchemaMismatch
from tests.writes import truth
from tests.writes.truth import eventually, workers


def test_two_workers_clear_the_backlog_and_rebuild_once_enough_has_changed(crowded, sql, caplog):
    caplog.set_level("INFO", "cfdb.worker")
    crowded.configure(write_budget=0)
    with workers(crowded, 2):
        for seed in (1, 2):
            crowded.rate_many(truth.crowd(20, seed=seed))
            eventually(lambda seed=seed: caplog.text.count("rebuilt") >= seed)
            eventually(lambda: not truth.pending(sql))
        status = crowded.status()
    assert status.worker_running
    assert status.writes_since_model == 0
    assert not crowded.status().worker_running
    assert "will retry" not in caplog.text
    truth.assert_exact(sql)


def test_the_command_stops_cleanly_on_sigterm(crowded, sql, cfdb_url):
    crowded.configure(write_budget=0)
    crowded.rate("new", "i1", 5)
    command = [sys.executable, "-m", "cfdb", "--url", cfdb_url, "worker"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as worker:
        try:
            eventually(lambda: crowded.status().worker_running and not truth.pending(sql))
        finally:
            worker.send_signal(signal.SIGTERM)
        log = worker.communicate(timeout=60)[1]
    assert worker.returncode == 0
    assert "INFO stopped" in log
    assert "Traceback" not in log
    assert not crowded.status().worker_running
    assert crowded.check().ok


def test_a_missing_schema_stops_the_worker(cfdb_url):
    with Recommender(cfdb_url, "absent") as rec, pytest.raises(SchemaMismatch):
        rec.run_worker(threading.Event())
