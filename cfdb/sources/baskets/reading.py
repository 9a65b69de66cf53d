"""The baskets of purchases, guests' too. Where there are none, users' visits stand in."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfdb.feedback.snapshot import positions, split_texts
from cfdb.numeric.log import Log
from cfdb.numeric.matrices import Floats, Indices, cells, marks
from cfdb.sources.follows.steps import FOLLOWS
from cfdb.sources.training import Training

# Fitted: as a share of all baskets. A shorter one offers a holiday's goods after the holiday.
_HALF_LIFE = 0.15
_LONGEST_VISIT = 20  # Cost cap: a longer one is cut into parts of this many items.

# Two users' baskets are two, whatever their ids. The limit is a cost cap.
_BASKETS = r"""
    SELECT date_part('epoch', least(min(happened_at), now())), string_agg(textsend(item_id), '\x00'::bytea)
    FROM cfdb.events WHERE kind = 'purchase' AND value > 0 AND basket_id IS NOT NULL
      AND (user_id IN (SELECT user_id FROM cfdb._set_aside)) IS NOT TRUE
    GROUP BY basket_id, user_id ORDER BY 1 DESC, basket_id, user_id LIMIT 1000000"""


class Baskets(NamedTuple):
    contents: csr_array  # baskets by items, oldest first
    times: Floats
    visitors: Indices | None = None  # only where they are visits

    def before(self, time: float) -> "Baskets":
        end = int(np.searchsorted(self.times, time))
        return self._replace(contents=self.contents[:end], times=self.times[:end])

    def recency(self) -> Floats:
        """A weight for each basket."""
        return np.asarray(
            0.5 ** (np.arange(len(self.times))[::-1] / (_HALF_LIFE * len(self.times) + 1))
        )


def read_baskets(training: Training) -> Baskets | None:
    with training.link.transaction(scans=True):
        rows = training.link.rows(_BASKETS)[::-1]
    if not rows:
        return _visits(training.timed.log) if training.timed else None
    times, joined = zip(*rows, strict=True)
    owners, names = split_texts(joined)
    items = positions(training.item_ids, names)
    known, shape = items >= 0, (len(rows), len(training.item_ids))
    return Baskets(
        marks(cells(np.ones(known.sum()), owners[known], items[known], shape)), np.array(times)
    )


def past_baskets(training: Training) -> Baskets | None:
    baskets, past = training.once(read_baskets), training.replay
    if baskets is None or baskets.visitors is not None or past is None or past.clock is None:
        return None
    earlier = baskets.before(past.log.times[past.cut])
    return earlier if len(earlier.times) else None


def _visits(log: Log) -> Baskets | None:
    rows = log.by_user[log.is_like[log.by_user]]
    if not len(rows):
        return None
    opens = np.append(
        True, (np.diff(log.users[rows]) != 0) | (np.diff(log.times[rows]) > FOLLOWS.pause)
    )
    places = np.arange(len(rows))
    opens = (places - np.maximum.accumulate(places * opens)) % _LONGEST_VISIT == 0
    times = log.times[rows[opens]]
    order = np.argsort(times, kind="stable")
    contents = cells(
        np.ones(len(rows)), np.cumsum(opens) - 1, log.items[rows], (len(times), log.scale.shape[1])
    )
    return Baskets(marks(contents[order]), times[order], log.users[rows[opens]][order])
