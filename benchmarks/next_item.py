"""How well SQL's default list predicts the next item, beside published figures.

    python -m benchmarks.next_item [--sets ml1m ...] [--users 5000] [--shuffle-ties]

Each user's last item is held out, seen items are hidden, and the score is nDCG@10 over the whole
catalog. Many rows tie in time, and published figures profit from the file's order of ties.
Diginetica is scored by HR@20 from every prefix of its test sessions, with seen items allowed.
"""

import argparse
import time

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.harness import scratch
from benchmarks.peers.ndcg import ndcg

TARGETS = {"ml1m": 0.182, "beauty": 0.075, "sports": 0.039, "diginetica": 0.5422}
PUBLISHED = {
    "ml1m": "SASRec 0.1821, HSTU-large 0.2164",
    "beauty": "eSASRec 0.0523, TALE 0.0554",
    "sports": "eSASRec 0.0323",
    "diginetica": "GCE-GNN 0.5422",
}
# Diginetica has only an order, which becomes seconds since 2016.
SESSIONS_BEGIN = 1_451_606_400


def sample(frame, size, seed):
    return frame.sample(min(size or len(frame), len(frame)), random_state=seed)


def last_items(rec, name, given):
    log = datasets.log(name)
    if given.shuffle_ties:
        log = sample(log, None, given.seed).sort_values("at", kind="stable")
    earlier = log.duplicated("user_id", keep="last")
    rec.load_items(datasets.catalog(name))
    rec.load_events(datasets.events(log[earlier].assign(event="purchase")))
    test = sample(log[~earlier].sort_values("user_id"), given.users, given.seed)
    lists = rec.recommend_many(test["user_id"], 10)
    return "nDCG@10", ndcg(lists, test.assign(rating=1), 1), len(test)


def sessions(rec, name, given):
    log = datasets.log(name).drop(columns="basket").assign(event="view")
    log["at"] += SESSIONS_BEGIN
    rec.load_events(datasets.events(log[log["split"] == "train"]))
    visits = log[log["split"] == "test"].groupby("user_id")["item_id"].agg(list)
    cases = pd.Series([(each[:k], each[k]) for each in visits for k in range(1, len(each))])
    hits = [
        any(r.item_id == item for r in rec.recommend("visitor", 20, recent=past, include_seen=True))
        for past, item in sample(cases, given.users, given.seed)
    ]
    return "HR@20", np.mean(hits), len(hits)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--users", type=int, help="score a sample of the users, or of the prefixes")
    parser.add_argument("--shuffle-ties", action="store_true", help="shuffle rows of equal time")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for name in given.sets:
        began = time.perf_counter()
        with scratch("next_item") as rec:
            metric, value, n = (sessions if name == "diginetica" else last_items)(rec, name, given)
        verdict = f"target {TARGETS[name]}, {'met' if value >= TARGETS[name] else 'MISSED'}"
        print(
            f"{name}: {metric} {value:.4f} on {n:,} cases, in {time.perf_counter() - began:.0f} s;",
            "ties shuffled" if given.shuffle_ties else f"{verdict} ({PUBLISHED[name]})",
            flush=True,
        )


if __name__ == "__main__":
    main()
