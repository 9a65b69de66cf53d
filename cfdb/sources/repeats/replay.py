import numpy as np

from cfdb.numeric.cases import Cases
from cfdb.numeric.matrices import identity, marks
from cfdb.numeric.products import top_of_rows
from cfdb.numeric.replay import Replay
from cfdb.sources.training import Replayed, Training


def replay(training: Training, past: Replay, cases: Cases) -> Replayed | None:
    """As with include_seen. A pair has only one rating, so only events show what is repeated."""
    own = ~np.isnan(cases.event_weights)
    if past.clock is None or not own.any():
        return None
    values = (
        cases.visits,
        cases.steps == 0,
        0.7**cases.steps * (cases.places < 100),
        1 / (1 + cases.ages(past.log) / (0.01 * past.clock.span)),
    )
    seeds = [marks(cases.totals), cases.totals, *(cases.seeds(own * each) for each in values)]
    itself, promise = identity(cases.histories.shape[1]), seeds[2] + 0.02 * cases.totals
    return Replayed(
        tuple((each, itself) for each in seeds), top_of_rows(promise * (cases.totals > 0), 40)
    )
