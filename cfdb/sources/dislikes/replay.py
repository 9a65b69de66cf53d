import numpy as np

from cfdb.numeric.cases import Cases
from cfdb.numeric.replay import Replay
from cfdb.sources.neighbors.replay import past_lists
from cfdb.sources.training import Replayed, Training


def replay(training: Training, past: Replay, cases: Cases) -> Replayed | None:
    if (lists := training.once(past_lists)) is None:
        return None
    owners, disliked = cases.histories.users, cases.likings < 0
    before = np.append(0, np.cumsum(disliked))
    disliked &= before[:-1] - before[cases.starts[owners]] < 20
    recency = 0.5**cases.steps * cases.shares**4 * (cases.places < 100)
    weights = disliked * cases.likings * (1 / cases.lengths[owners] ** 2 + recency)
    return Replayed(((cases.seeds(weights * (weights < -0.0005)), lists),))
