"""Splits the data into a past for the sources to learn from, and cases that they have not seen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.util import hash_array
from scipy.sparse import csr_array, vstack

from cfdb.numeric.cases import Cases, cases_at
from cfdb.numeric.log import Flags, Log, Rows, pair_keys
from cfdb.numeric.matrices import Floats, cells, marks, ranges, with_values
from cfdb.numeric.ratings import Ratings
from cfdb.numeric.trial import Trial, hold_out


class ReplayConfig(NamedTuple):
    # Chosen: the latest share of the log that is replayed. Small logs give more, to have enough cases.
    stretch: tuple[float, float] = (0.05, 0.15)
    cases: int = 4000  # Cost cap.
    absent_cases: int = 3000  # Cost cap.
    cases_per_user: int = 20  # Guard: no one account shapes the weights.
    # Chosen: events of one time may be one order, or a day's. A request comes between them in one of
    # this many such groups.
    split_ties: int = 8
    heaviest_answer: float = 4  # Guard: against one account's many events on an item.
    away_after: float = 0.05  # Chosen: in spans.
    longest_silence: float = 0.002  # Chosen: in spans, as in sources/hot/votes.sql.


REPLAY = ReplayConfig()


@dataclass(frozen=True)
class Clock:
    """`span` is how long the whole log would have taken at its recent pace, in seconds."""

    span: float

    def ticks(self, times: Floats) -> Floats:
        """In spans, up to 0 at the last."""
        gaps = np.minimum(np.diff(times, prepend=times[:1]) / self.span, REPLAY.longest_silence)
        return np.asarray(np.cumsum(gaps) - gaps.sum())

    def active_since(self, log: Log, upto: Rows) -> Floats:
        """After this many rows, whoever has been silent since this time counts as away."""
        times = log.times[np.append(0, log.new_likes)]
        ticks = self.ticks(times)
        now = ticks[np.searchsorted(log.new_likes, upto)]
        return np.asarray(times[np.searchsorted(ticks, now - REPLAY.away_after)])


@dataclass(frozen=True)
class Replay:
    past: Ratings
    is_past: Flags  # which of all the ratings those are
    log: Log  # its first `cut` rows are the past, and the others are written as the cases go by
    cut: int
    cases: Cases
    clock: Clock | None  # None for a random split
    whole: int | None = None  # the cases after this many have histories that were cut short

    @cached_property
    def past_log(self) -> Log:
        return self.log.take(slice(self.cut))

    @cached_property
    def trial(self) -> Trial:
        """The cases that have a history and a new item to find."""
        cases = self.cases
        relevant = marks(csr_array(cases.answers - cases.answers * cases.seen > 0))
        kept = np.flatnonzero((cases.lengths > 0) & (np.diff(relevant.indptr) > 0))
        return Trial(
            self.past,
            kept,
            self.whole or len(kept),
            cases.take(kept).histories,
            cases.seen[kept],
            relevant[kept],
        )


def cut_and_clock(log: Log) -> tuple[int, Clock] | None:
    """Where the replay starts. None if the times are not usable, as when nearly all are that of one load,
    or the latest users each came with their whole history."""
    size = len(log)
    if size < 10:
        return None
    # One account's burst must not pass for the pace of the whole site.
    lately = np.bincount(log.users[int(0.8 * size) :], minlength=log.scale.shape[0])
    is_ordinary = (lately <= max(100, 0.02 * size))[log.users]
    pace = log.times[is_ordinary] if is_ordinary.mean() > 0.3 else log.times
    start = pace[int(len(pace) * (1 - np.clip(2 * REPLAY.cases / len(pace), *REPLAY.stretch)))]
    is_one_load = np.searchsorted(pace, start) < len(pace) / 2
    cut = int(np.searchsorted(log.times, start, "right" if is_one_load else "left"))
    if size - cut < min(1000, 0.03 * size):
        return None
    places = np.flatnonzero((log.by_user >= cut) & (log.moments == np.arange(size)))
    follow_others = places > log.first_places[log.users[log.by_user[places]]]
    times = log.times[cut - 1 :]
    if (
        follow_others.mean() < 0.1
        or len(places) < 0.02 * (size - cut)
        or np.count_nonzero(np.diff(times)) < 2
    ):
        return None
    # The median is not moved by one long silence.
    durations = np.diff(pace[np.linspace(0.8 * len(pace), len(pace) - 1, 6).astype(int)])
    return cut, Clock(25 * float(np.median(durations) or durations.mean() or np.ptp(times)))


def replay_in_time(ratings: Ratings, log: Log, cut: int, clock: Clock) -> Replay:
    """The cases are moments after the cut, each asked for just before it. Someone who has been away may
    also take up where they left off, so the last moments of some who were gone by then are cases too."""
    keys = log.scale.keys[0]
    last = log.first_places[1:] - 1
    absent = np.flatnonzero(np.diff(log.first_places) > 1)
    absent = absent[
        (log.by_user[last[absent]] < cut) & (log.moments[last[absent]] > log.first_places[absent])
    ]
    absent = np.sort(absent[np.argsort(keys[absent])[: min(REPLAY.absent_cases, len(absent) // 2)]])
    owners, places = ranges(log.moments[last[absent]], last[absent] + 1)
    parting = _answers(log, owners, log.by_user[places], len(absent))

    is_kept = np.ones(len(log), bool)
    is_kept[log.by_user[places]] = False
    unseen = log.pairs[log.is_first & (~is_kept | (np.arange(len(log)) >= cut))]
    is_past = (
        ~pd.Series(pair_keys(ratings.users, ratings.items, ratings.shape)).isin(unseen).to_numpy()
    )
    log, cut = log.take(is_kept), cut - len(places)

    places = np.flatnonzero((log.by_user >= cut) & log.is_like[log.by_user])
    is_tied = log.is_tied | (
        hash_array(keys[log.users] ^ log.times.view(np.uint64)) % REPLAY.split_ties > 0
    )
    moments = log.moments_if(is_tied)
    starts = np.unique(moments[places])
    users = log.users[log.by_user[starts]]
    order = np.argsort(
        hash_array(keys[users] + (starts - log.first_places[users]).astype(np.uint64))
    )
    turns = pd.Series(order).groupby(users[order]).cumcount().to_numpy()
    starts = np.sort(starts[order[turns < REPLAY.cases_per_user][: REPLAY.cases]])
    places = places[np.isin(moments[places], starts)]
    answers = _answers(
        log, np.searchsorted(starts, moments[places]), log.by_user[places], len(starts)
    )
    rows = log.by_user[starts]
    upto = np.where(is_tied[rows], np.searchsorted(log.times, log.times[rows]), rows)
    cases = cases_at(
        log,
        np.append(log.users[rows], absent).astype(np.int32),
        np.append(starts, log.first_places[absent + 1]),
        np.append(np.maximum(upto, cut), np.full(len(absent), cut)),
        vstack([answers, parting], format="csr"),
    )
    return Replay(ratings.take(is_past), is_past, log, cut, cases, clock)


def _answers(log: Log, owners: Rows, rows: Rows, count: int) -> csr_array:
    """A purchase counts for more than a view, and five stars for more than four."""
    owners, rows = owners[log.is_like[rows]], rows[log.is_like[rows]]
    values = log.values[rows].astype(float)
    stars = 1 if log.scale.implicit else log.scale.likings_of(values)
    weights = np.where(log.is_event[rows], np.log1p(np.abs(values)), stars)
    answers = cells(weights, owners, log.items[rows], (count, log.scale.shape[1]))
    return with_values(answers, np.minimum(answers.data, REPLAY.heaviest_answer))


def replay_at_random(ratings: Ratings) -> Replay | None:
    """None when no user can spare a like and keep a history."""
    if (trial := hold_out(ratings)) is None:
        return None
    log, asked = Log.untimed(trial.training), Log.untimed(trial.histories)
    count = trial.seen.shape[0]
    users = np.arange(count, dtype=np.int32)
    cases = cases_at(asked, users, asked.first_places[1:], np.full(count, len(log)), trial.relevant)
    past_pairs = pair_keys(trial.training.users, trial.training.items, ratings.shape)
    is_past = (
        pd.Series(pair_keys(ratings.users, ratings.items, ratings.shape))
        .isin(past_pairs)
        .to_numpy()
    )
    return Replay(
        trial.training, is_past, log, len(log), replace(cases, seen=trial.seen), None, trial.whole
    )
