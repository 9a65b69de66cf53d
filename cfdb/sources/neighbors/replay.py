from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from cfdb.neighbors.kernel.neighbors import find_neighbors
from cfdb.neighbors.lists import as_matrix, runs_in_sql
from cfdb.numeric.cases import Cases
from cfdb.numeric.replay import Replay
from cfdb.sources.training import Replayed, Training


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


def replay(training: Training, past: Replay, cases: Cases) -> Replayed | None:
    if (lists := training.once(past_lists)) is None:
        return None
    liked = cases.seeds(np.maximum(cases.likings, 0) * (cases.places < 30))
    return Replayed(((liked, lists), (cases.recent(cases.likings, 0.8, 30), lists)))
