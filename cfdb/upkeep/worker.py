"""The background worker: clears the backlog, rebuilds when enough has changed, and stores lists."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, suppress
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from cfdb.db.connection import Link, Row
from cfdb.db.names import lock_key
from cfdb.db.vacuum import vacuum
from cfdb.errors import CfdbError, Unavailable
from cfdb.neighbors.kernel.neighbors import find_neighbors
from cfdb.upkeep.build import build
from cfdb.upkeep.precompute import store_lists
from cfdb.upkeep.refresh import fold, refresh

log = logging.getLogger("cfdb.worker")

Connect = Callable[[], AbstractContextManager[Link]]

_HEARTBEAT = """
    INSERT INTO cfdb._worker (expires_at) VALUES (clock_timestamp() + %s * interval '1 second')
    ON CONFLICT (singleton) DO UPDATE SET expires_at = excluded.expires_at"""

# More users are waiting than writers would get through, so they stop trying for a while.
_NOTE_OVERLOAD = """
    UPDATE cfdb._worker
    SET overloaded_until = CASE WHEN overloaded THEN clock_timestamp() + interval '10 s' END
    FROM (SELECT EXISTS (SELECT FROM cfdb._queue WHERE task = 'neighbors' AND side = 'user' OFFSET 8)
                 AS overloaded) waiting
    WHERE overloaded OR overloaded_until IS NOT NULL RETURNING overloaded"""

_OVERLOADED = "EXISTS (SELECT FROM cfdb._worker WHERE overloaded_until > clock_timestamp())"

# Training would add to an overload, so then the model may age four times as far.
_MODEL_IS_DUE = f"""
    SELECT overview.n > 0 AND (model.writes IS NULL OR overview.writes - model.writes >= greatest(
               20, %s * overview.n * CASE WHEN {_OVERLOADED} THEN 4 ELSE 1 END))
    FROM cfdb._overview overview LEFT JOIN cfdb._model model ON true"""

_CALM_STATE = f"SELECT version, edition FROM cfdb._global_totals WHERE NOT {_OVERLOADED}"
_CHURNING = ["_changes", "_queue", "_commit_hooks", "_global_totals", "_worker"]
_QUIET_SECONDS = 10
_LONGEST_REST = 5.0
_PARTING_SECONDS = 3


def _in_background(function: Callable[[], object]) -> Future[object]:
    """Unlike an executor's thread, this one does not keep the process from exiting."""
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def _sleep_until(condition: Callable[[], bool]) -> None:
    """Python runs signal handlers only when the main thread wakes. In `Event.wait` it can sleep
    through a signal for good, or hold the very lock that a handler needs to set the event."""
    while not condition():
        time.sleep(0.05)


