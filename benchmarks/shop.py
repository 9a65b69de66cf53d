"""A shop's lists beside the usual answers, and their speed.

    python -m benchmarks.shop [--sets online_retail ...] [--parts together again text speed]

together: nDCG@10 of the rest of a basket from the last tenth of the log, given one of its items.
again:    recall@10 of each user's last basket. TIFU-KNN is tuned on those very baskets.
text:     recall@10 among 300 items that were held out entirely, and have only their text.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.harness import judged, milliseconds, scratch, seconds
from benchmarks.peers import baskets as peers

N, CASES, SHELF = 10, 6000, 300
DISCOUNTS = 1 / np.log2(np.arange(N) + 2)


def ndcg(lists, wanted):
    gains = [
        np.isin(found, list(right)) @ DISCOUNTS[: len(found)] / DISCOUNTS[: len(right)].sum()
        for found, right in zip(lists, wanted, strict=True)
    ]
    return np.mean(gains)


def recall(lists, wanted):
    return np.mean(
        [len(right & set(found)) / len(right) for found, right in zip(lists, wanted, strict=True)]
    )


def ids(rows):
    return [row.item_id for row in rows]


def sample(frame):
    return frame.sample(min(CASES, len(frame)), random_state=0)


def fill(rec, lines, catalog):
    rec.load_items(catalog)
    rec.load_events(datasets.events(lines.assign(user_id=lines["user_id"].mask(lines["guest"]))))


def together(rec, lines, catalog):
    later = lines["at"] >= lines["at"].quantile(0.9)
    fill(rec, lines[~later], catalog)
    held = lines[later].sample(frac=1, random_state=0).groupby("basket")["item_id"].unique()
    held = sample(held[held.map(len) > 1])
    seeds, wanted = [each[0] for each in held], [set(each[1:]) for each in held]
    ours, theirs = (
        [ids(rec.bought_together(seed)) for seed in seeds],
        peers.shared_baskets(lines[~later], seeds, N),
    )
    for name, lists in ("cfdb", ours), ("count", theirs):
        leader = pd.Series([each[0] for each in lists]).value_counts(normalize=True).iloc[0]
        print(f"  {name}: one item leads {leader:.0%} of the lists")
    return ndcg(ours, wanted), {"shared baskets": ndcg(theirs, wanted)}


def again(rec, lines, catalog):
    by_user = lines.groupby("user_id")["at"]
    last = (lines["at"] == by_user.transform("max")) & (by_user.transform("nunique") > 2)
    fill(rec, lines[~last], catalog)
    held = sample(lines[last].groupby("user_id")["item_id"].agg(set))
    known, users = lines[~last & ~lines["guest"]], held.index
    grid = product((300,), (0.9,), (0.6, 0.8), (0.2, 0.7))
    theirs = {
        "own frequency": recall(peers.own_frequency(known, users, N), held),
        "TIFU-KNN": max(recall(peers.tifu_knn(known, users, N, *each), held) for each in grid),
    }
    return recall([ids(rec.buy_again(user)) for user in users], held), theirs


def text(rec, lines, catalog):
    buyers = lines[~lines["guest"]].groupby("item_id")["user_id"].nunique()
    described = catalog["item_id"][catalog["title"] != ""]
    shelf = (
        described[described.isin(buyers.index[buyers >= 5])].sample(SHELF, random_state=0).tolist()
    )
    is_new = lines["item_id"].isin(shelf)
    fill(rec, lines[~is_new], catalog)
    known = lines[~is_new & ~lines["guest"]]
    held = (
        lines[is_new & lines["user_id"].isin(known["user_id"])]
        .groupby("user_id")["item_id"]
        .agg(set)
    )
    held = sample(held)[:500]
    ours = [ids(rec.recommend(user, among=shelf)) for user in held.index]
    return recall(ours, held), {
        "TF-IDF": recall(peers.tf_idf(known, catalog, held.index, shelf, N), held)
    }


def speed(rec, lines):
    """On what `together` loaded."""
    drawn = lines[~lines["guest"]].drop_duplicates("user_id").sample(150, random_state=0)
    users, items = drawn["user_id"].tolist(), lines["item_id"].sample(150, random_state=0).tolist()
    calls = {
        "recommend": users,
        "bought_together": items,
        "buy_again": users,
        "similar_items": items,
    }
    times = {
        name: np.median(milliseconds(getattr(rec, name), given)) for name, given in calls.items()
    }
    print("  " + ", ".join(f"{name} {took:.1f} ms" for name, took in times.items()))
    plain, reasoned = (
        seconds(rec.recommend_many, users, 6, because=each) for each in (False, True)
    )
    print(f"  lists with reasons: {reasoned / plain:.2f} times the lists alone")
    print(f"  audience of 500: {seconds(rec.audience, items[0], 500):.2f} s", flush=True)


def main():
    parts = {"together": together, "again": again, "text": text}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", nargs="+", choices=datasets.PURCHASES, default=datasets.PURCHASES)
    parser.add_argument("--parts", nargs="+", choices=[*parts, "speed"], default=[*parts, "speed"])
    given = parser.parse_args()
    for name in given.sets:
        lines, catalog = datasets.log(name), datasets.catalog(name)
        lines = lines[lines["quantity"] > 0]
        lines = lines.assign(guest=lines["user_id"].str.startswith("guest"))
        for part in (each for each in given.parts if each in parts):
            with scratch("shop") as rec:
                ours, theirs = parts[part](rec, lines, catalog)
                rivals = ", ".join(f"{rival} {value:.4f}" for rival, value in theirs.items())
                margin = judged(100 * (ours / max(theirs.values()) - 1), 0)
                print(f"{name}, {part}: {ours:.4f} against {rivals}; {margin}", flush=True)
                if part == "together" and "speed" in given.parts:
                    speed(rec, lines)


if __name__ == "__main__":
    main()
