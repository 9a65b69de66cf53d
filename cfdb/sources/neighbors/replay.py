from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from cfdb.neighbors.kernel.neighbors import find_neighbors
from cfdb.neighbors.lists import as_matrix, runs_in_sql
from cfdb.numeric.cases import Cases
from cfdb.numeric.replay import Replay
from cfdb.numeric.taper import Taper
from cfdb.sources.training import Replayed, Training

_TAPER = Taper(50, 2, 12)  # As in SQL.


def past_lists(training: Training) -> csr_array | None:
    settings, past = training.settings, training.replay
    if past is None or runs_in_sql(settings):
        return None
    strengths = replace(
        training.snapshot.counted_strengths.take(past.is_past), shape=past.past.shape
    )
    size, floor = min(settings["k"], 50), settings["min_similarity"]
    lists = find_neighbors(
        strengths.by_item, settings["similarity"], size, settings["shrinkage"], min_similarity=floor
    )
    return as_matrix(lists).astype(np.float32)


def _tapered_lists(training: Training) -> csr_array | None:
    lists = training.once(past_lists)
    return None if lists is None else _TAPER.links(lists)


def replay(training: Training, past: Replay, cases: Cases) -> Replayed | None:
    if (lists := training.once(_tapered_lists)) is None:
        return None
    liked = np.maximum(cases.likings, 0) * (cases.places < 30)
    weights = liked, cases.decayed(liked, 0.8, 30)
    return Replayed(tuple((_TAPER.seeds(cases, each, bool(past.clock)), lists) for each in weights))
