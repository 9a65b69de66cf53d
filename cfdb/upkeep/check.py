"""Compares every cache with a fresh computation."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cfdb.compute.ratings import Floats
from cfdb.connection import Link
from cfdb.results import CheckReport
from cfdb.schema.settings import read_settings
from cfdb.upkeep.lists import SIDES, as_matrix, capacity, rated_matrix, runs_in_sql, search
from cfdb.upkeep.snapshot import Snapshot, positions, read_snapshot
from cfdb.upkeep.totals import described, wrong_totals

TOLERANCE = 1e-5

# The entities whose lists, and whose places in others' lists, are waiting for queued work.
_STALE = """
    SELECT {side}_id FROM cfdb._changes
    UNION SELECT id FROM cfdb._queue WHERE side = '{side}' AND task <> 'spread'
    UNION SELECT id FROM cfdb._events WHERE side = '{side}'
    UNION SELECT {side}_id FROM cfdb.ratings WHERE {other}_id IN (
        SELECT id FROM cfdb._queue WHERE side = '{other}' AND task = 'spread'
        UNION SELECT id FROM cfdb._events WHERE side = '{other}'
            AND kind IN ('weight', 'deleted')
        UNION SELECT {other}_id FROM cfdb._changes, cfdb.settings WHERE similarity = 'adjusted_cosine')"""

_BY_SQL = """
    SELECT id, fresh.neighbors, fresh.similarities
    FROM (SELECT {side}_id AS id, array_agg({other}_id) AS keys, array_agg(rating) AS ratings
          FROM cfdb._counted_ratings GROUP BY 1) vectors,
         cfdb._nearest_{side}s(id, keys, ratings, 'Infinity', %s, false) fresh"""

# What must hold between the tables, each as a query for the ids that break it.
_RULES = {
    "the order is wrong": """
        SELECT {side}_id FROM cfdb._{side}_lists WHERE neighbors <> ARRAY(
            SELECT id FROM unnest(neighbors, similarities) entry (id, score) ORDER BY score DESC, id)""",
    "the list is short": """
        SELECT {side}_id FROM cfdb._{side}_lists, cfdb.settings
        WHERE cardinality(neighbors) < k AND NOT complete
        EXCEPT SELECT id FROM cfdb._queue WHERE side = '{side}'""",
    "the floor is wrong": """
        SELECT {side}_id FROM cfdb._{side}_totals LEFT JOIN cfdb._{side}_lists USING ({side}_id)
        WHERE floor IS DISTINCT FROM cfdb._floor(similarities, complete)
        EXCEPT ({stale})""",
    "the adjusted norm is wrong": """
        SELECT {side}_id FROM cfdb._{side}_totals, cfdb.settings
        WHERE CASE WHEN similarity = 'adjusted_cosine' AND floor IS NOT NULL THEN
            abs(adjusted_norm - cfdb._adjusted_{side}_norm({side}_id)) > 1e-6 * adjusted_norm END
        EXCEPT ({stale})""",
    "a list that holds it is not on record": """
        SELECT DISTINCT id FROM (
            SELECT unnest(neighbors) AS id, {side}_id FROM cfdb._{side}_lists
            EXCEPT SELECT {side}_id, unnest(holders) FROM cfdb._{side}_holders) unknown""",
}

_UNREGISTERED = """
    SELECT {side}_id FROM cfdb.ratings EXCEPT SELECT {side}_id FROM cfdb.{side}s
    EXCEPT SELECT id FROM cfdb._events EXCEPT SELECT {side}_id FROM cfdb._changes"""

# Training cannot be repeated exactly, but what it stores must be about known users.
_UNKNOWN_TO_MODELS = """
    SELECT user_id FROM cfdb._user_factors UNION SELECT user_id FROM cfdb._gray_sheep
    UNION SELECT user_id FROM cfdb._flagged_users
    EXCEPT SELECT user_id FROM cfdb.users EXCEPT SELECT user_id FROM cfdb._user_totals
    EXCEPT SELECT id FROM cfdb._events"""


def check(link: Link) -> CheckReport:
    with link.transaction("REPEATABLE READ READ ONLY"):
        snapshot = read_snapshot(link)
        problems = wrong_totals(link, snapshot)
        for side, other in zip(SIDES, reversed(SIDES), strict=True):

            def named(query: str, side: str = side, other: str = other) -> list[str]:
                stale = _STALE.format(side=side, other=other)
                return [id for (id,) in link.rows(query.format(side=side, stale=stale))]

            problems += described(f"{side}s", named(_UNREGISTERED), "the row is missing")
            wrong = _wrong_lists(link, snapshot, side, other, named("{stale}"))
            problems += described(f"{side}_neighbors", wrong, "the list differs from a rebuild")
            for fault, query in _RULES.items():
                problems += described(f"{side}_neighbors", named(query), fault)
        strangers = [user for (user,) in link.rows(_UNKNOWN_TO_MODELS)]
        problems += described("models", strangers, "a row is kept though the user is unknown")
        return CheckReport(problems, link.value("SELECT count(*) FROM cfdb._backlog"))


def _wrong_lists(
    link: Link, snapshot: Snapshot, side: str, other: str, stale_ids: list[str]
) -> list[str]:
    ids, size = snapshot.ids(side), capacity(link)
    if runs_in_sql(read_settings(link)):
        fresh = _edges(link, snapshot, side, _BY_SQL.format(side=side, other=other) % size)[0]
    else:
        fresh = as_matrix(search(link, snapshot, side, size))
    stored, strangers = _edges(
        link, snapshot, side, f"SELECT {side}_id, neighbors, similarities FROM cfdb._{side}_lists"
    )
    complete = link.rows(f"SELECT {side}_id FROM cfdb._{side}_lists WHERE complete")
    cut_short = (np.diff(stored.indptr) > 0) & ~_marked(snapshot, side, [id for (id,) in complete])
    stale = _marked(snapshot, side, stale_ids)

    # A pair may be in one list and not the other only at or below the other's last entry.
    wrong = np.zeros(len(ids), bool)
    for ours, theirs, floors in (
        (stored, fresh, _floors(fresh, np.diff(fresh.indptr) >= size)),
        (fresh, stored, _floors(stored, cut_short)),
    ):
        pairs = ours.tocoo()
        if pairs.nnz:
            match = theirs.sorted_indices()[pairs.row, pairs.col]
            gap = np.where(match > 0, np.abs(pairs.data - match), pairs.data - floors[pairs.row])
            wrong[pairs.row[(gap > TOLERANCE) & ~stale[pairs.col]]] = True
    listed = _marked(
        snapshot, side, link.value(f"SELECT ARRAY(SELECT {side}_id FROM cfdb._{side}_lists)")
    )
    wrong |= listed != (np.diff(rated_matrix(snapshot, side).indptr) > 0)
    return [*ids.filter(wrong & ~stale).to_pylist(), *sorted(strangers - set(stale_ids))]


def _marked(snapshot: Snapshot, side: str, names: list[str]) -> NDArray[np.bool_]:
    return np.isin(np.arange(len(snapshot.ids(side))), positions(snapshot.ids(side), names))


def _floors(lists: csr_array, cut_short: NDArray[np.bool_]) -> Floats:
    floors = np.zeros(lists.shape[0])
    if lists.nnz:
        floors[cut_short] = lists.min(axis=1, explicit=True).toarray().ravel()[cut_short]
    return floors


def _edges(link: Link, snapshot: Snapshot, side: str, query: str) -> tuple[csr_array, set[str]]:
    """Lists as a matrix, and the ids in them that have no ratings."""
    ids, rows = snapshot.ids(side), link.rows(query, binary=True)
    names = [name for owner, neighbors, _ in rows for name in (owner, *neighbors)]
    places = positions(ids, names)
    sizes = np.array([len(neighbors) + 1 for _, neighbors, _ in rows], np.int64)
    owners = np.repeat(places[np.cumsum(sizes) - sizes], sizes)
    scores = np.array([score for _, _, similarities in rows for score in (0.0, *similarities)])
    kept = (places >= 0) & (owners >= 0) & (scores != 0)
    matrix = csr_array((scores[kept], (owners[kept], places[kept])), shape=(len(ids),) * 2)
    return matrix, {names[place] for place in np.flatnonzero(places < 0)}
