"""nDCG@10 of single rules in a replay, as JSON: rules.py log.parquet items.parquet [--repeats]

Counts and histories are live, and the two regressions are fitted at each build. Popularity breaks
ties, so it also fills the list of a rule that has nothing to say.
"""

import json
import sys
from collections import defaultdict

import numpy as np
import pandas as pd
from replayed import LENGTH, gains, schedule
from scipy import linalg, sparse

WINDOW = 10  # how many events after an item still follow it
SEEDS = 30  # how many of the latest events a decayed history holds
DECAYS = (0, 0.7, 0.93)  # for each event back; 0 is the last event alone
OWN_DECAYS = (0.8, 0.93, 0.98, 0.995, 1)
HALF_LIVES = (0.002, 0.01, 0.05, np.inf)  # as shares of the log
EASE_PENALTIES = (50, 300, 2000)
RIDGE_PENALTIES = (30, 300)
# The regressions invert a matrix of this many items, the most popular.
FITTED_ITEMS = 4000


def tf_idf(items):
    """Unit rows over the words of each title and its tags."""
    words = items["title"].fillna("").str.lower().str.findall(r"\w\w+") + items["tags"].map(list)
    words = words.explode().dropna()
    terms, vocabulary = pd.factorize(words)
    shape = len(items), len(vocabulary)
    counts = sparse.csr_array((np.ones(len(terms)), (words.index, terms)), shape)
    rows = counts.multiply(np.log(len(items) / (counts > 0).sum(axis=0))).tocsr()
    return rows.multiply(1 / np.sqrt(rows.power(2).sum(axis=1) + 1e-12)[:, None]).tocsr()


def inverses(rows, penalties):
    gram = (rows.T @ rows).toarray().astype(np.float32)
    identity = np.eye(len(gram), dtype=np.float32)
    return {each: linalg.inv(gram + each * identity, assume_a="pos") for each in penalties}


class Rules:
    def __init__(self, log, items, repeats):
        self.size, self.repeats = len(items), repeats
        self.users, self.items = log["user_id"].to_numpy(), log["item_id"].to_numpy()
        self.counted = {"all": np.ones(len(log))}
        if not log["liked"].all():
            self.counted["likes"] = log["liked"].to_numpy(float)
        by_user = log.groupby("user_id")["item_id"]
        self.places = by_user.indices
        # The user's earlier items for each row, latest first, or -1.
        self.before = np.stack([by_user.shift(k + 1, fill_value=-1) for k in range(WINDOW)], axis=1)
        self.follows = np.zeros((self.size, self.size), np.float32)
        self.hot = {
            (rows, life): np.zeros(self.size) for rows in self.counted for life in HALF_LIVES
        }
        self.text = tf_idf(items) if items["title"].notna().any() else None
        self.written = 0

    def write(self, start, stop):
        items, before = self.items[start:stop], self.before[start:stop]
        rows, back = np.nonzero(before >= 0)
        np.add.at(self.follows, (before[rows, back], items[rows]), (1 / (back + 1)).astype("f4"))
        for (counted, life), counts in self.hot.items():
            decay = 0.5 ** (1 / (life * len(self.items)))
            weights = self.counted[counted][start:stop] * decay ** np.arange(stop - start)[::-1]
            counts *= decay ** (stop - start)
            counts += np.bincount(items, weights, self.size)
        self.written = stop

    def build(self):
        n = self.written
        self.fitted = np.argsort(-self.hot["all", np.inf], kind="stable")[:FITTED_ITEMS]
        had = sparse.csr_array(
            (np.ones(n), (self.users[:n], self.items[:n])), (self.users.max() + 1, self.size)
        )
        self.ease = inverses(had.sign()[:, self.fitted], EASE_PENALTIES)
        rows, back = np.nonzero(self.before[:n] >= 0)
        pasts = sparse.csr_array((0.7**back, (rows, self.before[rows, back])), (n, self.size))
        pasts = pasts[:, self.fitted]
        nexts = sparse.csr_array((np.ones(n), (np.arange(n), self.items[:n])), (n, self.size))
        self.ridge, self.moments = inverses(pasts, RIDGE_PENALTIES), (nexts.T @ pasts).tocsr()

    def history(self, user):
        """Latest first."""
        places = self.places[user]
        return self.items[places[places < self.written]][::-1]

    def decayed(self, history, decay):
        return np.bincount(history, decay ** np.arange(len(history), dtype=float), self.size)

    def times_inverse(self, vector, inverse):
        vector = vector[self.fitted].astype(np.float32)
        used = np.flatnonzero(vector)
        return vector[used] @ inverse[used]

    def scores(self, history):
        for (rows, life), counts in self.hot.items():
            yield f"popular: {rows}" if life == np.inf else f"hot now: {rows}, {life:.1%}", counts

        seeds, counts = history[:SEEDS], self.hot["all", np.inf] + 2
        for name, table in ("follows", self.follows), ("precedes", self.follows.T):
            rows = table[seeds] / counts[seeds, None] ** 0.7
            for decay in DECAYS:
                votes = decay ** np.arange(len(seeds)) @ rows
                yield f"{name}: decay {decay}, plain", votes
                yield f"{name}: decay {decay}, damped", votes / counts**0.3

        profiles = {"all": np.sign(self.decayed(history, 1)), 0.7: self.decayed(seeds, 0.7)}
        for decay, profile in profiles.items():
            for penalty, inverse in self.ease.items():
                scores = np.zeros(self.size)
                errors = self.times_inverse(profile, inverse) / inverse.diagonal()
                scores[self.fitted] = profile[self.fitted] - errors
                yield f"EASE: history {decay}, penalty {penalty}", scores
            if self.text is not None:
                yield f"text: history {decay}", self.text @ (profile @ self.text)
        for penalty, inverse in self.ridge.items():
            weights = self.times_inverse(profiles[0.7], inverse)
            yield f"next-item ridge: penalty {penalty}", self.moments @ weights
        for decay in OWN_DECAYS if self.repeats else ():
            yield f"own repeats: decay {decay}", self.decayed(history, decay)

    def lists(self, user):
        history = self.history(user)
        ties = 1e-12 * self.hot["all", np.inf]
        if not self.repeats:
            ties[history] = -np.inf
        for name, scores in self.scores(history):
            keys = -(scores + ties)
            best = np.argpartition(keys, LENGTH)[:LENGTH]
            yield name, best[np.argsort(keys[best])]


def main():
    log, items = map(pd.read_parquet, sys.argv[1:3])
    rules, found = Rules(log, items, "--repeats" in sys.argv), defaultdict(list)
    for start, stop, cases in schedule(log):
        rules.write(start, stop)
        if cases is None:
            rules.build()
            continue
        for user, wanted in cases.groupby("user_id")["item_id"]:
            for name, listed in rules.lists(user):
                found[name] += gains(listed, wanted)
    print(json.dumps({name: np.mean(each) for name, each in found.items()}, indent=1))


if __name__ == "__main__":
    main()
