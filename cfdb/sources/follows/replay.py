import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack, vstack

from cfdb.numeric.cases import Cases
from cfdb.numeric.matrices import Floats, cells, ranges, rows_of
from cfdb.numeric.replay import Replay
from cfdb.numeric.taper import Taper
from cfdb.sources.follows.steps import FOLLOWS, Links, learn_links, steps
from cfdb.sources.training import Replayed, Training

_MANY, _FEW = Taper(128, 3, 16), Taper(64, 2, 8)  # As in SQL.


def _past_links(training: Training) -> Links | None:
    past = training.replay
    if not (past and past.clock):
        return None
    followers, *others = learn_links(past.past_log)
    return Links(_MANY.links(followers), *map(_FEW.links, others))


def _new_steps(training: Training) -> tuple[np.ndarray, csr_array]:
    """Those after the cut, by the item that they start from and then by time, which is the order of
    their keys. Each is a row that holds its weight for the item that it leads to."""
    assert training.replay
    log, cut = training.replay.log, training.replay.cut
    before, later, weights = map(
        np.concatenate, zip(*steps(log, FOLLOWS.live_reach, cut), strict=True)
    )
    # Each item's first rows, to count its users as of each step.
    firsts = np.sort(
        log.items[log.is_first].astype(np.int64) * len(log) + np.flatnonzero(log.is_first)
    )
    for rows, power in zip((before, later), FOLLOWS.powers, strict=True):
        start = log.items[rows].astype(np.int64) * len(log)
        users = np.searchsorted(firsts, start + later, "right") - np.searchsorted(firsts, start)
        weights = weights / (users + 2) ** power
    keys = log.items[before].astype(np.int64) * len(log) + later
    order = pd.Series(keys).argsort(kind="stable").to_numpy()
    return keys[order], cells(
        weights[order],
        np.arange(len(keys)),
        log.items[later[order]],
        (len(keys), log.scale.shape[1]),
    )


def replay(training: Training, past: Replay, cases: Cases) -> Replayed | None:
    if (links := training.once(_past_links)) is None:
        return None
    keys, new = training.once(_new_steps)
    followers = vstack([links.followers, new], format="csr")

    def with_new_steps(weights: Floats) -> tuple[csr_array, csr_array]:
        seeds = cases.seeds(weights)
        owners, start = rows_of(seeds), seeds.indices.astype(np.int64) * len(past.log)
        ends = np.searchsorted(keys, start + cases.upto[owners])
        entries, found = ranges(np.maximum(np.searchsorted(keys, start), ends - 60), ends)
        lately = cells(seeds.data[entries], owners[entries], found, (len(cases), len(keys)))
        return hstack([_MANY.seeds(cases, weights, True), lately], format="csr"), followers

    recent = cases.decayed(cases.likings, 0.8, 10)
    last, second = (cases.decayed(cases.likings * (cases.steps == step), 1, 10) for step in (0, 1))
    few = _FEW.seeds(cases, recent, True)
    return Replayed(
        (
            *map(with_new_steps, (last, second, recent)),
            (few, links.precursors),
            (few, links.vicinities),
        )
    )
