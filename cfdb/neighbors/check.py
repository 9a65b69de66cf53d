"""Compares the stored neighbor lists with those of a snapshot, a page of lists at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cfdb.db.connection import Link
from cfdb.feedback.snapshot import Snapshot, positions
from cfdb.neighbors.lists import as_matrix, capacity, rated_matrix, runs_in_sql, search
from cfdb.numeric.matrices import Floats
from cfdb.schema.settings import read_settings

TOLERANCE = 1e-5
_PAGE_ENTRIES = 2_000_000

_STORED = """
    SELECT {side}_id, complete, moved.*
    FROM cfdb._{side}_lists list,
         cfdb._after_moves('{side}', {side}_id, list.neighbors, list.similarities) moved"""

_BY_SQL = """
    SELECT id, false, fresh.neighbors, fresh.similarities
    FROM (SELECT {side}_id AS id, array_agg({other}_id) AS keys, array_agg(rating) AS ratings
          FROM cfdb._counted_strengths GROUP BY 1) vectors,
         cfdb._nearest_{side}s(id, keys, ratings, 'Infinity', {size}, false) fresh"""


class _Page(NamedTuple):
    owners: NDArray[np.int64]
    complete: NDArray[np.bool_]
    lists: csr_array  # a row for each owner
    strangers: set[str]  # the ids that have no ratings, which the fields above leave out


def wrong_lists(
    link: Link, snapshot: Snapshot, side: str, other: str, stale_ids: list[str]
) -> list[str]:
    """The ids whose list differs, apart from what the stale ones account for."""
    if not link.value("SELECT cfdb._has_lists(%s)", [side]):
        return [id for (id,) in link.rows(f"SELECT {side}_id FROM cfdb._{side}_lists")]
    ids, size = snapshot.ids(side), capacity(link)
    fresh = _fresh_lists(link, snapshot, side, other, size)
    stale = np.isin(np.arange(len(ids)), positions(ids, stale_ids))
    wrong, strangers = np.diff(rated_matrix(snapshot, side).indptr) > 0, set[str]()
    for page in _pages(link, ids, _STORED.format(side=side), size):
        due = fresh[page.owners]
        differs = _exceeds(page.lists, due, np.diff(due.indptr) >= size, stale)
        differs |= _exceeds(due, page.lists, ~page.complete, stale)
        # Until here, `wrong` said who should have a list.
        wrong[page.owners] = differs | ~wrong[page.owners]
        strangers |= page.strangers
    return [*ids.filter(wrong & ~stale).to_pylist(), *sorted(strangers - set(stale_ids))]


def _fresh_lists(link: Link, snapshot: Snapshot, side: str, other: str, size: int) -> csr_array:
    if not runs_in_sql(read_settings(link)):
        return as_matrix(search(link, snapshot, side, size))
    ids = snapshot.ids(side)
    fresh = csr_array((len(ids), len(ids)))
    for page in _pages(link, ids, _BY_SQL.format(side=side, other=other, size=size), size):
        pairs = page.lists.tocoo()
        fresh += csr_array((pairs.data, (page.owners[pairs.row], pairs.col)), shape=fresh.shape)
    return fresh


def _exceeds(
    ours: csr_array, theirs: csr_array, cut_short: NDArray[np.bool_], stale: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """The rows of ours with a pair that theirs scores otherwise, or lacks above its last entry."""
    pairs, found = ours.tocoo(), np.zeros(ours.shape[0], bool)
    if pairs.nnz:
        match = theirs.sorted_indices()[pairs.row, pairs.col]
        above_floor = pairs.data - _floors(theirs, cut_short)[pairs.row]
        gap = np.where(match > 0, np.abs(pairs.data - match), above_floor)
        found[pairs.row[(gap > TOLERANCE) & ~stale[pairs.col]]] = True
    return found


def _floors(lists: csr_array, cut_short: NDArray[np.bool_]) -> Floats:
    floors = np.zeros(lists.shape[0])
    if lists.nnz:
        floors[cut_short] = lists.min(axis=1, explicit=True).toarray().ravel()[cut_short]
    return floors


def _pages(link: Link, ids: pa.Array, query: str, size: int) -> Iterator[_Page]:
    for rows in link.pages(query, max(_PAGE_ENTRIES // size, 1)):
        names, complete, neighbors, similarities = zip(*rows, strict=True)
        listed = pa.array(neighbors, pa.list_(pa.large_string()))
        named = pa.concat_arrays([pa.array(names, pa.large_string()), listed.flatten()])
        places = positions(ids, named)
        owners, columns = places[: len(rows)], places[len(rows) :]
        lines = listed.value_parent_indices().to_numpy()
        scores = pa.array(similarities, pa.list_(pa.float64())).flatten().to_numpy()
        kept, known = columns >= 0, owners >= 0
        lists = csr_array((scores[kept], (lines[kept], columns[kept])), shape=(len(rows), len(ids)))
        strangers = set(named.filter(places < 0).to_pylist())
        yield _Page(owners[known], np.array(complete)[known], lists[known], strangers)
