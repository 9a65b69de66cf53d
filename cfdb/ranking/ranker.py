"""Learns the ranker's weights from replayed cases. An item's logit is the sum over its values x of

    (plain + by_length * length + when_vague * vague + for_own * own) * asinh(x / scale)
    + (sharp + sharp_when_vague * vague) * asinh(20 * x / scale)

where `length` grows with the logarithm of the history's, and `own` says that the item is in it.
A request is `vague` if its asker has long been silent or, in data without times, has a short history.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfdb.numeric.cases import Cases
from cfdb.numeric.matrices import Floats, Singles, rows_of
from cfdb.numeric.replay import Replay
from cfdb.numeric.softmax import fit_softmax
from cfdb.numeric.threads import map_in_threads
from cfdb.ranking.candidates import Candidates
from cfdb.sources.registry import Value


class RankerConfig(NamedTuple):
    # Chosen: how firmly each part keeps to its first weight, in units of one case's evidence.
    penalties: tuple[float, ...] = (3, 3, 3, 3, 30, 30)
    fewest_hits: int = 50  # Guard: with fewer, the first weights stay as they are.
    short_history: int = 5  # Chosen, as in SQL.


RANKER = RankerConfig()
_BLOCK = 3000  # Rows whose features stay in the cache.


@dataclass(frozen=True)
class Ranker:
    scales: dict[Value, float]
    weights: Floats  # a row for each of those values, and a column for each part

    def logits(self, past: Replay, cases: Cases, found: Candidates) -> Singles:
        everything = np.arange(found.cells.nnz)
        features, offsets = _features(self.scales, past, cases, found, everything)
        return np.asarray(features @ self.weights.T.ravel().astype(np.float32) + offsets)


def learn_ranker(past: Replay, cases: Cases, found: Candidates) -> Ranker | None:
    """None if too few cases have an answer among their candidates."""
    owners = rows_of(found.cells)
    chosen = cases.answers[owners, found.cells.indices] if len(owners) else np.zeros(0)
    hit = np.bincount(owners, chosen, len(cases)) > 0
    if hit.sum() < RANKER.fewest_hits:
        return None
    # Each answer weighs what it would in its case's nDCG@10.
    ideals = np.cumsum(1 / np.log2(np.arange(10) + 2))[
        np.diff(cases.answers.indptr).clip(1, 10) - 1
    ]
    chosen = chosen / cases.answers.data.mean() / ideals[owners]
    scales = {
        value: _usual_size(sizes)
        for value, numbers in found.values.items()
        if value.is_learned and len(sizes := (some := np.abs(numbers[::7]))[some > 1e-6]) >= 20
    }
    rows = np.flatnonzero(hit[owners])
    features, offsets = _features(scales, past, cases, found, rows)
    prior = np.zeros((len(RANKER.penalties), len(scales)))
    prior[0] = [value.weight for value in scales]
    starts = np.append(0, np.cumsum(np.diff(found.cells.indptr)[hit]))
    penalties = np.repeat(np.array(RANKER.penalties, float), len(scales))
    weights = fit_softmax(
        features, offsets, starts, chosen[rows].astype(np.float32), prior.ravel(), penalties
    )
    return Ranker(scales, weights.reshape(prior.shape).T)


def _usual_size(sizes: Singles) -> float:
    """The median, unless most are next to nothing, as the cosines from a very common word are."""
    median, large = np.quantile(sizes, [0.5, 0.95])
    return float(max(median, large / 50))


def _features(
    scales: dict[Value, float], past: Replay, cases: Cases, found: Candidates, rows: np.ndarray
) -> tuple[Singles, Singles]:
    """A column for each part of each learned value, and the sum of the others' terms."""
    owners, count = rows_of(found.cells)[rows], len(scales)
    vague = cases.lengths <= RANKER.short_history
    if past.clock:
        latest = np.append(cases.times, 0)[cases.starts[:-1]]
        vague = (cases.lengths == 0) | (latest < past.clock.active_since(past.log, cases.upto))
    length = (np.log1p(cases.lengths * cases.holds_history) - 2.5) / 2
    own = cases.seen[owners, found.cells.indices[rows]]

    contexts = np.array([length[owners], vague[owners], own], np.float32)
    features = np.empty((len(rows), 6 * count), np.float32)

    def fill(start: int) -> None:
        block = slice(start, start + _BLOCK)
        scaled = np.zeros((count, len(rows[block])), np.float32)
        for place, (value, scale) in enumerate(scales.items()):
            scaled[place] = found.values[value][rows[block]] / scale
        plain, sharp = _asinh(scaled), _asinh(20 * scaled)
        parts = (
            plain,
            *(plain * each for each in contexts[:, block]),
            sharp,
            sharp * contexts[1, block],
        )
        features[block] = np.concatenate(parts).T

    map_in_threads(fill, range(0, len(rows), _BLOCK))
    offsets = np.zeros(len(rows), np.float32)
    for value in (each for each in found.values if each not in scales):
        offsets += value.weight * _asinh(found.values[value][rows] / np.float32(value.scale))
    return features, offsets


def _asinh(values: Singles) -> Singles:
    """NumPy's own is many times slower."""
    sizes = np.abs(values)
    return np.asarray(np.copysign(np.log(sizes + np.sqrt(sizes * sizes + 1)), values))
