"""Training and serving on 80% of MovieLens 1M, with its times and titles, beside the peers.

    python -m benchmarks.serving [URL ...]

The peers are trained once, and measured beside each server: those given, or CFDB_URL.
`--no-svdpp` leaves out the comparison with SVD++, whose fit takes minutes.
"""

import argparse
import json
import os
import subprocess
import tempfile
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.harness import connect, milliseconds, row, scratch, seconds, show
from benchmarks.peers.turns import ANSWER
from cfdb import Recommender

PEERS = Path(__file__).parent / "peers"
USERS, TURN, WARM_UP = 1000, 50, 5


@contextmanager
def peer(python, script, *arguments):
    """Gives a function from a call's name and users to its milliseconds."""
    command = [os.environ[python], PEERS / script, *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:

        def times(name, users):
            print(json.dumps([name, users]), file=process.stdin, flush=True)
            line = next(line for line in process.stdout if line.startswith(ANSWER))
            return json.loads(line.removeprefix(ANSWER))

        yield times


def in_turns(calls, users):
    """Each call's milliseconds for each user. A turn starts with a few that are not counted."""
    times = defaultdict(list)
    for start in range(WARM_UP, len(users), TURN):
        for name, call in calls.items():
            times[name].extend(call(users[start - WARM_UP : start + TURN])[WARM_UP:])
    return times


def lists(rec, file, users):
    def ours(call):
        return partial(milliseconds, call, warm_up=0)

    with ExitStack() as stack:
        lenskit = stack.enter_context(peer("CFDB_LENSKIT_PYTHON", "serving.py", file, rec.schema))
        rectools = stack.enter_context(peer("CFDB_RECTOOLS_PYTHON", "sasrec.py", file))
        lenskit("EASE", users[:1]), rectools("SASRec", users[:1])  # Waits for their training.
        calls = {
            "EASE": partial(lenskit, "EASE"),
            "live": ours(rec.recommend),
            "stranger": ours(lambda user: rec.recommend(f"not {user}")),
            "linear": ours(partial(rec.recommend, method="linear")),
            "user": ours(partial(rec.recommend, method="user")),
            "user-kNN": partial(lenskit, "user-kNN"),
            "SASRec": partial(rectools, "SASRec"),
        }
        live = in_turns(calls, users)
        rec.precompute(users)
        calls = {name: partial(lenskit, name) for name in ("EASE", "ALS", "ALS and a query")}
        stored = in_turns(calls | {"stored": ours(rec.recommend)}, users)

    def compared(times, ours, theirs, target):
        medians = np.median(times[ours]), np.median(times[theirs])
        return row(f"{ours} against {theirs}", *medians, "ms", target)

    slowest, usual = np.percentile(live["live"], [99, 50])
    return [
        compared(live, "live", "EASE", 1),
        compared(live, "live", "SASRec", 2),
        row("its p99 against its median", slowest, usual, "ms", 1 / 5),
        compared(live, "linear", "EASE", 1),
        compared(live, "stranger", "live", 1),
        compared(live, "user", "user-kNN", 6),
        compared(stored, "stored", "EASE", 10),
        compared(stored, "stored", "ALS and a query", 1),
        compared(stored, "stored", "ALS", 1),
    ]


def run(train, test, file, surprise):
    users = np.random.default_rng(0).permutation(train["user_id"].unique())[: USERS + WARM_UP]
    with scratch("serve") as rec, connect() as connection:
        print(
            connection.execute(
                "SELECT 'PostgreSQL ' || current_setting('server_version')"
            ).fetchone()[0]
        )
        rec.load_items(datasets.catalog("ml1m"))
        rec.load(train)  # This first build also loads the compiled code.
        build, pairs = seconds(rec.build), test[["user_id", "item_id"]]
        shared = seconds(rec.predict_many, pairs)
        alone = seconds(Recommender(connection, rec.schema).predict_many, pairs)
        fit, knn = surprise["svd++ fit"], surprise["item-knn predictions"]
        return [
            row("build against Surprise's SVD++", build, fit, "s", 15),
            row("predict_many on one connection against Surprise's item-kNN", alone, knn, "s", 2),
            row("on four", shared, knn, "s", 2),
            *lists(rec, file, users.tolist()),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("urls", nargs="*", default=[os.environ.get("CFDB_URL")])
    parser.add_argument("--no-svdpp", action="store_true")
    given = parser.parse_args()
    ratings = datasets.log("ml1m").rename(columns={"at": "rated_at"})[datasets.COLUMNS]
    parts = datasets.split(ratings, 0)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("train.parquet", "test.parquet")]
        for frame, file in zip(parts, files, strict=True):
            frame.to_parquet(file)
        command = [os.environ["CFDB_RATING_PEERS_PYTHON"], PEERS / "surprise_times.py", *files]
        surprise = json.loads(subprocess.check_output(command + ["--no-svdpp"] * given.no_svdpp))
        for os.environ["CFDB_URL"] in given.urls:
            show(each for each in run(*parts, files[0], surprise) if each["peer"])


if __name__ == "__main__":
    main()
