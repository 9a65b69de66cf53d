"""Training and serving on MovieLens 1M (an 80/20 split), beside LensKit and Surprise.

`--no-svdpp` leaves out the comparison with SVD++, whose fit takes minutes.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.harness import connect, milliseconds, row, scratch, seconds, show
from cfdb import Recommender

WARM_UP = 20


def peer(python, script, *arguments):
    command = [os.environ[python], Path(__file__).parent / "peers" / script, *arguments]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def run():
    train, test = datasets.split(datasets.load("ml-1m").ratings, 0)
    users = np.random.default_rng(0).choice(train["user_id"].unique(), 1020, replace=False).tolist()
    with tempfile.TemporaryDirectory() as folder, scratch("serve") as rec:
        files = [Path(folder, name) for name in ("train.parquet", "test.parquet")]
        for frame, file in zip((train, test), files, strict=True):
            frame.to_parquet(file)
        surprise = peer("CFDB_RATING_PEERS_PYTHON", "surprise_times.py", *files, *sys.argv[1:])
        rec.load(train)  # This first build also loads the compiled code.
        build = seconds(rec.build)
        pairs = test[["user_id", "item_id"]]
        predictions = seconds(rec.predict_many, pairs)
        with connect() as connection:
            alone = seconds(Recommender(connection, rec.schema).predict_many, pairs)
        print(f"predict_many on a single connection: {alone:.1f} s")

        times = peer("CFDB_LENSKIT_PYTHON", "serving.py", files[0], json.dumps(users))
        knn, ease = (np.median(times[name][WARM_UP:]) for name in ("user-knn", "ease"))
        by_user = milliseconds(lambda user: rec.recommend(user, method="user"), users, WARM_UP)
        live = milliseconds(rec.recommend, users, WARM_UP)
        rec.precompute(users)
        stored = milliseconds(rec.recommend, users, WARM_UP)
    median = np.median(live)
    return [
        row('recommend(method="user") against LensKit user-kNN', np.median(by_user), knn, "ms", 5),
        row("live recommend against LensKit EASE", median, ease, "ms", 1 / 1.5),
        row("its p99 against its median", np.percentile(live, 99), median, "ms", 1 / 5),
        row("stored recommend against LensKit EASE", np.median(stored), ease, "ms", 5),
        row("build against Surprise SVD++", build, surprise["svd++ fit"], "s", 5),
        row(
            "predict_many against Surprise item-kNN",
            predictions,
            surprise["item-knn predictions"],
            "s",
            2,
        ),
    ]


if __name__ == "__main__":
    show(each for each in run() if each["peer"])
