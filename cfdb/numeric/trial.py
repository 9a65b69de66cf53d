"""Held-out likes of a sample of users, on which rankings are compared."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfdb.numeric.matrices import Floats, Singles, first_in_rows, marks
from cfdb.numeric.products import top_of_product
from cfdb.numeric.ratings import Ratings
from cfdb.numeric.validation import draws, held_out, ndcg


class TrialConfig(NamedTuple):
    held_out_share: float = 0.2  # By convention.
    max_users: int = 5000  # Cost cap: users who are ranked for,
    max_ratings: int = 300_000  # and their ratings.
    short_lengths: tuple[int, ...] = (1, 3, 5)  # Chosen: histories that stand for newcomers.
    depth: int = 20  # Chosen: deeper than lists are shown, which makes the nDCG less noisy.


TRIAL = TrialConfig()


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
        top = top_of_product(left, right, TRIAL.depth, skip=self.seen)
        lengths = np.diff(top.indptr)
        cases = np.repeat(np.arange(len(lengths)), lengths)
        return self._ndcg(cases, top.indices, np.arange(top.nnz) - top.indptr[cases])

    def ndcg_of_scores(self, scores: Singles, items: np.ndarray) -> Floats:
        """The nDCG of the first cases, from a row of scores over `items`, which is overwritten."""
        scores[self.seen[: len(scores)][:, items].nonzero()] = -np.inf
        depth = min(TRIAL.depth, len(items))
        top = np.argpartition(scores, -depth, axis=1)[:, -depth:]
        order = np.argsort(-np.take_along_axis(scores, top, axis=1), axis=1)
        cases, ranks = np.indices(top.shape).reshape(2, -1)
        return self._ndcg(cases, items[top[cases, order.ravel()]], ranks)[: len(scores)]

    def _ndcg(self, cases: np.ndarray, items: np.ndarray, ranks: np.ndarray) -> Floats:
        listed = csr_array((ranks + 1, (cases, items)), shape=self.relevant.shape)
        hits = (listed * self.relevant).tocoo()
        return ndcg(hits.row, hits.data.astype(int) - 1, np.diff(self.relevant.indptr), TRIAL.depth)


def hold_out(ratings: Ratings) -> Trial | None:
    """None when no user can spare a like and keep a history."""
    held = held_out(ratings, TRIAL.held_out_share)
    lengths = np.bincount(ratings.users[~held], minlength=ratings.shape[0])
    users = np.unique(ratings.users[held & ratings.liked])
    users = users[lengths[users] > 0]
    users = users[np.argsort(ratings.keys[0][users])[: TRIAL.max_users]]
    users = users[np.cumsum(lengths[users]) - lengths[users] < TRIAL.max_ratings]
    if not len(users):
        return None
    held &= np.isin(ratings.users, users, kind="table")
    training, likes = ratings.take(~held), ratings.take(held & ratings.liked)

    whole = len(users)
    longer = users[lengths[users] > max(TRIAL.short_lengths)][: whole // 2]
    short = np.array(TRIAL.short_lengths)[ratings.keys[0][longer] % len(TRIAL.short_lengths)]
    limits = np.append(lengths[users], short)
    users = np.append(users, longer)
    seen = training.by_user[users]
    order = replace(training, values=draws(training)).by_user[users].data
    histories = first_in_rows(seen, order, limits).tocoo()
    cases = replace(
        ratings, users=histories.row, items=histories.col, values=histories.data, shape=seen.shape
    )
    return Trial(training, users, whole, cases, marks(seen), marks(likes.by_user)[users])