class Worker:
    """Each job has its own thread and connection, so training never holds up the backlog.
    A job returns the seconds to wait before it runs again."""

    def __init__(self, connect: Connect, interval: float, rebuild_share: float) -> None:
        self._connect = connect
        self._interval = interval
        self._rebuild_share = rebuild_share
        self._last_round = 0.0
        self._vacuumed = time.monotonic()
        self._state: list[Row] = []
        self._changed = self._vacuumed
        self._listed: bool | None = None  # whether this state's lists are all exact, if all hold
        self._unlisted: list[str] = []

    def run(self, stop: threading.Event) -> None:
        """Returns soon after `stop` is set, whatever the server does. Each step is one transaction,
        so a job that is still running when the process exits leaves nothing half done."""
        running = [preparing := _in_background(self._prepare)]
        _sleep_until(lambda: preparing.done() or stop.is_set())
        if not stop.is_set():
            preparing.result()
            log.info("started")
            jobs = [self._beat, self._fold, self._watch_follows, self._clear_backlog]
            jobs += [self._rebuild, self._store_lists]
            running = [_in_background(partial(self._repeat, job, stop)) for job in jobs]
            _sleep_until(stop.is_set)
        wait(running, _PARTING_SECONDS)
        wait([_in_background(self._sign_off)], _PARTING_SECONDS)
        log.info("stopped")

    def _prepare(self) -> None:
        # A server may come back, but a missing schema or right will not mend itself.
        with suppress(Unavailable), self._connect() as link:
            self._beat(link)
        # Loading the compiled kernel takes seconds that the first overload should not wait for.
        find_neighbors(csr_array(np.ones((2, 2))), "cosine", 1, 0)

    def _sign_off(self) -> None:
        """If this fails, the heartbeat expires by itself."""
        with self._connect() as link:
            link.call("DELETE FROM cfdb._worker WHERE singleton")

    def _repeat(self, job: Callable[[Link], float], stop: threading.Event) -> None:
        backoff = 1.0
        while not stop.is_set():
            try:
                with self._connect() as link:
                    pause = job(link)
                backoff = 1.0
                stop.wait(pause)
            except Exception as error:
                log.warning("will retry: %s", error, exc_info=not isinstance(error, CfdbError))
                stop.wait(backoff)
                backoff = min(2 * backoff, 4 if isinstance(error, Unavailable) else 60)

    def _beat(self, link: Link) -> float:
        link.call(_HEARTBEAT, [10])
        link.call(_NOTE_OVERLOAD)  # The other jobs can wait long for the upkeep lock.
        return 2.0

    def _fold(self, link: Link) -> float:
        """Keeps the log short and the overload known, also while a rebuild is running."""
        if waiting := link.value("SELECT EXISTS (SELECT FROM cfdb._backlog)"):
            fold(link)
        overloaded = link.call(_NOTE_OVERLOAD) == [(True,)]
        if waiting and time.monotonic() - self._vacuumed > 2:
            vacuum(link, _CHURNING, shrink=not overloaded)
            self._vacuumed = time.monotonic()
        # Larger batches share more of their users and items.
        return 1.0 if overloaded else self._interval

    def _watch_follows(self, link: Link) -> float:
        """A follow that has failed, or whose table changed unseen, leaves no backlog to notice."""
        started = time.monotonic()
        if link.value("SELECT EXISTS (SELECT FROM cfdb.follows)"):
            fold(link)
        return min(2 + 10 * (time.monotonic() - started), 60)

    def _clear_backlog(self, link: Link) -> float:
        pending = link.value("SELECT count(*) FROM cfdb._backlog")
        if not pending:
            self._last_round = 0.0
            return self._interval
        started = time.monotonic()
        refresh(link)
        seconds = time.monotonic() - started
        link.call(_NOTE_OVERLOAD)
        level = logging.INFO if seconds > 0.5 else logging.DEBUG
        log.log(level, "applied %d pending changes in %.2f s", pending, seconds)
        # The rest leaves writers some of the machine. One slow round, such as the first of an overload,
        # earns none, since the changes that it missed have waited long already.
        usual, self._last_round = min(seconds, self._last_round), seconds
        return max(self._interval, min(0.4 * usual, _LONGEST_REST))

    def _rebuild(self, link: Link) -> float:
        # The lock's transaction only keeps a second worker from training the same model. A query with
        # parameters would leave it a snapshot, which holds back every vacuum in the database.
        with link.transaction(), self._connect() as builder:
            locked = link.value(f"SELECT pg_try_advisory_xact_lock({lock_key(link.schema)}, 3)")
            if locked and builder.value(_MODEL_IS_DUE, [self._rebuild_share]):
                started = time.monotonic()
                build(builder)
                log.info("rebuilt in %.1f s", time.monotonic() - started)
        return 5.0

    def _store_lists(self, link: Link) -> float:
        """Replaces the lists that no longer hold and, once all is quiet, those that merely lag."""
        state, started = link.rows(_CALM_STATE), time.monotonic()
        if state != self._state:
            self._state, self._changed, self._listed = state, started, None
        if not state:
            self._unlisted = []
            return 1.0
        exactly = started - self._changed > _QUIET_SECONDS
        if not self._unlisted and self._listed != exactly:
            self._unlisted = link.value("SELECT cfdb._users_to_list(%s, 2000)", [exactly])
            self._listed = None if self._unlisted else exactly
        batch, self._unlisted = self._unlisted[:100], self._unlisted[100:]
        store_lists(link, batch)
        return max(self._interval, time.monotonic() - started)
