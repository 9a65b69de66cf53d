"""Generated ratings at a large size: `python -m benchmarks.scale [USERS ITEMS RATINGS]`."""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import datasets, synthetic
from benchmarks.harness import milliseconds, row, scratch, seconds, show
from benchmarks.writing import megabytes, new_ratings, worker
from cfdb import Recommender

SIZES = {"25M": (160_000, 60_000, 25_000_000), "1M x 5": (1_000_000, 200_000, 5_000_000)}
WRITES_A_SECOND = 200


def write_file(path, size, count):
    ratings = synthetic.generate(*size, 0)
    ratings.to_parquet(path)
    return new_ratings(ratings, count, 0)


def load_and_build(schema, path):
    with Recommender(schema=schema) as rec:
        times = (
            seconds(rec.load, path, build=False, progress=True),
            seconds(rec.build, progress=True),
        )
    return *times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def in_new_process(function, *arguments):
    """So that its peak memory is its own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def movielens_median():
    ratings = datasets.load("ml-1m").ratings
    with scratch("small") as rec:
        rec.load(ratings)
        return np.median(milliseconds(rec.recommend, [w[0] for w in new_ratings(ratings, 520, 0)]))


def steady_writes(rec, writes, duration):
    """The oldest that the backlog got, and the rate of writes that was kept up."""
    with worker(rec) as (ages, _):
        started = time.monotonic()
        for done, write in enumerate(writes, 1):
            rec.rate(*write)
            time.sleep(max(0, started + done / WRITES_A_SECOND - time.monotonic()))
            if time.monotonic() - started > duration:
                break
        return max(ages), done / (time.monotonic() - started)


def run(size=SIZES["25M"], steady=True):
    with tempfile.TemporaryDirectory() as folder, scratch("scale") as rec:
        path = Path(folder, "ratings.parquet")
        writes = in_new_process(write_file, path, size, 400_000)
        load, build, gigabytes = in_new_process(load_and_build, rec.schema, path)
        print(
            f"{size}: load {load:.0f} s, build {build:.0f} s, {megabytes(rec.schema):.0f} MB stored"
        )
        recommend = np.median(milliseconds(rec.recommend, [user for user, _, _ in writes[:520]]))
        rate = milliseconds(lambda write: rec.rate(*write), writes[:520])
        print(f"rate: median {np.median(rate):.1f} ms")
        rows = [
            row("load and build against 20 minutes", load + build, 1200, "s", 1),
            row("peak memory against 6 GB", gigabytes, 6, "GB", 1),
            row("recommend against MovieLens 1M's", recommend, movielens_median(), "ms", 1 / 2),
            # The budget counts joined ratings, at five million a second.
            row(
                "p99 of rate against its budget",
                np.percentile(rate, 99),
                rec.settings()["write_budget"] / 5e3,
                "ms",
                1,
            ),
        ]
        show(rows)
        if steady:
            neighbors = seconds(rec.build, learn=False)
            age, kept_up = steady_writes(rec, writes[520:], 3.2 * neighbors)
            print(f"kept up {kept_up:.0f} writes a second")
            rows.append(
                row("oldest backlog against one neighbor build", age, neighbors, "s", 1 / 3)
            )
            show(rows[-1:])
    return rows


if __name__ == "__main__":
    numbers = [int(word) for word in sys.argv[1:] if word != "--no-steady-writes"]
    run(tuple(numbers) or SIZES["25M"], "--no-steady-writes" not in sys.argv)
