"""Finds how far behind the data a stored list may be."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from cfdb.numeric.matrices import Floats, Singles, rows_of, with_values
from cfdb.numeric.products import top_of_rows
from cfdb.numeric.replay import Replay
from cfdb.numeric.softmax import chances
from cfdb.ranking.candidates import Candidates, find_candidates
from cfdb.ranking.ranker import Ranker
from cfdb.sources.training import Training

_LAGS = (0.01, 0.001, 0.0001)  # The shares of the data that are tried.
_MOST_LOSS = 0.005  # Half of the 1% of nDCG that is promised, since this is an estimate.
_CASES = 600  # Cost cap.


def harmless_lag(training: Training, past: Replay, ranker: Ranker, found: Candidates) -> float:
    """Replays cases as if their lists had been stored up to that share of the data earlier, unless
    their user has written since. Hits are too few to show 1%, so the nDCG is the one that the live
    ranker expects."""
    if past.clock is None:
        return _LAGS[0]
    asked = np.flatnonzero((past.cases.upto > past.cut) & (np.diff(found.cells.indptr) > 0))
    if not len(asked := asked[:: 1 + len(asked) // _CASES]):
        return 0.0
    cases, live = past.cases.take(asked), found.take(asked)
    logits = ranker.logits(past, cases, live)
    wanted = with_values(live.cells, chances(logits, live.cells.indptr.astype(np.int64))[0])
    best = _expected_gains(live.cells, logits, wanted)
    latest = np.append(cases.times, np.inf)[cases.starts[:-1]]
    for lag in _LAGS:
        behind = np.random.default_rng(0).random(len(cases)) * lag * len(past.log)
        earlier = replace(cases, upto=np.maximum(cases.upto - behind.round().astype(int), 1))
        is_stored = cases.is_warm & (latest < past.log.times[earlier.upto])
        stale = find_candidates(training, past, earlier, "recommend", found.finds)
        gains = _expected_gains(stale.cells, ranker.logits(past, earlier, stale), wanted)
        if (best - gains) @ is_stored <= _MOST_LOSS * best.sum():
            return lag
    return 0.0


def _expected_gains(cells: csr_array, logits: Singles, wanted: csr_array) -> Floats:
    top = top_of_rows(with_values(cells, logits - logits.min(initial=0) + 1), 10)
    ranks = np.arange(top.nnz) - top.indptr[rows_of(top)]
    return np.asarray((with_values(top, 1 / np.log2(ranks + 2)) * wanted).sum(axis=1))
