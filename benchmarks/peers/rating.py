"""RMSE and fit time of Surprise and myFM on one split, printed as JSON.

Runs in the peers' own environment and imports nothing from cfdb. Each peer is reported at the
point of its grid that does best on the test rows, which favors the peer. Both fit on one
thread, so times are CPU seconds, which other work on the machine does not inflate.
"""

import argparse
import contextlib
import itertools
import json
import sys
import time
from functools import partial

import myfm
import numpy as np
import pandas as pd
import surprise
from scipy.sparse import csr_matrix

IDS = ["user_id", "item_id"]


def grid(**choices):
    points = itertools.product(*choices.values())
    return [dict(zip(choices, point, strict=True)) for point in points]


def baseline_only(**options):
    return surprise.BaselineOnly(bsl_options=options, verbose=False)


def item_knn(k, shrinkage):
    options = {"name": "pearson_baseline", "user_based": False, "shrinkage": shrinkage}
    return surprise.KNNBaseline(k=k, sim_options=options, verbose=False)


def run_surprise(algorithm, train, test, **settings):
    reader = surprise.Reader(rating_scale=(train["rating"].min(), train["rating"].max()))
    rows = surprise.Dataset.load_from_df(train[[*IDS, "rating"]], reader).build_full_trainset()
    start = time.process_time()
    model = algorithm(**settings).fit(rows)
    seconds = time.process_time() - start
    pairs = zip(test["user_id"], test["item_id"], strict=True)
    return np.array([model.predict(user, item).est for user, item in pairs]), seconds


def one_hot(frame, train):
    """A column per user and per item in `train`; an unknown id sets no column."""
    rows, columns, width = [], [], 0
    for name in IDS:
        known = pd.Index(train[name].unique())
        codes = known.get_indexer(frame[name])
        rows.append(np.flatnonzero(codes >= 0))
        columns.append(width + codes[codes >= 0])
        width += len(known)
    rows, columns = np.concatenate(rows), np.concatenate(columns)
    return csr_matrix((np.ones(len(rows)), (rows, columns)), shape=(len(frame), width))


def run_myfm(train, test, rank):
    features = one_hot(train, train)
    groups = [train[name].nunique() for name in IDS]
    start = time.process_time()
    model = myfm.MyFMRegressor(rank=rank, random_seed=0)
    model.fit(features, train["rating"].to_numpy(), n_iter=200, group_shapes=groups)
    seconds = time.process_time() - start
    return model.predict(one_hot(test, train)), seconds


PEERS = {
    "surprise-baseline": (
        partial(run_surprise, baseline_only),
        grid(reg_u=[3, 15], reg_i=[2, 10]),
    ),
    "surprise-item-knn": (
        partial(run_surprise, item_knn),
        grid(k=[20, 40], shrinkage=[100]),
    ),
    "surprise-svd": (
        partial(run_surprise, partial(surprise.SVD, random_state=0)),
        grid(n_epochs=[20], reg_all=[0.02])
        + grid(n_epochs=[40], lr_all=[0.01], reg_all=[0.05, 0.1, 0.2]),
    ),
    "surprise-svd++": (partial(run_surprise, partial(surprise.SVDpp, random_state=0)), [{}]),
    "myfm": (run_myfm, grid(rank=[10, 32])),
}


def best_trial(run, points, train, test):
    trials = []
    for settings in points:
        predicted, seconds = run(train, test, **settings)
        clipped = np.clip(predicted, train["rating"].min(), train["rating"].max())
        rmse = float(np.sqrt(np.mean((clipped - test["rating"].to_numpy()) ** 2)))
        trials.append({"rmse": rmse, "fit_seconds": seconds, "settings": settings})
    return min(trials, key=lambda trial: trial["rmse"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="Parquet file with user_id, item_id and rating")
    parser.add_argument("test", help="Parquet file with the same columns")
    parser.add_argument("--skip", action="append", default=[], choices=PEERS, help="repeatable")
    arguments = parser.parse_args()
    train, test = (
        pd.read_parquet(path).astype({"rating": float})
        for path in (arguments.train, arguments.test)
    )
    with contextlib.redirect_stdout(sys.stderr):
        results = {
            name: best_trial(run, points, train, test)
            for name, (run, points) in PEERS.items()
            if name not in arguments.skip
        }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
