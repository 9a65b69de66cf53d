"""What the benchmarks share: a scratch schema on the server at CFDB_URL, timers and a table."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import psycopg

from cfdb import Recommender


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


def seconds(call, *arguments, **options):
    started = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - started


def command_seconds(schema, method, arguments, options):
    """The time of the command that does what the Python method does with these arguments."""
    words = [sys.executable, "-m", "cfdb", "--schema", schema, method.replace("_", "-")]
    if method == "configure":
        arguments, options = [options], {}
    if method == "uninstall":
        options = {"yes": True}
    for each in arguments:
        if isinstance(each, dict):
            words += [f"{name}={value}" for name, value in each.items()]
        else:
            words += each if isinstance(each, list) else [str(each).replace("True", "true")]
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            words.append(f"--{flag}={value}")
    return seconds(subprocess.run, words, check=True, capture_output=True)


def milliseconds(call, inputs, warm_up=20):
    """The time of call(input) for each input after the first few."""
    return np.array([1000 * seconds(call, each) for each in inputs][warm_up:])


def row(name, ours, peer, unit, target):
    """`target` is the least peer / ours."""
    return {"name": name, "ours": ours, "peer": peer, "unit": unit, "target": target}


def show(rows):
    for each in rows:
        ratio = each["peer"] / each["ours"]
        verdict = "met" if ratio >= each["target"] else "MISSED"
        print(
            f"{each['name']}: {each['ours']:.4g} against {each['peer']:.4g} {each['unit']}, "
            f"ratio {ratio:.3g}, target {each['target']:.3g}, {verdict}",
            flush=True,
        )
