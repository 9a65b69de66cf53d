"""Generated ratings at large sizes, each beside a tenth of it: `python -m benchmarks.scale [SIZE...]`."""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks import datasets, synthetic
from benchmarks.harness import megabytes, milliseconds, row, scratch, seconds, show, worker
from benchmarks.writing import WRITERS, new_ratings
from cfdb import Recommender

# Users, items, ratings.
SIZES = {"25M": (160_000, 60_000, 25_000_000), "1Mx5": (1_000_000, 200_000, 5_000_000)}
WRITES_A_SECOND = 200
TIMED_CALLS = 1020
# The budget counts joined ratings, and the manual promises at least this many a millisecond.
JOINED_A_MILLISECOND = 5000


def write_file(path, size):
    ratings = synthetic.generate(*size, 0)
    ratings.to_parquet(path)
    return new_ratings(ratings, 400_000, 0)


def load_and_build(schema, path):
    with Recommender(schema=schema) as rec:
        times = seconds(rec.load, path, build=False), seconds(rec.build)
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
def built(size):
    """Gives the recommender, some writes to make, and its costs, which it also prints."""
    with tempfile.TemporaryDirectory() as folder, scratch("scale") as rec:
        path = Path(folder, "ratings.parquet")
        writes = in_new_process(write_file, path, size)
        load, build, gigabytes = in_new_process(load_and_build, rec.schema, path)
        stored, recommend = megabytes(rec.schema), median_recommend(rec, writes)
        rate = milliseconds(lambda write: rec.rate(*write), writes[:TIMED_CALLS])
        neighbors = in_new_process(build_neighbors, rec.schema)
        print(
            f"{size}: load {load:.1f} s, build {build:.1f} s, neighbor build {neighbors:.1f} s, "
            f"{gigabytes:.2f} GB in Python, {stored:.0f} MB stored, recommend {recommend:.2f} ms, "
            f"rate {np.median(rate):.1f} ms (p99 {np.percentile(rate, 99):.0f})",
            flush=True,
        )
        yield rec, writes[TIMED_CALLS:], (load + build, gigabytes, recommend, rate, neighbors)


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


def run(size, movielens):
    with built(tuple(number // 10 for number in size)):
        pass
    with built(size) as (rec, writes, (setup, gigabytes, recommend, rate, neighbors)):
        budget = rec.settings()["write_budget"] / JOINED_A_MILLISECOND
        # Long enough for a backlog to outlast the target.
        age, kept_up = steady_writes(rec, writes, 3.5 * neighbors)
    print(f"kept up {kept_up:.0f} writes a second")
    return [
        row("load and build against 20 minutes", setup, 1200, "s", 1),
        row("peak memory against 6 GB", gigabytes, 6, "GB", 1),
        row("recommend against MovieLens 1M's", recommend, movielens, "ms", 1 / 2),
        row("p99 of rate against its budget", np.percentile(rate, 99), budget, "ms", 1),
        row("oldest backlog against one neighbor build", age, neighbors, "s", 1 / 3),
    ]


if __name__ == "__main__":
    reference = movielens_median()
    for name in sys.argv[1:] or SIZES:
        show(run(SIZES[name], reference))
