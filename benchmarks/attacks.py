"""What the shilling defense saves, for every kind, direction and size of attack.

    python -m benchmarks.attacks [SET...]

Fakes are as long as real profiles. Effects are on the default method, against the clean set.
"""

import sys
from itertools import product

import numpy as np

from benchmarks import datasets, fakes
from benchmarks.harness import connect, scratch
from benchmarks.problems import SETS, report

SHARES = (0.01, 0.03, 0.05)
SAMPLE = 200
# An attack has an effect from these on: a share of the scale, and a share of the lists.
LEAST_SHIFT, LEAST_GAIN = 0.01, 0.02


def set_aside(rec):
    with connect() as connection:
        query = f"SELECT user_id FROM {rec.schema}.user_stats WHERE NOT counted"
        return {user for (user,) in connection.execute(query)}


def exposure(rec, users, target):
    """The target's mean prediction, and the share of top-10 lists that hold it."""
    predicted = rec.predict_many([(user, target) for user in users]).mean()
    return np.array(
        [predicted, (rec.recommend_many(users)["item_id"] == target).sum() / len(users)]
    )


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


def run(data):
    ratings = data.ratings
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
            profiles = fakes.fake_profiles(ratings, kind, targets[push], push, share, seed=1)
            for rec in (on, off):
                inject(rec, profiles)
            off.build()
            undefended = measure(off, push) - clean[off, push]
            on.build(learn=False)
            planted, caught = set(profiles["user_id"]), set_aside(on)
            note = f"{len(caught & planted)} of {len(planted)} caught"
            if caught == planted | wronged:
                defended = np.zeros(2)
                note += ", so the clean ratings count; not relearned"
            else:
                on.build()
                defended = measure(on, push) - clean[on, push]
                note += f", and {len(caught - planted)} real users"
            least = LEAST_SHIFT * np.ptp(ratings["rating"]), LEAST_GAIN
            (shift, gain), met = zip(*map(verdict, undefended, defended, least), strict=True)
            name = f"{kind} {'push' if push else 'bury'} {share:.0%}"
            report(data, name, f"shift {shift}; top 10 {gain}; {note}", all(met))


if __name__ == "__main__":
    for name in sys.argv[1:] or SETS:
        run(datasets.load(name))
