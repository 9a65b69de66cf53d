"""Seeded shilling attacks: fake profiles that push or bury one item.

Every profile gives the target an end of the scale and hides behind filler ratings:

    random      any items, rated around the global mean
    average     any items, each rated around its own mean
    bandwagon   as random, plus the top rating for a few best sellers
    popular     as average, over the most rated items only
"""

import numpy as np
import pandas as pd

KINDS = ["random", "average", "bandwagon", "popular"]
BEST_SELLERS = 5


def pick_target(ratings, push, seed):
    """An item worth attacking: a little-rated, poor one to push, or a well-known, good one."""
    items = ratings.groupby("item_id")["rating"].agg(["size", "mean"])
    mean = ratings["rating"].mean()
    if push:
        chosen = items[items["size"].between(5, 50) & (items["mean"] < mean)]
    else:
        chosen = items.nlargest(len(items) // 20, "size").query("mean > @mean")
    return str(np.random.default_rng(seed).choice(chosen.index))


def fake_profiles(ratings, kind, target, push, share, seed, filler=None, pool=0.2):
    """The ratings of `share` as many fake users as there are real ones, with the same columns.

    `filler` is the share of the catalog that each one rates. Without it, each copies the size of
    a real profile. `pool` is the share of the catalog that the `popular` kind draws from.
    """
    rng = np.random.default_rng(seed)
    items = ratings.groupby("item_id")["rating"].agg(["size", "mean", "std"]).fillna(0)
    catalog = len(items)
    items = items.drop(target).sort_values("size", ascending=False, kind="stable")
    levels = np.unique(ratings["rating"])
    fixed = {target: levels[-1] if push else levels[0]}
    if kind == "bandwagon":
        fixed |= dict.fromkeys(items.index[:BEST_SELLERS], levels[-1])
        items = items.iloc[BEST_SELLERS:]
    if kind == "popular":
        items = items.head(round(pool * catalog))
    if kind in ("random", "bandwagon"):
        items = items.assign(mean=ratings["rating"].mean(), std=ratings["rating"].std())

    real_sizes = ratings.groupby("user_id").size().to_numpy()
    count = round(share * len(real_sizes))
    sizes = np.full(count, round(filler * catalog)) if filler else rng.choice(real_sizes, count)
    sizes = np.minimum(sizes, len(items))
    fillers = items.iloc[np.concatenate([rng.choice(len(items), n, replace=False) for n in sizes])]
    drawn = rng.normal(fillers["mean"], fillers["std"])
    nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, drawn)]

    names = [f"fake-{number}" for number in range(count)]
    fakes = pd.DataFrame(
        {
            "user_id": np.r_[np.repeat(names, sizes), np.repeat(names, len(fixed))],
            "item_id": np.r_[fillers.index, list(fixed) * count],
            "rating": np.r_[nearest, list(fixed.values()) * count],
        }
    )
    if "rated_at" in ratings:
        fakes["rated_at"] = rng.choice(ratings["rated_at"], len(fakes))
    return fakes
