"""The replayed cases that each list learns from."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from cfdb.numeric.cases import Cases, cases_at
from cfdb.numeric.log import Log
from cfdb.numeric.matrices import first_in_rows, marks, rows_of
from cfdb.numeric.replay import Replay
from cfdb.sources.baskets.reading import Baskets, past_baskets, read_baskets
from cfdb.sources.training import Training

_MOST_CASES = 3000  # Cost cap.
_CART_SIZES = (1, 1, 1, 2, 3, 6)  # Chosen: most requests are from a product's page.


def lessons(training: Training, past: Replay) -> Iterator[tuple[str, Cases]]:
    yield "recommend", past.cases
    if past.clock and past.log.is_purchase.any():
        yield "again", _repeat_purchases(past)
    if (earlier := training.once(past_baskets)) and (baskets := training.once(read_baskets)):
        yield "together", _carts(past, baskets, len(earlier.times))


def _repeat_purchases(past: Replay) -> Cases:
    """The cases in which something was had again. Their history is read by the source of purchases."""
    cases = past.cases
    repeats = csr_array(cases.answers * cases.seen)
    chosen = np.flatnonzero(np.diff(repeats.indptr))
    cases = replace(cases, answers=marks(repeats)).take(
        chosen[:: 1 + len(chosen) // (_MOST_CASES + 1000)]
    )
    return replace(cases, seen=csr_array(cases.seen.shape, dtype=np.float32), holds_history=False)


def _carts(past: Replay, baskets: Baskets, start: int) -> Cases:
    """Part of a later basket is the cart, and the rest are the answers. Small logs use a basket again."""
    rng, sizes = np.random.default_rng(0), np.diff(baskets.contents.indptr)
    later = start + np.flatnonzero(sizes[start:] > 1)
    chosen = np.sort(rng.permutation(np.tile(later, 3))[:_MOST_CASES])
    contents = baskets.contents[chosen]
    limits = np.minimum(rng.choice(_CART_SIZES, len(chosen)), sizes[chosen] - 1)
    carts = first_in_rows(contents, rng.random(contents.nnz), limits)

    scale, owners = past.past, rows_of(carts).astype(np.int32)
    liked = np.full(carts.nnz, np.e - 1 if scale.implicit else scale.high)
    log = Log.untimed(
        replace(
            scale,
            users=owners,
            items=carts.indices.astype(np.int32),
            values=liked,
            shape=carts.shape,
        )
    )
    log = replace(log, times=baskets.times[chosen][log.users])
    upto = np.maximum(np.searchsorted(past.log.times, baskets.times[chosen]), past.cut)
    return cases_at(
        log, np.arange(len(chosen), dtype=np.int32), log.first_places[1:], upto, contents - carts
    )
