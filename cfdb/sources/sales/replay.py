import numpy as np
from scipy.sparse import csr_array

from cfdb.numeric.cases import Cases
from cfdb.numeric.matrices import Singles, identity
from cfdb.numeric.products import top_of_rows
from cfdb.numeric.replay import Replay
from cfdb.sources.baskets.reading import past_baskets
from cfdb.sources.sales.train import shares
from cfdb.sources.training import Replayed, Training


def replay(training: Training, past: Replay, cases: Cases) -> Replayed | None:
    if (baskets := training.once(past_baskets)) is None:
        return None
    columns = [each.astype(np.float32) for each in shares(baskets)]
    best = identity(1)[np.zeros(len(cases), int)] @ top_of_rows(csr_array(columns[1][None]), 20)

    def look_up(candidates: csr_array) -> list[Singles]:
        # The last is kept from the ranker, which would learn to undo it.
        return [
            *(each[candidates.indices] for each in columns),
            np.zeros(candidates.nnz, np.float32),
        ]

    return Replayed(proposals=best, look_up=look_up)
