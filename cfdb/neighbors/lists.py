"""Computes all neighbor lists with the kernel and publishes them."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csr_array

from cfdb.db.connection import Link
from cfdb.db.publishing import publishing
from cfdb.db.vacuum import make_room
from cfdb.feedback.snapshot import Snapshot, positions
from cfdb.limits import ENTRY_BYTES
from cfdb.neighbors.kernel.neighbors import Neighbors, find_neighbors
from cfdb.neighbors.publish import store_neighbors
from cfdb.numeric.matrices import Floats
from cfdb.progress import stage
from cfdb.schema.settings import Settings, read_settings

SIDES = ("user", "item")


def runs_in_sql(settings: Settings) -> bool:
    return settings["similarity"] == "agreement" and settings["agreement_function"] is not None


def capacity(link: Link) -> int:
    return int(link.value("SELECT cfdb._capacity(k) FROM cfdb.settings"))


def rated_matrix(snapshot: Snapshot, side: str) -> csr_array:
    strengths = snapshot.counted_strengths
    return strengths.by_user if side == "user" else strengths.by_item


def search(
    link: Link,
    snapshot: Snapshot,
    side: str,
    size: int,
    scheduler: str | None = None,
    report: Callable[[float], None] = lambda share: None,
) -> Neighbors:
    settings, matrix = read_settings(link), rated_matrix(snapshot, side)
    done = 0

    def advance(rows: int) -> None:
        nonlocal done
        done += rows
        report(done / max(matrix.shape[0], 1))

    return find_neighbors(
        matrix,
        settings["similarity"],
        size,
        settings["shrinkage"],
        weights=item_weights(link, snapshot) if side == "user" else None,
        min_similarity=settings["min_similarity"],
        scheduler=scheduler,
        progress=advance,
    )


def as_matrix(lists: Neighbors) -> csr_array:
    count = len(lists.indptr) - 1
    return csr_array((lists.similarities, lists.indices, lists.indptr), shape=(count, count))


def rebuild_lists(
    link: Link,
    snapshot: Snapshot,
    sides: Sequence[str] = SIDES,
    *,
    scheduler: str | None = None,
    progress: bool = False,
) -> dict[str, Neighbors]:
    """Writers keep up their own lists meanwhile: only publishing holds the upkeep lock."""
    found = {}
    tables = [f"_{side}_{table}" for side in sides for table in ("lists", "holders")]
    make_room(link, [*tables, "_user_moves"])
    with link.transaction():
        link.run("SELECT cfdb._lock_builds()")
        size = capacity(link)
        stored = [s for s in sides if s == "item" or link.value("SELECT cfdb._wants_user_lists()")]
        if not runs_in_sql(read_settings(link)):
            for side in stored:
                with stage(f"Finding similar {side}s", progress) as report:
                    found[side] = search(link, snapshot, side, size, scheduler, report)
        with stage("Storing neighbors", progress), publishing(link):
            if "user" in sides:
                link.run("SELECT cfdb._keep_user_lists(%s)", ["user" in stored])
            for side in stored:
                if side in found:
                    _publish(link, snapshot, side, found[side], size)
                else:
                    link.run(f"SELECT cfdb._rebuild_{side}_lists()")
                    link.written += len(snapshot.ids(side)) * size * ENTRY_BYTES
    return found


def item_weights(link: Link, snapshot: Snapshot) -> Floats:
    weights = np.ones(len(snapshot.item_ids))
    rows = link.rows("SELECT item_id, weight FROM cfdb.items WHERE weight <> 1")
    places = positions(snapshot.item_ids, [item for item, _ in rows])
    weights[places[places >= 0]] = np.array([weight for _, weight in rows])[places >= 0]
    return weights


def _publish(link: Link, snapshot: Snapshot, side: str, lists: Neighbors, size: int) -> None:
    rated = np.diff(rated_matrix(snapshot, side).indptr) > 0
    link.run(f"SELECT cfdb._dequeue_{side}_lists()")
    store_neighbors(link, side, snapshot.ids(side), as_matrix(lists), rated, size)
    link.run(f"SELECT cfdb._publish_{side}_lists(%s, %s)", [snapshot.version, snapshot.read_at])
