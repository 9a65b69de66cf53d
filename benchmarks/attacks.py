"""What the shilling defense saves, for every kind, direction and size of attack.

    python -m benchmarks.attacks [--short] [SET...]

Fakes are as long as real profiles. Where most of those have under 15 ratings, fakes rate 1% of the
catalog instead, unless --short is given. Effects are measured against the clean set: on the default
prediction, on the default top 10, and on the textbook top 10 (user neighbors, by predicted rating).
"""

import sys
from itertools import product

import numpy as np

from benchmarks import datasets, fakes
from benchmarks.harness import connect, scratch
from benchmarks.problems import SETS, report

SHARES = (0.01, 0.03, 0.05)
SAMPLE, TEXTBOOK_SAMPLE = 100, 20
# An attack has an effect from these on: a share of the scale, and a share of the lists.
LEAST_SHIFT, LEAST_GAIN = 0.01, 0.02


def set_aside(rec):
    with connect() as connection:
        query = f"SELECT user_id FROM {rec.schema}.user_stats WHERE NOT counted"
        return {user for (user,) in connection.execute(query)}


def exposure(rec, users, target):
    """The target's mean prediction, and the share of each kind of top 10 that holds it."""
    predicted = rec.predict_many([(user, target) for user in users]).mean()
    default = rec.recommend_many(users)
    textbook = rec.recommend_many(users[:TEXTBOOK_SAMPLE], method="user", rank_by="rating")
    shares = [10 * (lists["item_id"] == target).mean() for lists in (default, textbook)]
    return np.array([predicted, *shares])


def inject(rec, profiles):
    """Replaces the previous attack."""
    with connect() as connection:
        connection.execute(f"DELETE FROM {rec.schema}.users WHERE user_id LIKE 'fake-%'")
    rec.load(profiles, build=False)


def verdict(undefended, defended, least):
    """Both effects are signed so that the attacker's aim is positive."""
    text = f"{undefended:+.3f} to {defended:+.3f}"
    if undefended < least:
        return f"{text} (no effect)", True
    cut = 1 - defended / undefended
    return f"{text} (cut {cut:.0%})", cut >= 0.8


def run(data, short):
    ratings = data.ratings
    filler = None if short or ratings["user_id"].value_counts().median() >= 15 else 0.01
    targets = {push: fakes.pick_target(ratings, push, seed=1) for push in (True, False)}
    audiences = {}
    for push, target in targets.items():
        raters = ratings.loc[ratings["item_id"] == target, "user_id"]
        others = ratings.loc[~ratings["user_id"].isin(raters), "user_id"].drop_duplicates()
        audiences[push] = others.sample(SAMPLE, random_state=1).tolist()

    def measure(rec, push):
        return (1 if push else -1) * exposure(rec, audiences[push], targets[push])

    with scratch("defended") as on, scratch("undefended") as off:
        off.configure(shilling_defense=False)
        for rec in (on, off):
            rec.load(ratings)
        clean = {(rec, push): measure(rec, push) for rec in (on, off) for push in targets}
        wronged = set_aside(on)
        share = len(wronged) / ratings["user_id"].nunique()
        report(data, "clean users set aside", f"{len(wronged)} ({share:.2%})", share <= 0.002)

        for share, kind, push in product(SHARES, fakes.KINDS, targets):
            profiles = fakes.fake_profiles(ratings, kind, targets[push], push, share, 1, filler)
            for rec in (on, off):
                inject(rec, profiles)
            off.build()
            undefended = measure(off, push) - clean[off, push]
            on.build()
            planted, caught = set(profiles["user_id"]), set_aside(on)
            note = f"{len(caught & planted)} of {len(planted)} caught, and {len(caught - planted)} real users"
            defended = measure(on, push) - clean[on, push]
            least = LEAST_SHIFT * np.ptp(ratings["rating"]), LEAST_GAIN, LEAST_GAIN
            texts, met = zip(*map(verdict, undefended, defended, least), strict=True)
            effects = "shift {}; top 10 {}; textbook top 10 {}".format(*texts)
            name = f"{kind} {'push' if push else 'bury'} {share:.0%}"
            report(data, name, f"{effects}; {note}", all(met))


if __name__ == "__main__":
    for name in [word for word in sys.argv[1:] if word != "--short"] or SETS:
        run(datasets.load(name), "--short" in sys.argv)
