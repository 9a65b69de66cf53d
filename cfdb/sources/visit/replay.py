import numpy as np
from scipy.sparse import csr_array

from cfdb.numeric.cases import Cases
from cfdb.numeric.matrices import rows_of, with_values
from cfdb.numeric.products import top_of_rows
from cfdb.numeric.replay import Replay
from cfdb.sources.neighbors.replay import past_lists
from cfdb.sources.training import Replayed, Training


def replay(training: Training, past: Replay, cases: Cases) -> Replayed | None:
    """No case is a visitor's."""
    if past.clock is None or (lists := training.once(past_lists)) is None:
        return None
    lists = top_of_rows(lists, 20)
    lists = with_values(lists, 1 / (1 + np.arange(lists.nnz) - lists.indptr[rows_of(lists)]))
    viewed = cases.recent(cases.likings * (~cases.hides & (cases.ages(past.log) < 1800)), 0.8, 10)
    return Replayed(((viewed, lists), (csr_array(viewed.shape), lists)))
