"""Learns the ranker's weights for each list, and stores them."""

from typing import Any

import numpy as np

from cfdb.ranking.candidates import find_candidates
from cfdb.ranking.lessons import lessons
from cfdb.ranking.ranker import learn_ranker
from cfdb.ranking.staleness import harmless_lag
from cfdb.sources.training import Store, Training

_ENOUGH_NEW_ITEMS = 5  # Chosen: of those that the replay finds, to have learned how.


def train_ranker(training: Training) -> Store:
    # The empty name says that there was a build, also where no weight could be learned.
    rows: list[list[Any]] = [["recommend", "", 1.0, 0.0, [0.0]]]
    model: dict[str, Any] = {"harmless_lag": 0.0 if training.timed else None}
    past = training.replay
    for name, cases in lessons(training, past) if past else ():
        if past is None or not len(cases):
            continue
        found = find_candidates(training, past, cases, name)
        if (ranker := learn_ranker(past, cases, found)) is None:
            continue
        for (value, scale), weights in zip(ranker.scales.items(), ranker.weights, strict=True):
            rows.append([name, value.name, scale, found.finds.get(value, 0.0), weights.tolist()])
        if name == "recommend":
            new = np.setdiff1d((cases.answers * found.cells).indices, past.past.items)
            model["meets_new_items"] = bool(past.clock) and len(new) >= _ENOUGH_NEW_ITEMS
            model["harmless_lag"] = harmless_lag(training, past, ranker, found)

    def store() -> dict[str, Any]:
        for row in rows:
            training.link.run("INSERT INTO cfdb._ranker VALUES (%s, %s, %s, %s, %s)", row)
        return model

    return store
