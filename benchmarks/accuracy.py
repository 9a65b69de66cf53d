"""nDCG@10 and RMSE with default settings, through the database, beside the best tuned peers.

    python -m benchmarks.accuracy [--sets ml-100k ...] [--seeds 0 1 2 time]

The peers run in the interpreters that CFDB_LENSKIT_PYTHON and CFDB_RATING_PEERS_PYTHON name. They
are slow and deterministic, so their output is kept in the folder CFDB_PEER_CACHE, if that is set.
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.harness import judged, scratch
from benchmarks.peers.ndcg import ndcg
from benchmarks.peers.running import peer_results

SEEDS = ["0", "1", "2", "time"]
INTERPRETERS = {"ranking": "CFDB_LENSKIT_PYTHON", "rating": "CFDB_RATING_PEERS_PYTHON"}
# The least margin over the best peer, in percent: averaged over the sets, and on any one set.
TARGETS = {("ndcg", "random"): (5, 0), ("ndcg", "time"): (0, 0), ("rmse", "random"): (1, -0.5)}


def served(data, train, test, predicting):
    with scratch("accuracy") as recommender:
        if data.implicit:
            recommender.configure(feedback="implicit")
        if data.items is not None:
            recommender.load_items(data.items)
        recommender.load(train)
        users = test.loc[test["rating"] >= data.liked_from, "user_id"].unique()
        scores = {"ndcg": ndcg(recommender.recommend_many(users, 10), test, data.liked_from)}
        if predicting:
            errors = recommender.predict_many(test[["user_id", "item_id"]]) - test["rating"]
            scores["rmse"] = float(np.sqrt(np.mean(errors**2)))
    return scores


def compare(data, seed, alone):
    halves = datasets.split(data.ratings, seed if seed == "time" else int(seed))
    if seed != "time":
        halves = [half.drop(columns="rated_at", errors="ignore") for half in halves]
    ours = served(data, *halves, predicting=not data.implicit and seed != "time")
    if alone:
        print(
            f"{data.name} seed {seed}:",
            *(f"{name} {value:.4f}" for name, value in ours.items()),
            flush=True,
        )
        return
    ranking = ["--liked-from", str(data.liked_from), *["--implicit"] * data.implicit]
    for metric, value in ours.items():
        kind, options, sign = ("ranking", ranking, 1) if metric == "ndcg" else ("rating", [], -1)
        theirs = peer_results(
            f"{kind}-{data.name}-{seed}", kind, INTERPRETERS[kind], halves, *options
        )
        best = max(theirs, key=lambda name: sign * theirs[name][metric])
        peer = theirs[best][metric]
        margin = 100 * sign * (value / peer - 1)
        print(
            f"{data.name} seed {seed}: {metric} {value:.4f} against {peer:.4f} ({best}), {margin:+.2f}%",
            flush=True,
        )
        split = "time" if seed == "time" else "random"
        yield metric, split, data.name, value, peer, margin


def summarize(rows):
    results = pd.DataFrame(rows, columns=["metric", "split", "set", "ours", "peer", "margin"])
    for (metric, split), group in results.groupby(["metric", "split"]):
        on_average, on_each = TARGETS[metric, split]
        sets = group.groupby("set", sort=False)[["ours", "peer", "margin"]].mean()
        print(f"\n{metric}, {split} splits")
        for name, ours, peer, margin in sets.itertuples():
            print(f"  {name:<20} {ours:.4f} against {peer:.4f}, {judged(margin, on_each)}")
        print(f"  {f'average of {len(sets)}':<20} {judged(sets['margin'].mean(), on_average)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", nargs="+", choices=datasets.NAMES, default=datasets.NAMES)
    parser.add_argument("--seeds", nargs="+", default=SEEDS, help="whole numbers, or time")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    arguments = parser.parse_args()
    rows = []
    for data in map(datasets.load, arguments.sets):
        for seed in arguments.seeds:
            if seed != "time" or "rated_at" in data.ratings:
                rows += compare(data, seed, arguments.alone)
    summarize(rows)


if __name__ == "__main__":
    main()
