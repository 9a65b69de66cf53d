import numpy as np
from scipy.sparse import csr_array

from cfdb.numeric.cases import Cases
from cfdb.numeric.heat import Heat
from cfdb.numeric.matrices import Singles, rows_of
from cfdb.numeric.replay import Replay
from cfdb.sources.hot.train import RATES, likes_of
from cfdb.sources.training import Replayed, Training


def replay(training: Training, past: Replay, cases: Cases) -> Replayed | None:
    if past.clock is None or not len(past.log.new_likes):
        return None
    items, ticks, born = likes_of(past.log, past.clock)
    upto = np.searchsorted(past.log.new_likes, cases.upto)
    now = ticks[np.maximum(upto - 1, 0)]
    heats = [Heat(items, rate * ticks, upto, np.zeros(len(born))) for rate in RATES]

    def look_up(candidates: csr_array) -> list[Singles]:
        then = now[rows_of(candidates)]
        counts = [
            heat.at(candidates) - rate * then for heat, rate in zip(heats, RATES, strict=True)
        ]
        ages = np.where(counts[0] > -np.inf, then - born[candidates.indices], np.inf)
        fast, medium, slow = np.exp(counts)
        shared = np.clip(slow - 1, 0, 1)
        values = fast * shared, medium * shared, slow, shared / (1 + ages / 0.002)
        return [each.astype(np.float32) for each in values]

    top = heats[0].top(np.full(len(cases), 20)) + heats[-1].top(np.where(cases.is_warm, 20, 50))
    top.data *= look_up(top)[2] > 1.001
    top.eliminate_zeros()
    return Replayed(proposals=top, look_up=look_up)
