"""Generated ratings and events at large sizes, each beside a tenth of it.

    python -m benchmarks.scale [--build-only] [SIZE...]

`--build-only` loads and builds, and times no reads or writes. Events are always run that way.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import datasets, synthetic
from benchmarks.harness import milliseconds, row, scratch, seconds, show, table_megabytes, worker
from benchmarks.writing import WRITERS, new_ratings
from cfdb import Recommender


class Costs(NamedTuple):
    load: float
    build: float
    memory: float  # Python's peak, in GB
    disk: float  # in GB


# Users, items, rows.
SIZES = {
    "25M": (160_000, 60_000, 25_000_000),
    "25M-events": (160_000, 60_000, 25_000_000),
    "1Mx5": (1_000_000, 200_000, 5_000_000),
}
WRITES_A_SECOND = 200
TIMED_CALLS = 1020
# The budget counts joined ratings, and the manual promises at least this many a millisecond.
JOINED_A_MILLISECOND = 5000


def write_file(path, size, of_events):
    if of_events:
        synthetic.generate_events(*size, 0).to_parquet(path)
        return []
    ratings = synthetic.generate(*size, 0)
    ratings.to_parquet(path)
    return new_ratings(ratings, 400_000, 0)


def load_and_build(schema, path, of_events):
    with Recommender(schema=schema) as rec:
        load = rec.load_events if of_events else rec.load
        times = seconds(load, path, build=False), seconds(rec.build)
    return *times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def build_neighbors(schema):
    with Recommender(schema=schema) as rec:
        return seconds(rec.build, learn=False)


def in_new_process(function, *arguments):
    """A child's peak memory starts from its parent's, so nothing large runs in the parent."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def median_recommend(rec, writes):
    return np.median(milliseconds(rec.recommend, [user for user, _, _ in writes[:TIMED_CALLS]]))


def movielens_median():
    ratings = datasets.load("ml-1m").ratings
    with scratch("small") as rec:
        rec.load(ratings)
        return median_recommend(rec, new_ratings(ratings, TIMED_CALLS, 0))


@contextmanager
def built(size, of_events):
    """Gives the recommender, some writes to make, and its costs, which it also prints."""
    with tempfile.TemporaryDirectory() as folder, scratch("scale") as rec:
        path = Path(folder, "rows.parquet")
        writes = in_new_process(write_file, path, size, of_events)
        spent = in_new_process(load_and_build, rec.schema, path, of_events)
        tables = table_megabytes(rec.schema)
        costs = Costs(*spent, sum(tables.values()) / 1000)
        print(
            f"{size}: load {costs.load:.1f} s, build {costs.build:.1f} s, "
            f"{costs.memory:.2f} GB in Python, {costs.disk:.2f} GB stored; MB by table:",
            ", ".join(f"{name} {size:.0f}" for name, size in tables.items() if size >= 1),
            flush=True,
        )
        yield rec, writes, costs


def call_times(rec, writes):
    """A usual recommend and each rate in milliseconds, and a neighbor build in seconds."""
    recommend = median_recommend(rec, writes)
    rate = milliseconds(lambda write: rec.rate(*write), writes[:TIMED_CALLS])
    neighbors = in_new_process(build_neighbors, rec.schema)
    print(
        f"neighbor build {neighbors:.1f} s, recommend {recommend:.2f} ms, "
        f"rate {np.median(rate):.1f} ms (p99 {np.percentile(rate, 99):.0f})",
        flush=True,
    )
    return recommend, rate, neighbors


def steady_writes(rec, writes, duration):
    """The oldest that the backlog got, and the rate of writes that was kept up. Each write has its
    appointed time, so one that is late makes the next ones hurry."""
    count = int(duration * WRITES_A_SECOND)
    with worker(rec) as ages, ThreadPoolExecutor(WRITERS) as writers:
        started = time.monotonic()

        def write(number):
            time.sleep(max(0, started + number / WRITES_A_SECOND - time.monotonic()))
            rec.rate(*writes[number])

        list(writers.map(write, range(count)))
        return max(ages), count / (time.monotonic() - started)


def in_use(rec, writes):
    recommend, rate, neighbors = call_times(rec, writes)
    budget = rec.settings()["write_budget"] / JOINED_A_MILLISECOND
    # Long enough for a backlog to outlast the target.
    age, kept_up = steady_writes(rec, writes[TIMED_CALLS:], 3.5 * neighbors)
    print(f"kept up {kept_up:.0f} writes a second")
    return [
        row("recommend against MovieLens 1M's", recommend, movielens_median(), "ms", 1 / 2),
        row("p99 of rate against its budget", np.percentile(rate, 99), budget, "ms", 1),
        row("oldest backlog against one neighbor build", age, neighbors, "s", 1 / 3),
    ]


def run(name, build_only):
    size, of_events = SIZES[name], name.endswith("events")
    makes_calls = not (build_only or of_events)
    with built(tuple(number // 10 for number in size), of_events) as (rec, writes, tenth):
        if makes_calls:
            call_times(rec, writes)
    with built(size, of_events) as (rec, writes, costs):
        growth = zip(Costs._fields, np.divide(costs, tenth), strict=True)
        print("Ten times the size:", ", ".join(f"{part} {ratio:.1f}x" for part, ratio in growth))
        rows = in_use(rec, writes) if makes_calls else []
    if name == "1Mx5":
        rows.append(row("build against 2 minutes", costs.build, 120, "s", 1))
        rows.append(row("disk against 2 GB", costs.disk, 2, "GB", 1))
    return [
        *rows,
        row("load and build against 10 minutes", costs.load + costs.build, 600, "s", 1),
        row("peak memory against 6 GB", costs.memory, 6, "GB", 1),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sizes", nargs="*", metavar="SIZE", help=", ".join(SIZES))
    parser.add_argument("--build-only", action="store_true")
    given = parser.parse_args()
    if unknown := set(given.sizes) - set(SIZES):
        parser.error(f"no such size: {', '.join(sorted(unknown))}")
    for name in given.sizes or SIZES:
        show(run(name, given.build_only))


if __name__ == "__main__":
    main()
