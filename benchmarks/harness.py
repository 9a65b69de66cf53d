"""What the benchmarks share: a scratch schema on the server at CFDB_URL, timers and a table."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager

import numpy as np
import psycopg

from cfdb import Recommender, embedded

# What the private server tunes.
TUNED = ["shared_buffers", "work_mem", "maintenance_work_mem", "max_wal_size", "random_page_cost"]


def connect(**options):
    return psycopg.connect(os.environ["CFDB_URL"], autocommit=True, **options)


@contextmanager
def empty_schema(name):
    schema = f"bench_{name}_{os.getpid()}"
    with connect() as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    try:
        yield schema
    finally:
        with connect() as connection:
            connection.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


@contextmanager
def scratch(name):
    """A migrated recommender whose schema is dropped afterwards."""
    with empty_schema(name) as schema, Recommender(schema=schema) as recommender:
        recommender.migrate()
        yield recommender


@contextmanager
def stock_server():
    """Points CFDB_URL at a new cluster with PostgreSQL's default settings."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            os.environ["CFDB_URL"] = embedded.start(folder)
            with connect() as connection:
                query = "SELECT name, boot_val FROM pg_settings WHERE name = ANY (%s)"
                for name, default in connection.execute(query, [TUNED]).fetchall():
                    connection.execute(f"ALTER SYSTEM SET {name} = {default}")
            embedded.stop(folder)
            os.environ["CFDB_URL"] = embedded.start(folder)
            yield
        finally:
            embedded.stop(folder)


@contextmanager
def worker(rec):
    """Runs `cfdb worker`. Gives the backlog's age in seconds, sampled once a second."""
    process = subprocess.Popen([sys.executable, "-m", "cfdb", "--schema", rec.schema, "worker"])
    ages, done = [0.0], threading.Event()

    def watch():
        with connect() as connection:
            query = f"SELECT clock_timestamp() - min(since) FROM {rec.schema}._backlog"
            while not done.wait(1):
                if age := connection.execute(query).fetchone()[0]:
                    ages.append(age.total_seconds())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        while not rec.status().worker_running:
            assert process.poll() is None, "the worker did not start"
            time.sleep(0.1)
        yield ages
    finally:
        done.set()
        watcher.join()
        process.terminate()
        process.wait()


def table_megabytes(schema):
    """With their indexes, largest first."""
    query = """SELECT relname, pg_total_relation_size(oid)::float8 / 1e6 FROM pg_class
               WHERE relnamespace = %s::regnamespace AND relkind = 'r' ORDER BY 2 DESC"""
    with connect() as connection:
        return dict(connection.execute(query, [schema]).fetchall())


def megabytes(schema):
    return sum(table_megabytes(schema).values())


def wal_megabytes():
    """All that the cluster has written so far."""
    with connect() as connection:
        query = "SELECT (pg_current_wal_insert_lsn() - '0/0')::float8 / 1e6"
        return connection.execute(query).fetchone()[0]


def seconds(call, *arguments, **options):
    started = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - started


def milliseconds(call, inputs, warm_up=20):
    """The time of call(input) for each input after the first few."""
    return np.array([1000 * seconds(call, each) for each in inputs][warm_up:])


def row(name, ours, peer, unit, target):
    """`target` is the least peer / ours."""
    return {"name": name, "ours": ours, "peer": peer, "unit": unit, "target": target}


def judged(margin, target):
    return f"{margin:+.2f}%, target {target:+g}%, {'met' if margin >= target else 'MISSED'}"


def show(rows):
    for each in rows:
        ratio = each["peer"] / each["ours"]
        verdict = "met" if ratio >= each["target"] else "MISSED"
        print(
            f"{each['name']}: {each['ours']:.4g} against {each['peer']:.4g} {each['unit']}, "
            f"ratio {ratio:.3g}, target {each['target']:.3g}, {verdict}",
            flush=True,
        )
