"""The background worker: clears the backlog, rebuilds when enough has changed, and stores lists."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from cfdb.connection import Link, Row
from cfdb.errors import CfdbError
from cfdb.schema.names import lock_key
from cfdb.upkeep.build import build
from cfdb.upkeep.precompute import store_lists
from cfdb.upkeep.refresh import refresh, vacuum

log = logging.getLogger("cfdb.worker")

Connect = Callable[[], AbstractContextManager[Link]]

_HEARTBEAT = """
    INSERT INTO cfdb._worker (expires_at) VALUES (clock_timestamp() + %s * interval '1 second')
    ON CONFLICT (singleton) DO UPDATE SET expires_at = excluded.expires_at"""

_MODEL_IS_DUE = """
    SELECT overview.n > 0 AND (model.writes IS NULL
                               OR overview.writes - model.writes >= greatest(%s * overview.n, 20))
    FROM cfdb._overview overview LEFT JOIN cfdb._model model ON true"""

# Tasks for the lists of a few users, and any for items, are the normal state between two looks.
_IDLE_STATE = """
    SELECT version, edition FROM cfdb._global_totals
    WHERE (SELECT count(*) FROM cfdb._changes) < 20
      AND (SELECT count(*) FROM cfdb._queue WHERE side = 'user') < 20"""


class Worker:
    """Each job has its own thread and connection, so training never holds up the backlog."""

    def __init__(self, connect: Connect, interval: float, rebuild_share: float) -> None:
        self._connect = connect
        self._interval = interval
        self._rebuild_share = rebuild_share
        self._vacuumed = time.monotonic()
        self._listed: list[Row] = []

    def run(self, stop: threading.Event) -> None:
        """Returns soon after `stop` is set. Each step is one transaction, so a job that is still
        running when the process exits leaves nothing half done."""
        log.info("started")
        jobs = [
            (self._beat, 2.0),
            (self._clear_backlog, self._interval),
            (self._rebuild, 5.0),
            (self._store_lists, 1.0),
        ]
        threads = [
            threading.Thread(target=self._repeat, args=(job, pause, stop), daemon=True)
            for job, pause in jobs
        ]
        for thread in threads:
            thread.start()
        stop.wait()
        for thread in threads:
            thread.join(1.0)
        with suppress(CfdbError), self._connect() as link:
            link.call(_HEARTBEAT, [0])
        log.info("stopped")

    def _repeat(self, job: Callable[[Link], bool], pause: float, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with self._connect() as link:
                    busy = job(link)
                stop.wait(0 if busy else pause)
            except Exception as error:
                log.warning("will retry: %s", error, exc_info=not isinstance(error, CfdbError))
                stop.wait(max(pause, 1.0))

    def _beat(self, link: Link) -> bool:
        link.call(_HEARTBEAT, [10])
        return False

    def _clear_backlog(self, link: Link) -> bool:
        if pending := link.value("SELECT count(*) FROM cfdb._backlog"):
            started = time.monotonic()
            refresh(link)
            seconds = time.monotonic() - started
            level = logging.INFO if seconds > 0.5 else logging.DEBUG
            log.log(level, "applied %d pending changes in %.2f s", pending, seconds)
            if time.monotonic() - self._vacuumed > 2:
                vacuum(link, ["_changes", "_queue", "_commit_hooks", "_global_totals"])
                self._vacuumed = time.monotonic()
        # Events that outlast a refresh wait for someone's transaction, which hurrying cannot end.
        return bool(pending > 20 and not link.value("SELECT EXISTS (SELECT FROM cfdb._events)"))

    def _rebuild(self, link: Link) -> bool:
        # The lock's transaction only keeps a second worker from training the same model.
        with link.transaction():
            if link.value(
                "SELECT pg_try_advisory_xact_lock(%s::integer, 3)", [lock_key(link.schema)]
            ) and link.value(_MODEL_IS_DUE, [self._rebuild_share]):
                started = time.monotonic()
                with self._connect() as builder:
                    build(builder)
                log.info("rebuilt in %.1f s", time.monotonic() - started)
        return False

    def _store_lists(self, link: Link) -> bool:
        state = link.rows(_IDLE_STATE)
        if not state or state == self._listed:
            return False
        users = link.value("SELECT cfdb._users_to_list(false, 500)")
        store_lists(link, users)
        if len(users) < 500:
            self._listed = state
        return len(users) == 500
