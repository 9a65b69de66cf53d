import numpy as np

from cfdb.numeric.cases import Cases
from cfdb.numeric.replay import Replay
from cfdb.sources.baskets.reading import past_baskets
from cfdb.sources.baskets.train import companions
from cfdb.sources.training import Replayed, Training


def replay(training: Training, past: Replay, cases: Cases) -> Replayed | None:
    if (baskets := training.once(past_baskets)) is None:
        return None
    seeds = cases.recent(np.ones(len(cases.histories)), 1, 30)
    return Replayed(tuple((seeds, links) for links in companions(baskets)))
