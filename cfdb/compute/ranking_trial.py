"""Held-out likes of a sample of users, on which rankings are compared."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from cfdb.compute.matrices import Floats, Singles, first_in_rows, marks
from cfdb.compute.products import top_of_product
from cfdb.compute.ratings import Ratings

HELD_OUT_SHARE = 0.2
MAX_USERS = 5000
MAX_RATINGS = 300_000
SHORT_LENGTHS = (1, 3, 5)
# Lists are judged deeper than they are usually shown, which makes the measure less noisy.
DEPTH = 20


@dataclass(frozen=True)
class Trial:
    """Each case is a history to rank from. The first `whole` are complete, the rest cut short."""

    training: Ratings
    users: np.ndarray  # whose case each one is
    whole: int
    histories: Ratings  # cases by items
    seen: csr_array
    relevant: csr_array

    def ndcg_of_product(self, left: csr_array, right: csr_array) -> Floats:
        """The nDCG of each case, whose scores are its row of left @ right."""
        top = top_of_product(left, right, DEPTH, skip=self.seen)
        lengths = np.diff(top.indptr)
        cases = np.repeat(np.arange(len(lengths)), lengths)
        return self._ndcg(cases, top.indices, np.arange(top.nnz) - top.indptr[cases])

    def ndcg_of_scores(self, scores: Singles, items: np.ndarray) -> Floats:
        """The nDCG of the first cases, from a row of scores over `items`, which is overwritten."""
        scores[self.seen[: len(scores)][:, items].nonzero()] = -np.inf
        depth = min(DEPTH, len(items))
        top = np.argpartition(scores, -depth, axis=1)[:, -depth:]
        order = np.argsort(-np.take_along_axis(scores, top, axis=1), axis=1)
        cases, ranks = np.indices(top.shape).reshape(2, -1)
        return self._ndcg(cases, items[top[cases, order.ravel()]], ranks)[: len(scores)]

    def _ndcg(self, cases: np.ndarray, items: np.ndarray, ranks: np.ndarray) -> Floats:
        discount = 1 / np.log2(np.arange(DEPTH) + 2)
        gains = csr_array((discount[ranks], (cases, items)), shape=self.relevant.shape)
        ideal = np.cumsum(discount)[np.minimum(np.diff(self.relevant.indptr), DEPTH) - 1]
        return np.asarray((gains * self.relevant).sum(axis=1) / ideal, np.float64)


def hold_out(ratings: Ratings) -> Trial | None:
    """None when no user can spare a like and keep a history."""
    random = np.random.default_rng(0)
    ordered = _entries(ratings, ratings.by_user)
    held = random.random(len(ordered), np.float32) < HELD_OUT_SHARE
    lengths = np.bincount(ordered.users[~held], minlength=ratings.shape[0])
    candidates = np.unique(ordered.users[held & ordered.liked])
    users = random.permutation(candidates[lengths[candidates] > 0])[:MAX_USERS]
    users = users[np.cumsum(lengths[users]) - lengths[users] < MAX_RATINGS]
    if not len(users):
        return None
    held &= np.isin(ordered.users, users, kind="table")
    training, likes = ordered.take(~held), ordered.take(held & ordered.liked)

    whole = len(users)
    longer = users[lengths[users] > max(SHORT_LENGTHS)][: whole // 2]
    limits = np.append(lengths[users], np.resize(SHORT_LENGTHS, len(longer)))
    users = np.append(users, longer)
    seen = training.by_user[users]
    histories = first_in_rows(seen, random.random(seen.nnz), limits)
    return Trial(
        training,
        users,
        whole,
        _entries(ratings, histories),
        marks(seen),
        marks(likes.by_user)[users],
    )


def _entries(like: Ratings, matrix: csr_array) -> Ratings:
    users = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
    return replace(like, users=users, items=matrix.indices, values=matrix.data, shape=matrix.shape)
