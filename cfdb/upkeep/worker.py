"""The background worker: clears the backlog, rebuilds when enough has changed, and stores lists."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from cfdb.db.connection import Link, Row
from cfdb.db.names import lock_key
from cfdb.db.vacuum import is_held_back, vacuum
from cfdb.errors import CfdbError, Unavailable
from cfdb.neighbors.kernel.neighbors import find_neighbors
from cfdb.upkeep.build import build
from cfdb.upkeep.pacing import Allowance, Load
from cfdb.upkeep.precompute import store_lists
from cfdb.upkeep.refresh import fold, refresh

log = logging.getLogger("cfdb.worker")

Connect = Callable[[], AbstractContextManager[Link]]

_HEARTBEAT = """
    INSERT INTO cfdb._worker (expires_at) VALUES (clock_timestamp() + %s * interval '1 second')
    ON CONFLICT (singleton) DO UPDATE SET expires_at = excluded.expires_at
    RETURNING xmin::text, (SELECT writes FROM cfdb._overview) + (SELECT count(*) FROM cfdb._event_log)"""

# More users are waiting than writers would get through, so they stop trying for a while.
_NOTE_OVERLOAD = """
    UPDATE cfdb._worker
    SET overloaded_until = CASE WHEN overloaded THEN clock_timestamp() + interval '10 s' END
    FROM (SELECT EXISTS (SELECT FROM cfdb._queue WHERE task = 'neighbors' AND side = 'user' OFFSET 8)
                 AS overloaded) waiting
    WHERE overloaded OR overloaded_until IS NOT NULL"""

_MODEL_IS_DUE = "SELECT share > 0 AND share >= %s FROM cfdb._model_lag"
_HAS_BACKLOG = "SELECT EXISTS (SELECT FROM cfdb._backlog)"

# No row if, at this many writes a second, stored lists would be outdated within a minute.
_CALM_STATE = """
    SELECT version, edition FROM cfdb._global_totals, cfdb._harmless_lag
    WHERE 60 * %s <= (n + implied) * share"""

_CHURNING = ["_changes", "_event_log", "_inbox", "_notices", "_queue", "_commit_hooks"]
_CHURNING += ["_global_totals", "_kind_totals", "_worker"]
_BEAT_SECONDS = 2.0
_OLD_SNAPSHOT_BEATS = 6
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


@contextmanager
def _charged(
    allowance: Allowance, link: Link, done: str, level: int = logging.DEBUG
) -> Iterator[None]:
    """A round that fails has written its bytes too."""
    started, before = time.monotonic(), link.written
    try:
        yield
    finally:
        size, seconds = link.written - before, time.monotonic() - started
        allowance.spend(size, started, seconds)
    level = logging.INFO if size > 1e6 else level
    log.log(level, "%s in %.2f s, writing %.1f MB", done, seconds, size / 1e6)


class Worker:
    """Each job has its own thread and connection, so training never holds up the backlog.
    A job returns the seconds to wait before it runs again."""

    def __init__(self, connect: Connect, interval: float, rebuild_share: float) -> None:
        self._connect = connect
        self._interval = interval
        self._rebuild_share = rebuild_share
        self._load = Load()
        self._beats: deque[str] = deque(maxlen=_OLD_SNAPSHOT_BEATS)  # their transaction ids
        # In bytes. A plain indexed row costs the application about 500 of WAL.
        self._for_neighbors = Allowance(per_write=150, per_second=32e3, overdue=105)
        self._for_models = Allowance(per_write=200, per_second=16e3, overdue=3600)
        self._for_top_lists = Allowance(per_write=100, per_second=8e3)
        self._folded = self._vacuumed = Load()
        self._listed: list[Row] = []  # the last state in which every top list held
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
        [(transaction, writes)] = link.call(_HEARTBEAT, [10])
        self._beats.append(transaction)
        held = len(self._beats) == _OLD_SNAPSHOT_BEATS and is_held_back(link, self._beats[0])
        if held != self._load.vacuum_held:
            log.info("an old snapshot holds back vacuum; slowing down" if held else "back to speed")
        self._load = self._load.then(time.monotonic(), writes, held)
        link.call(_NOTE_OVERLOAD)  # The other jobs can wait long for the upkeep lock.
        return _BEAT_SECONDS

    def _fold(self, link: Link) -> float:
        """Keeps the logs short and the overload known, also while the lists must wait."""
        load, since = self._load, self._vacuumed
        if waiting := load.fold_is_due(self._folded) and link.value(_HAS_BACKLOG):
            self._folded = load
            fold(link)
            link.call(_NOTE_OVERLOAD)
        # Each vacuum writes too, so the fewer the writes, the longer it waits.
        if abs(load.writes - since.writes) * (load.at - since.at) > 10_000 and not load.vacuum_held:
            vacuum(link, _CHURNING, shrink=False)
            self._vacuumed = load
        return max(self._interval, 1.0) if waiting else self._interval

    def _watch_follows(self, link: Link) -> float:
        """A follow that has failed, or whose table changed unseen, leaves no backlog to notice."""
        started = time.monotonic()
        if link.value("SELECT EXISTS (SELECT FROM cfdb.follows)") and not link.value(_HAS_BACKLOG):
            fold(link)
        return min(2 + 10 * (time.monotonic() - started), 60)

    def _clear_backlog(self, link: Link) -> float:
        if self._for_neighbors.allows(self._load) and (
            pending := link.value("SELECT count(*) FROM cfdb._backlog")
        ):
            with _charged(self._for_neighbors, link, f"applied {pending} pending changes"):
                refresh(link, fewest_bytes=True)
            link.call(_NOTE_OVERLOAD)
        return self._interval

    def _rebuild(self, link: Link) -> float:
        if self._load.in_burst or not self._for_models.allows(self._load):
            return 5.0
        # The lock's transaction only keeps a second worker from training the same model. A query with
        # parameters would leave it a snapshot, which holds back every vacuum in the database.
        with link.transaction(), self._connect() as builder:
            locked = link.value(f"SELECT pg_try_advisory_xact_lock({lock_key(link.schema)}, 3)")
            if locked and builder.value(_MODEL_IS_DUE, [self._load.slowdown * self._rebuild_share]):
                with _charged(self._for_models, builder, "rebuilt", logging.INFO):
                    self._for_neighbors.skip_round(time.monotonic())
                    build(builder)
        return 5.0

    def _store_lists(self, link: Link) -> float:
        """Replaces the lists that no longer hold, unless more writes are about to outdate them."""
        started = time.monotonic()
        if not self._for_top_lists.allows(self._load):
            return 1.0
        state = link.rows(_CALM_STATE, [self._load.writes_a_second])
        if state and state != self._listed and not self._unlisted:
            self._unlisted = link.value("SELECT cfdb._users_to_list(false, 2000)")
            self._listed = [] if self._unlisted else state
        if state and self._unlisted:
            batch, self._unlisted = self._unlisted[:100], self._unlisted[100:]
            with _charged(self._for_top_lists, link, f"stored {len(batch)} top lists"):
                store_lists(link, batch)
        return max(self._interval, time.monotonic() - started)
