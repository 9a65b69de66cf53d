import numpy as np
from scipy.sparse import csr_array

from cfdb.numeric.cases import Cases
from cfdb.numeric.replay import Replay
from cfdb.numeric.taper import Taper
from cfdb.sources.linear.train import past_model
from cfdb.sources.linear.validation import VALIDATION
from cfdb.sources.training import Replayed, Training

_TAPER = Taper(128, 8, 12)  # As in SQL.


def replay(training: Training, past: Replay, cases: Cases) -> Replayed | None:
    if (model := training.once(past_model)) is None:
        return None
    signals = cases.histories.signals_of(cases.histories.values, model.power)
    long = np.flatnonzero(cases.lengths[cases.histories.users] > VALIDATION.max_history)
    keys = (
        cases.histories.items[long],
        -signals[long],
        cases.places[long] >= 20,
        cases.histories.users[long],
    )
    signals[long[np.lexsort(keys)][cases.places[long] >= VALIDATION.max_history]] = 0
    links, recent = training.once(_tapered_weights), cases.decayed(signals, 0.8, 20)
    seeds = [_TAPER.seeds(cases, each, bool(past.clock)) for each in (signals, recent)]
    return Replayed(tuple((each, links) for each in seeds))


def _tapered_weights(training: Training) -> csr_array:
    model = training.once(past_model)
    assert model
    return _TAPER.links(model.weights)
