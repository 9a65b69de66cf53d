import numpy as np
from scipy.sparse import csr_array

from cfdb.numeric.cases import Cases
from cfdb.numeric.heat import Heat
from cfdb.numeric.matrices import Floats, Indices, Singles, rows_of
from cfdb.numeric.replay import Replay
from cfdb.sources.hot.train import RATES, heat_of, likes_of
from cfdb.sources.training import Replayed, Training

_SWEPT_AGAIN = 0.02  # The share of the log, before the cut, in which stale cases may be asked.


def _likes(training: Training) -> tuple[Indices, Floats, Floats, int, Floats]:
    """As `likes_of`, and then how many of them nearly all cases have seen, and the heat of those."""
    past = training.replay
    assert past and past.clock
    items, ticks, born = likes_of(past.log, past.clock)
    start = int(np.searchsorted(past.log.new_likes, past.cut - _SWEPT_AGAIN * len(past.log)))
    return items, ticks, born, start, heat_of(items[:start], ticks[:start], len(born))


def replay(training: Training, past: Replay, cases: Cases) -> Replayed | None:
    if past.clock is None or not len(past.log.new_likes):
        return None
    items, ticks, born, start, earlier = training.once(_likes)
    upto = np.searchsorted(past.log.new_likes, cases.upto)
    now = ticks[np.maximum(upto - 1, 0)]
    if upto.min(initial=start) < start:
        start, earlier = 0, np.full_like(earlier, -np.inf)
    heats = [
        Heat(items[start:], rate * ticks[start:], upto - start, counts)
        for rate, counts in zip(RATES, earlier, strict=True)
    ]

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
