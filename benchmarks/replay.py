"""nDCG@10 of what SQL serves by default while a log is replayed, beside the best single rule.

    python -m benchmarks.replay [--sets deskdrop ...] [--only cfdb|rivals]

The last tenth of each log is replayed, with four builds. Before each sampled case, everything strictly
earlier is written, and its item is the one right answer. Both sides have the whole catalog from the
start. The best rival is picked on the cases themselves, which favors it. rtrec runs in the
interpreter that CFDB_RTREC_PYTHON names.
"""

import argparse
import time

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.harness import connect, judged, scratch
from benchmarks.peers.replayed import BUILDS, LENGTH, gains, schedule
from benchmarks.peers.running import peer_results
from cfdb.evaluation.metrics import ratio
from cfdb.evaluation.schedule import CASES_A_USER

# Whether repeats count. Where they do not, seen items are hidden.
SETS = {"deskdrop": False, "movietweetings-100k": False, "online_retail": False, "tmall2014": True}
RIVALS = {"rules": None, "online_slim": "CFDB_RTREC_PYTHON"}
# The least margin over the best rival, in percent.
ON_AVERAGE, ON_EACH, GOAL = 20, 5, 40


def read(name, cases, seed):
    """The log, with the columns `liked` and `case`, and the catalog or None."""
    if name in datasets.NAMES:
        data = datasets.load(name)
        log = data.ratings.rename(columns={"rated_at": "at"}).sort_values("at", kind="stable")
        log, items = log.assign(liked=log["rating"] >= data.liked_from), data.items
    else:
        bought = name in datasets.PURCHASES
        log = datasets.purchase_lines(name) if bought else datasets.log(name)
        log = log.drop(columns=[] if bought else ["basket"], errors="ignore")
        log, items = log.assign(liked=True), datasets.catalog(name)
    log = log.reset_index(drop=True)
    eligible = log["liked"] & (log.index >= int(BUILDS[0] * len(log)))
    if not SETS[name]:
        eligible &= ~log.duplicated(["user_id", "item_id"])
    shuffled = log[eligible].sample(frac=1, random_state=np.random.default_rng(seed))
    drawn = shuffled.groupby("user_id").head(CASES_A_USER)[:cases]
    return log.assign(case=log.index.isin(drawn.index)), items


def rivals(name, log, items, key):
    """The best settings of each rule, best first. Rivals get ids as numbers in order of arrival."""
    if items is None:
        items = pd.DataFrame({"item_id": log["item_id"].unique()})
    ids = pd.Index(pd.concat([log["item_id"], items["item_id"]]).unique())
    texts = items.set_index("item_id").reindex(index=ids, columns=["title", "tags"])
    texts["tags"] = [tags if isinstance(tags, list) else [] for tags in texts["tags"]]
    numbered = log.assign(
        user_id=pd.factorize(log["user_id"])[0], item_id=ids.get_indexer(log["item_id"])
    )
    frames, options = [numbered, texts.reset_index(drop=True)], ["--repeats"] * SETS[name]
    found = {}
    for script, interpreter in RIVALS.items():
        found |= peer_results(f"{script}-{name}-{key}", script, interpreter, frames, *options)
    scores = pd.Series(found).sort_values(ascending=False)
    return scores[~scores.index.str.partition(":", expand=False).str[0].duplicated()]


def served(name, log, items, fold):
    """The estimate of nDCG, with its interval by user."""
    if "rating" in log:
        rows = log[["user_id", "item_id", "rating"]].assign(rated_at=datasets.moments(log))
    else:
        rows = datasets.events(log)
    found = []
    with scratch("replay") as rec, connect() as connection:
        # With the fold before each case, this stands in for a worker that does no neighbor work.
        rec.configure(write_budget=0)
        for kind in () if SETS[name] or "rating" in log else rows["kind"].unique():
            rec.put_kind(kind, hides=True)
        if items is not None:
            rec.load_items(items)
        load, write = rec.load_events, rec.track_many
        if "rating" in log:
            load, write = rec.load, rec.rate_many
        for start, stop, cases in schedule(log):
            if start == 0:
                load(rows[:stop], build=False)
            else:
                write(rows[start:stop])
            if cases is None:
                rec.build()
                continue
            if fold:
                connection.execute(f"SELECT {rec.schema}.refresh(0)")
            for user, wanted in cases.groupby("user_id")["item_id"]:
                listed = rec.recommend(user, LENGTH, include_seen=SETS[name])
                found += [(user, gain) for gain in gains((r.item_id for r in listed), wanted)]
    by_user = pd.DataFrame(found, columns=["user_id", "gain"]).groupby("user_id")["gain"]
    return ratio("ndcg", by_user.sum(), by_user.size())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--only", choices=("cfdb", "rivals"))
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-fold", action="store_true", help="as if no worker ran between builds")
    given = parser.parse_args()
    margins = []
    for name in given.sets:
        log, items = read(name, given.cases, given.seed)
        print(f"{name}: {log['case'].sum():,} cases in {len(log):,} rows", flush=True)
        if given.only != "cfdb":
            theirs = rivals(name, log, items, f"{given.cases}-{given.seed}")
            for rule, value in theirs.items():
                print(f"  {value:.4f} {rule}", flush=True)
        if given.only != "rivals":
            began = time.perf_counter()
            _, ours, low, high = served(name, log, items, not given.no_fold)
            took = time.perf_counter() - began
            print(f"  {ours:.4f} cfdb ({low:.4f} to {high:.4f}), in {took:.0f} s", flush=True)
        if given.only is None:
            margins.append(100 * (ours / theirs.max() - 1))
            print(f"  over the best rival: {judged(margins[-1], ON_EACH)}", flush=True)
    if margins:
        print(f"average of {len(margins)}: {judged(np.mean(margins), ON_AVERAGE)}; goal {GOAL:+}%")


if __name__ == "__main__":
    main()
