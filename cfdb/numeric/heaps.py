"""The k best candidates so far for each row, as binary heaps with the worst at the root."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cfdb.numeric.matrices import Floats, Indices
from cfdb.numeric.threads import compiled


class Heaps(NamedTuple):
    """Rows by k. A free place has index 0 and a score that is just too low to count."""

    scores: Floats
    indices: Indices


class Quota(NamedTuple):
    """A list holds up to `k` candidates, each scoring above `too_low`."""

    k: int
    too_low: float = 0.0


def empty_heaps(rows: int, quota: Quota) -> Heaps:
    return Heaps(np.full((rows, quota.k), quota.too_low), np.zeros((rows, quota.k), np.int32))


@compiled
def beats(score: float, index: float, other_score: float, other_index: float) -> bool:
    """The order of neighbors: by score, ties by index."""
    return (score > other_score) | ((score == other_score) & (index < other_index))


@compiled
def admits(heaps: Heaps, row: int, score: float, index: float) -> bool:
    """Whether the candidate beats the row's worst."""
    return beats(score, index, heaps.scores[row, 0], heaps.indices[row, 0])


@compiled
def replace_worst(heaps: Heaps, row: int, score: float, index: int, length: int) -> None:
    """Puts the candidate in place of the root, in a heap over the row's first `length` places."""
    scores, indices = heaps
    # Unsigned places spare the check for negative indices.
    one, place, child, end = np.uint64(1), np.uint64(0), np.uint64(1), np.uint64(length)
    while child < end:
        sibling = min(child + one, end - one)
        child += np.uint64(
            beats(
                scores[row, child], indices[row, child], scores[row, sibling], indices[row, sibling]
            )
        )
        if not beats(score, index, scores[row, child], indices[row, child]):
            break
        scores[row, place], indices[row, place] = scores[row, child], indices[row, child]
        place, child = child, child + child + one
    scores[row, place], indices[row, place] = score, index


@compiled
def offer(heaps: Heaps, row: int, score: float, index: int) -> None:
    """Keeps the candidate if it is among the row's k best so far."""
    if admits(heaps, row, score, index):
        replace_worst(heaps, row, score, index, heaps.scores.shape[1])


@compiled
def sort_best_first(heaps: Heaps) -> None:
    """Turns every heap into a sorted list, with its free places last."""
    scores, indices = heaps
    for row in range(len(scores)):
        for last in range(scores.shape[1] - 1, 0, -1):
            score, index = scores[row, last], indices[row, last]
            scores[row, last], indices[row, last] = scores[row, 0], indices[row, 0]
            replace_worst(heaps, row, score, index, last)


@compiled
def pack(lists: Heaps, too_low: float) -> tuple[Floats, Indices, NDArray[np.int64]]:
    """The parts of a CSR matrix, made in place: the lists can be the largest thing in memory."""
    count, k = lists.scores.shape
    scores, indices = lists.scores.reshape(count * k), lists.indices.reshape(count * k)
    indptr, end = np.zeros(count + 1, np.int64), 0
    for row in range(count):
        for place in range(row * k, row * k + k):
            if scores[place] > too_low:
                scores[end], indices[end] = scores[place], indices[place]
                end += 1
        indptr[row + 1] = end
    return scores[:end], indices[:end], indptr
