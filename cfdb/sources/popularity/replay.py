import numpy as np
from scipy.sparse import csr_array

from cfdb.numeric.cases import Cases
from cfdb.numeric.heat import Heat
from cfdb.numeric.matrices import Floats, Singles
from cfdb.numeric.replay import Replay
from cfdb.sources.training import Replayed, Training


def _past_totals(training: Training) -> tuple[Floats, Singles]:
    """The logarithm of each item's likes, and its bias."""
    past = training.replay
    assert past
    width = past.past.shape[1]
    # The log may be only the latest part.
    with np.errstate(divide="ignore"):
        earlier = np.log(np.bincount(past.past.items[past.past.liked], minlength=width))
    rated = past.past.take(
        ~training.snapshot.implied[~training.snapshot.set_aside[training.snapshot.everyone.users]][
            past.is_past
        ]
    )
    biases = np.zeros(width, np.float32)
    if len(rated) and not rated.implicit and rated.high > rated.low:
        values = rated.clipped().values
        sums, counts = (
            np.bincount(rated.items, values - values.mean(), width),
            np.bincount(rated.items, minlength=width),
        )
        biases[:] = sums / (counts + 5) / (rated.high - rated.low)
    return earlier, biases


def replay(training: Training, past: Replay, cases: Cases) -> Replayed:
    users, (earlier, biases) = past.past.shape[0], training.once(_past_totals)
    later = past.log.new_likes[past.log.new_likes >= past.cut]
    likes = Heat(
        past.log.items[later], np.zeros(len(later)), np.searchsorted(later, cases.upto), earlier
    )

    def look_up(candidates: csr_array) -> list[Singles]:
        bias = biases[candidates.indices]
        shares = (np.exp(likes.at(candidates)) / users).astype(np.float32)
        return [shares, np.maximum(bias, 0), np.maximum(-bias, 0), np.zeros_like(bias)]

    return Replayed(
        proposals=likes.top(np.where(cases.is_warm & bool(past.clock), 20, 50)), look_up=look_up
    )
