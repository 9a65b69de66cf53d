"""The public data sets, read from the folder that CFDB_DATA names (see docs/benchmarks.md)."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

COLUMNS = ["user_id", "item_id", "rating", "rated_at"]
NAMES = ["ml-100k", "ml-latest-small", "movietweetings-100k", "lastfm-2k", "steam", "ml-1m"]
PURCHASES = ["online_retail", "complete_journey"]


@dataclass
class Dataset:
    name: str
    ratings: pd.DataFrame  # text ids; rated_at, in epoch seconds, only where the set has times
    liked_from: float
    implicit: bool = False
    items: pd.DataFrame | None = None  # item_id, title and, where the set has them, tags


def _table(path, names, **options):
    ids = {name: str for name in names if name.endswith("_id")}
    path = Path(os.environ["CFDB_DATA"]) / path
    return pd.read_csv(path, names=names, dtype=ids, keep_default_na=False, **options)


def _catalog(frame, separator):
    tags = frame["tags"].map(lambda text: [tag for tag in text.split(separator) if tag])
    return frame[["item_id", "title"]].assign(tags=tags)


def load(name):
    """One of NAMES."""
    catalog = ["item_id", "title", "tags"]
    if name == "ml-100k":
        items = _table("ml-100k.item", ["item_id", "title", "year", "tags"], sep="\t", header=0)
        items["title"] += " (" + items["year"].astype(str) + ")"
        ratings = _table("ml-100k.inter", COLUMNS, sep="\t", header=0)
        return Dataset(name, ratings, 4, items=_catalog(items, " "))
    if name == "ml-latest-small":
        items = _catalog(_table(f"{name}/movies.csv", catalog, header=0), "|")
        return Dataset(name, _table(f"{name}/ratings.csv", COLUMNS, header=0), 4, items=items)
    if name == "movietweetings-100k":
        colons = {"sep": "::", "engine": "python"}
        items = _catalog(_table(f"{name}/movies.dat", catalog, **colons), "|")
        items = items.drop_duplicates("item_id")
        return Dataset(name, _table(f"{name}/ratings.dat", COLUMNS, **colons), 8, items=items)
    if name == "lastfm-2k":
        tabs = {"sep": "\t", "header": 0, "quoting": 3}
        items = _table("artists.dat", ["item_id", "title"], usecols=[0, 1], **tabs)
        return Dataset(name, _table("user_artists.dat", COLUMNS[:3], **tabs), 0, True, items)
    if name == "steam":
        hours = _table("steam-200k.csv", COLUMNS[:3], header=0, usecols=[0, 1, 2])
        hours = hours.groupby(COLUMNS[:2], as_index=False, sort=False).sum()
        return Dataset(name, hours, 0, True)
    if name == "ml-1m":
        cells = loadmat(Path(os.environ["CFDB_DATA"]) / "movielens_1m.mat")["X"].tocsr().tocoo()
        columns = [(cells.row + 1).astype(str), (cells.col + 1).astype(str), cells.data * 1.0]
        return Dataset(name, pd.DataFrame(dict(zip(COLUMNS, columns, strict=False))), 4)
    raise ValueError(f"unknown data set {name!r}; choose from {NAMES}")


def log(name):
    """A set in time order: user_id, item_id, at in epoch seconds, and what else it has."""
    return pd.read_parquet(Path(os.environ["CFDB_DATA"]) / f"{name}.parquet")


def catalog(name):
    """The titles and tags of a log's items, if it has any."""
    path = Path(os.environ["CFDB_DATA"]) / f"{name}.items.parquet"
    if not path.exists():
        return None
    items = pd.read_parquet(path).reindex(columns=["item_id", "title", "tags"])
    return _catalog(items.astype({"title": "string", "tags": "string"}).fillna({"tags": ""}), "|")


def moments(rows):
    return pd.to_datetime(rows["at"], unit="s", utc=True)


def events(rows):
    """A log's rows under the columns of the table `events`."""
    names = {"event": "kind", "quantity": "value", "basket": "basket_id"}
    kept = rows.filter(["user_id", "item_id", *names]).rename(columns=names)
    return kept.assign(happened_at=moments(rows))


def purchase_lines(name):
    """One of PURCHASES: the order lines of known customers, oldest first, without returns."""
    lines = log(name)
    known = ~lines["user_id"].str.startswith("guest")
    return lines[known & (lines["quantity"] > 0)].sort_values("at", kind="stable")


def split(ratings, seed):
    """80/20 train and test: at random, or by time when the seed is "time"."""
    if seed == "time":
        order = np.argsort(ratings["rated_at"].to_numpy(), kind="stable")
    else:
        order = np.random.default_rng(seed).permutation(len(ratings))
    cut = int(0.8 * len(ratings))
    return ratings.iloc[np.sort(order[:cut])], ratings.iloc[np.sort(order[cut:])]
