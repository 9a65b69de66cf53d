import numpy as np
from scipy.sparse import csr_array

from cfdb.numeric.cases import Cases
from cfdb.numeric.matrices import identity, ranges
from cfdb.numeric.replay import Replay
from cfdb.sources.purchases.train import cycles
from cfdb.sources.training import Replayed, Training

_MOST_ROWS = 1000  # As in SQL.


def replay(training: Training, past: Replay, cases: Cases) -> Replayed | None:
    log, shape = past.log, cases.histories.shape
    places = np.flatnonzero(log.is_purchase[log.by_user])
    starts, ends = np.searchsorted(places, cases.bounds.T)
    owners, chosen = ranges(np.maximum(starts, ends - _MOST_ROWS), ends)
    if not len(owners) or past.clock is None:
        return None
    rows = log.by_user[places[chosen]]
    times, items = log.times[rows], log.items[rows]
    trips = np.cumsum(np.append(True, (np.diff(times) != 0) | (np.diff(owners) != 0)))
    last_rows = np.searchsorted(owners, owners, "right") - 1
    back = trips[last_rows] - trips
    trip_counts = back[np.searchsorted(owners, np.arange(len(cases))).clip(max=len(owners) - 1)] + 1

    # One entry for each trip and item, grouped by case and item, oldest first.
    keys = owners * shape[1] + items
    order = np.argsort(keys, kind="stable")
    order = order[np.append(True, (np.diff(keys[order]) != 0) | (np.diff(back[order]) != 0))]
    keys, times, back = keys[order], times[order], back[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    counts = np.diff(firsts, append=len(keys))
    lasts = firsts + counts - 1
    owners, items = np.divmod(keys[firsts], shape[1])

    rates, gaps = (each[items] for each in cycles(past.past_log))
    since = np.maximum(log.times[cases.upto[owners] - 1] - times[lasts], 0)
    due = since / ((times[lasts] - times[firsts] + 2 * gaps) / (counts + 1))
    values = (
        counts,
        counts / (trip_counts[owners] + 2),
        *(np.add.reduceat(decay**back, firsts) for decay in (0.7, 0.93)),
        rates,
        back[lasts] == 0,
        1 / (1 + since / (0.05 * past.clock.span)),
        np.maximum(1 - due, 0),
        np.log1p(due),
    )
    where = (
        items.astype(np.int32),
        np.searchsorted(owners, np.arange(len(cases) + 1)).astype(np.int32),
    )
    itself = identity(shape[1])
    return Replayed(
        tuple(
            (csr_array((each.astype(np.float32), *where), shape=shape), itself) for each in values
        )
    )
