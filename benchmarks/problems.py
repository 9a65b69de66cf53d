"""Cold start, synonyms, old products, diversity and gray sheep, measured through the database.

    python -m benchmarks.problems [SET...]

Shilling is in benchmarks.attacks.
"""

import sys

import numpy as np
import pandas as pd

from benchmarks import datasets, synonyms
from benchmarks.harness import scratch
from benchmarks.peers.ndcg import ndcg

SETS = datasets.NAMES[:3]
SEED = 1
FRESHNESS = (0.3, 0.35, 0.6)
DIVERSITY = (0.2, 0.3, 0.5)
SAMPLE = 1000
NEW_ITEMS = 300


def report(data, name, figures, met):
    print(f"{data.name}, {name}: {figures}: {'met' if met else 'MISSED'}", flush=True)


def sample(ids, size):
    ids = ids.drop_duplicates()
    return ids.sample(min(size, len(ids)), random_state=SEED).tolist()


def likes(data, ratings):
    return ratings[ratings["rating"] >= data.liked_from]


def fill(rec, data, train):
    """The catalog holds only what the training ratings name."""
    rec.load(train, build=False)
    rec.load_items(data.items[data.items["item_id"].isin(train["item_id"])])
    rec.build()


def ranked(rec, data, test, **options):
    """The lists of a sample of the users who like something in `test`, and their nDCG@10."""
    users = sample(likes(data, test)["user_id"], SAMPLE)
    lists = rec.recommend_many(users, **options)
    return lists, ndcg(lists, test[test["user_id"].isin(users)], data.liked_from)


def cold_start(data):
    """Holds some users and some items out of training altogether."""
    ratings = data.ratings
    sizes = ratings["user_id"].value_counts(sort=False)
    users = sample(sizes[sizes >= 10].index.to_series(), min(len(sizes) // 4, 500))
    items = sample(ratings["item_id"], NEW_ITEMS)
    new_user, new_item = ratings["user_id"].isin(users), ratings["item_id"].isin(items)
    with scratch("cold") as rec:
        fill(rec, data, ratings[~new_user & ~new_item])
        for size in (1, 3, 5):
            new_users(rec, data, ratings[new_user & ~new_item], size)
        rec.load_items(data.items[data.items["item_id"].isin(items)])
        new_items(rec, data, likes(data, ratings[new_item & ~new_user]), items)


def new_users(rec, data, ratings, size):
    known = ratings.sample(frac=1, random_state=SEED).groupby("user_id").head(size)
    scores = {}
    for method in ("hybrid", "baseline"):
        rows = [
            (user, row.item_id, rank)
            for user, own in known.groupby("user_id")
            for rank, row in enumerate(
                rec.recommend_for(own.set_index("item_id")["rating"].to_dict(), method=method), 1
            )
        ]
        lists = pd.DataFrame(rows, columns=["user_id", "item_id", "rank"])
        scores[method] = ndcg(lists, ratings.drop(known.index), data.liked_from)
    figures = f"nDCG {scores['hybrid']:.4f}, baseline {scores['baseline']:.4f}"
    report(data, f"users with {size} ratings", figures, scores["hybrid"] > scores["baseline"])


def new_items(rec, data, wanted, items):
    users = sample(wanted["user_id"], SAMPLE)
    hits = rec.recommend_many(users, among=items).merge(wanted)["user_id"].value_counts()
    recall = (hits.reindex(users, fill_value=0) / wanted["user_id"].value_counts()[users]).mean()
    chance = 10 / len(items)
    figures = f"recall@10 {recall:.4f}, {recall / chance:.2f} times chance"
    report(data, "new items", figures, recall >= 3 * chance)


def duplicates(data):
    ratings, items, planted = synonyms.split_items(data.ratings, data.items, SEED)
    with scratch("synonyms") as rec:
        rec.load(ratings, build=False)
        rec.load_items(items)
        found = rec.duplicates()

    # Three ids may be one product, so pairs are compared by their titles before the split.
    titles = data.items.set_index("item_id")["title"]
    first, second = (found[side].str.removesuffix("-copy") for side in ("item_id", "other_id"))
    right = first == second
    own = ~right & (first.map(titles) == second.map(titles))
    recall, precision = right.sum() / len(planted), right.sum() / (~own).sum()
    figures = (
        f"recall {recall:.2f}, precision {precision:.3f}, or {right.mean():.3f} if the "
        f"{own.sum()} pairs whose titles were identical in the set count as wrong"
    )
    report(data, "duplicates", figures, min(recall, precision) >= 0.9)
    for pair in found[~right & ~own].itertuples():
        print(f"    not planted: {pair.title} = {pair.other_title}")


def trade_off(rec, data, test, option, amounts, measure, factor):
    """Which amounts multiply `measure` of the lists by `factor` for under 5% of the nDCG."""
    plain, before = ranked(rec, data, test)
    print(f"    {option} 0: {measure.__name__} {measure(plain):.4g}, nDCG {before:.4f}")
    good = []
    for amount in amounts:
        lists, after = ranked(rec, data, test, **{option: amount})
        print(f"    {option} {amount}: {measure.__name__} {measure(lists):.4g}, nDCG {after:.4f}")
        if measure(lists) > factor * measure(plain) and after > 0.95 * before:
            good.append(amount)
    report(data, option, f"on target at {good}", bool(good))


def freshness(data):
    """New items are those first rated in the last fifth of the training ratings."""
    train, test = datasets.split(data.ratings, "time")
    born = train.groupby("item_id")["rated_at"].min()
    new = born.index[born > train["rated_at"].quantile(0.8)]

    def new_share(lists):
        return lists["item_id"].isin(new).mean()

    with scratch("fresh") as rec:
        fill(rec, data, train)
        trade_off(rec, data, test, "freshness", FRESHNESS, new_share, 2)


def items_shown(lists):
    return lists["item_id"].nunique()


def points_of_view(data):
    train, test = datasets.split(data.ratings.drop(columns="rated_at"), SEED)
    with scratch("views") as rec:
        fill(rec, data, train)
        trade_off(rec, data, test, "diversity", DIVERSITY, items_shown, 1.5)
        gray_sheep(rec, data, test)

        aside = rec.status().set_aside
        defended = undefended = ranked(rec, data, test)[1]
        if aside:
            rec.configure(shilling_defense=False)
            rec.build()
            undefended = ranked(rec, data, test)[1]
        figures = f"{aside} set aside, nDCG {undefended:.4f} to {defended:.4f}"
        report(data, "cost of the defense", figures, defended > 0.995 * undefended)


def gray_sheep(rec, data, test):
    sheep = rec.gray_sheep()["user_id"]
    test = test[test["user_id"].isin(sheep)]
    errors, scores = [], []
    for method in ("hybrid", "baseline"):
        predicted = rec.predict_many(test[["user_id", "item_id"]], method)
        errors.append(np.sqrt(((predicted - test["rating"]) ** 2).mean()))
        scores.append(ranked(rec, data, test, method=method)[1])
    figures = "RMSE {:.4f}, baseline {:.4f}; nDCG {:.4f}, baseline {:.4f}".format(*errors, *scores)
    met = errors[0] <= errors[1] and scores[0] >= scores[1]
    report(data, f"{len(sheep)} gray sheep", figures, met)


if __name__ == "__main__":
    for name in sys.argv[1:] or SETS:
        for measure in (cold_start, duplicates, freshness, points_of_view):
            measure(datasets.load(name))
