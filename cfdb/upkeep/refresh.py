"""Clears the backlog by whichever is cheaper: SQL one entity at a time, or the kernel for all."""

from datetime import datetime

from cfdb.db.connection import Link
from cfdb.db.publishing import publishing
from cfdb.db.vacuum import vacuum
from cfdb.limits import ENTRY_BYTES

# In the units of work.sql. A slice is about a tenth of a second under the lock.
_SLICE = 1e6
_REBUILD_START = 2e6
_REBUILD_PER_RATING = 6
_REBUILD_PER_ENTITY = 300
_REBUILD_PER_PAIR = 0.02
# Counted as tasks done for nothing, so that one expensive task does not speak for the whole queue.
_PRIOR_TASKS = 20

# A fanout is cheap itself, but queues many entities of the other side. A task can rewrite as
# many lists as a list has entries, so the last column says whether a rebuild would write less.
_BACKLOG = """
    SELECT CASE WHEN task = 'fanout' THEN other ELSE side END,
           sum(CASE WHEN task = 'fanout' THEN 300 * work ELSE greatest(2 * work, %s) END),
           max(totals.n + implied), max(entities),
           count(*) * max(cfdb._capacity(k)) > max(entities) AND bool_and(agreement_function IS NULL)
    FROM cfdb.settings, cfdb._global_totals totals,
         LATERAL (VALUES ('user', 'item', users), ('item', 'user', items)) sides (side, other, entities)
         JOIN cfdb._queue USING (side)
    WHERE task IN ('neighbors', 'refill', 'fanout') GROUP BY 1 HAVING min(queued_at) <= %s"""

# A running count, of which only differences within one transaction mean anything.
_ENTRIES_WRITTEN = """
    SELECT sum(pg_stat_get_xact_tuples_updated(lists) * least(cfdb._capacity(k), entities))::bigint
    FROM cfdb.settings, cfdb._global_totals, LATERAL (
        VALUES ('cfdb._user_lists'::regclass, users), ('cfdb._item_lists', items)) sides (lists, entities)"""


def fold(link: Link) -> datetime:
    """Applies the logs to the totals, and returns a time after all the work that this queued."""
    # A caller's transaction keeps the upkeep lock to its end, and a rebuild must not wait holding it.
    with publishing(link, as_build=not link.outside_transaction):
        moment: datetime = link.value("SELECT clock_timestamp()")
    return moment


def refresh(link: Link, *, may_rebuild: bool = True, fewest_bytes: bool = False) -> None:
    """Applies everything committed before the call. What is written meanwhile may stay queued.
    With `fewest_bytes`, it also rebuilds where that takes longer but writes less."""
    until, tasks, work = fold(link), _PRIOR_TASKS, 0.0
    while True:
        if sides := _cheaper_to_rebuild(link, until, work / tasks, fewest_bytes):
            if not may_rebuild:
                return
            _rebuild(link, sides)
        with link.transaction():
            link.run("SELECT cfdb._lock_upkeep()")
            before = link.value(_ENTRIES_WRITTEN) or 0
            done, spent = link.rows("SELECT * FROM cfdb._work_off(%s, %s)", [until, _SLICE])[0]
            link.written += ENTRY_BYTES * ((link.value(_ENTRIES_WRITTEN) or 0) - before)
        if not done:
            return
        tasks, work = tasks + done, work + spent


def _rebuild(link: Link, sides: list[str]) -> None:
    from cfdb.feedback.snapshot import read_snapshot
    from cfdb.neighbors.lists import rebuild_lists

    rebuild_lists(link, read_snapshot(link), sides)
    # So many writes leave the ratings unreadable from their indexes alone. While more keep coming,
    # mending that is wasted.
    if link.value("SELECT count(*) < 100 FROM cfdb._backlog"):
        vacuum(link, ["ratings"], shrink=False)


def _cheaper_to_rebuild(
    link: Link, until: datetime, usual_work: float, fewest_bytes: bool
) -> list[str]:
    """A rebuild also clears what was queued later, so that work counts in its favor. The queue's
    own figures are low guesses, which `usual_work`, that of the tasks done so far, corrects."""
    return [
        side
        for side, work, ratings, entities, writes_less in link.rows(_BACKLOG, [usual_work, until])
        if (fewest_bytes and writes_less)
        or work
        > _REBUILD_START
        + _REBUILD_PER_RATING * ratings
        + _REBUILD_PER_ENTITY * entities
        + _REBUILD_PER_PAIR * entities * min(entities, ratings / 100)
    ]
