"""nDCG@10 of LensKit's and implicit's rankers on one split, each at its best, as JSON.

Run it with the Python that has `lenskit` and `implicit`:

    python benchmarks/peers/ranking.py train.parquet test.parquet --liked-from 4

Settings are chosen on the test rows themselves, which favors the peers. Each is trained on all
rows and on likes only. Where a peer has nothing to say, the most liked items fill its list.
"""

import argparse
import json
import logging
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import structlog
from implicit.cpu.als import AlternatingLeastSquares
from lenskit.data import ItemList, RecQuery, from_interactions_df
from lenskit.knn import EASEScorer, ItemKNNScorer, UserKNNScorer
from ndcg import ndcg
from scipy.sparse import csr_array, csr_matrix

LENGTH = 10
BATCH = 500
# EASE inverts the whole catalog; beyond this size it is trained without the once-rated items.
EASE_CATALOG = 6000
# The kNN scorers take one user a call, so their settings are chosen on this many users.
KNN_TUNING_USERS = 500


class Split:
    """Train and test rows with ids replaced by their positions."""

    def __init__(self, train, test, liked_from, implicit):
        both = pd.concat([train, test], ignore_index=True)[["user_id", "item_id", "rating"]]
        for column in ("user_id", "item_id"):
            both[column] = pd.factorize(both[column], sort=True)[0].astype(np.int32)
        self.shape = (both["user_id"].max() + 1, both["item_id"].max() + 1)
        self.train, self.test = both[: len(train)], both[len(train) :]
        self.liked_from, self.implicit = liked_from, implicit
        self.likes = self.train[self.train["rating"] >= liked_from]
        self.seen = self.matrix(self.train)
        self.users = np.unique(self.test.loc[self.test["rating"] >= liked_from, "user_id"])
        self.filler = self.matrix(self.likes).sum(axis=0).astype(np.float64)

    def matrix(self, rows, values=1.0):
        values = np.broadcast_to(values, len(rows)).astype(np.float32)
        return csr_array((values, (rows["user_id"], rows["item_id"])), shape=self.shape)

    def ndcg(self, score, users):
        """`score` maps users to a dense array, with 0 or NaN where it has nothing to say."""
        tops = []
        for batch in np.array_split(users, -(-len(users) // BATCH)):
            scores = np.nan_to_num(score(batch)).astype(np.float64)
            scores = np.where(scores > 0, scores, -1) + 1e-12 * self.filler
            scores[self.seen[batch].nonzero()] = -np.inf
            top = np.argpartition(-scores, LENGTH, axis=1)[:, :LENGTH]
            order = np.argsort(-np.take_along_axis(scores, top, axis=1), axis=1)
            tops.append(np.take_along_axis(top, order, axis=1))
        lists = pd.DataFrame(
            {
                "user_id": np.repeat(users, LENGTH),
                "item_id": np.concatenate(tops).ravel(),
                "rank": np.tile(np.arange(1, LENGTH + 1), len(users)),
            }
        )
        return ndcg(lists, self.test[self.test["user_id"].isin(users)], self.liked_from, LENGTH)


def popularity(split, rows):
    counts = split.matrix(rows).sum(axis=0)
    return lambda users: np.tile(counts, (len(users), 1))


def ease(split, rows, regularization):
    if rows["item_id"].nunique() > EASE_CATALOG:
        rows = rows[rows.duplicated("item_id", keep=False)]
    model = EASEScorer(regularization=regularization)
    model.train(from_interactions_df(rows))
    items = model.items.ids()
    histories, weights = split.matrix(rows)[:, items], np.ascontiguousarray(model.weights)

    def score(users):
        scores = np.zeros((len(users), split.shape[1]), np.float32)
        scores[:, items] = histories[users] @ weights
        return scores

    return score


def _knn(model, split, rows):
    model.train(from_interactions_df(rows))
    catalog, histories = ItemList.from_vocabulary(model.items), split.matrix(rows)

    def score(users):
        scores = np.zeros((len(users), split.shape[1]), np.float32)
        for row, user in enumerate(users):
            history = histories.indices[histories.indptr[user] : histories.indptr[user + 1]]
            if len(history):
                query = RecQuery(user_id=user, history_items=ItemList(item_ids=history))
                scores[row, catalog.ids()] = model(query, catalog).scores()
        return scores

    return score


def user_knn(split, rows, max_nbrs):
    return _knn(UserKNNScorer(max_nbrs=max_nbrs, feedback="implicit"), split, rows)


def item_knn(split, rows, max_nbrs, save_nbrs):
    model = ItemKNNScorer(max_nbrs=max_nbrs, save_nbrs=save_nbrs, feedback="implicit")
    return _knn(model, split, rows)


def als(split, rows, factors, regularization, alpha):
    confidence = split.matrix(rows, np.log1p(rows["rating"]) if split.implicit else 1.0)
    model = AlternatingLeastSquares(factors, regularization, alpha, random_state=0)
    model.fit(csr_matrix(confidence), show_progress=False)
    return lambda users: model.user_factors[users] @ model.item_factors.T


# Each setting's values in order, with the one that the search starts from.
PEERS = {
    popularity: {},
    ease: {"regularization": ([10, 30, 100, 200, 400, 800, 1600, 5000, 20000], 400)},
    als: {
        "factors": ([4, 8, 16, 32, 64, 128], 32),
        "regularization": ([0.1, 3, 10, 30, 100, 300], 30),
        "alpha": ([1, 2, 4, 10, 30], 4),
    },
    user_knn: {"max_nbrs": ([3, 10, 30, 100, 1000], 30)},
    item_knn: {"max_nbrs": ([5, 20, 100], 20), "save_nbrs": ([20, 100, 500, 2000], 500)},
}


def climb(quality, grid):
    """The settings from which no step along one axis of the grid improves `quality`."""
    ladders = [values for values, _ in grid.values()]

    def settings(point):
        return {name: values[at] for name, values, at in zip(grid, ladders, point, strict=True)}

    measure = cache(lambda point: quality(settings(point)))
    best, previous = tuple(values.index(start) for values, start in grid.values()), None
    while best != previous:
        previous = best
        for axis, step in product(range(len(grid)), (-1, 1)):
            point = (*best[:axis], best[axis] + step, *best[axis + 1 :])
            if 0 <= point[axis] < len(ladders[axis]) and measure(point) > measure(best):
                best = point
    return settings(best), measure(best)


def best_of(peer, split):
    users = split.users
    if peer in (user_knn, item_knn):
        users = np.sort(np.random.default_rng(0).permutation(users)[:KNN_TUNING_USERS])
    trainings = {"all": split.train} | ({} if split.implicit else {"likes": split.likes})
    results = []
    for name, rows in trainings.items():
        settings, value = climb(
            lambda settings, rows=rows: split.ndcg(peer(split, rows, **settings), users),
            PEERS[peer],
        )
        results.append({"ndcg": value, "trained_on": name, "settings": settings})
    best = max(results, key=lambda result: result["ndcg"])
    if len(users) < len(split.users):
        score = peer(split, trainings[best["trained_on"]], **best["settings"])
        best["ndcg"] = split.ndcg(score, split.users)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--liked-from", type=float, required=True)
    parser.add_argument("--implicit", action="store_true", help="the ratings are counts")
    options = parser.parse_args()
    # LensKit logs to standard output, which is kept for the result.
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    frames = map(pd.read_parquet, (options.train, options.test))
    split = Split(*frames, options.liked_from, options.implicit)
    print(json.dumps({peer.__name__: best_of(peer, split) for peer in PEERS}, indent=1))


if __name__ == "__main__":
    main()
