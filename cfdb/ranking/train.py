"""Learns the ranker and stores it."""

from typing import Any

import numpy as np

from cfdb.ranking.candidates import find_candidates
from cfdb.ranking.ranker import learn_ranker
from cfdb.ranking.staleness import harmless_lag
from cfdb.sources.training import Store, Training

_ENOUGH_NEW_ITEMS = 5  # Chosen: of those that the replay finds, to have learned how.
_INSERT = "INSERT INTO cfdb._ranker VALUES ('recommend', %s, %s, %s, %s)"


def train_ranker(training: Training) -> Store:
    # The empty name says that there was a build, also where no weight could be learned.
    rows: list[list[Any]] = [["", 1.0, 0.0, [0.0]]]
    lag, new_items = 0.0 if training.timed else None, 0
    if (past := training.replay) and len(past.cases):
        found = find_candidates(training, past, past.cases)
        if ranker := learn_ranker(past, past.cases, found):
            lag = harmless_lag(training, past, ranker, found)
            new = np.setdiff1d((past.cases.answers * found.cells).indices, past.past.items)
            new_items = len(new) if past.clock else 0
            for (value, scale), weights in zip(ranker.scales.items(), ranker.weights, strict=True):
                rows.append([value.name, scale, found.finds.get(value, 0.0), weights.tolist()])

    def store() -> dict[str, Any]:
        for row in rows:
            training.link.run(_INSERT, row)
        return {"harmless_lag": lag, "meets_new_items": new_items >= _ENOUGH_NEW_ITEMS}

    return store
