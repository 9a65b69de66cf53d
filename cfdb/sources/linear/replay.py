import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from cfdb.numeric.cases import Cases
from cfdb.numeric.matrices import first_in_rows
from cfdb.numeric.replay import Replay
from cfdb.sources.linear.train import past_model
from cfdb.sources.linear.validation import VALIDATION
from cfdb.sources.training import Replayed, Training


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
    recent = cases.recent(signals, 0.8, 20), model.weights
    brief = (cases.places >= 20) & (cases.lengths[cases.histories.users] > 50) & bool(past.clock)
    seeds = hstack([cases.seeds(signals * ~brief), cases.seeds(signals * brief)], format="csr")
    return Replayed(((seeds, training.once(_whole_and_brief)), recent))


def _whole_and_brief(training: Training) -> csr_array:
    model = training.once(past_model)
    assert model
    largest = first_in_rows(model.weights, -np.abs(model.weights.data), 25)
    return vstack([model.weights, largest], format="csr")
