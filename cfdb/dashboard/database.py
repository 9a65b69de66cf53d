"""The dashboard's way into the database, which cannot write."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from datetime import UTC, datetime

from cfdb.dashboard.reader import Reader
from cfdb.db.names import checked_schema
from cfdb.db.targets import Runtime, lender_for
from cfdb.evaluation.audit import Audit

_PAGE_SECONDS = 30


class Database:
    def __init__(self, url: str, schema: str) -> None:
        self.schema = checked_schema(schema)
        self._lender = lender_for(url, Runtime())
        self._audit: Future[tuple[Audit, datetime]] | None = None
        self._auditing = threading.Lock()

    @contextmanager
    def reading(self, seconds: int = _PAGE_SECONDS) -> Iterator[Reader]:
        """One snapshot, so that a page's figures agree. With 0 seconds there is no time limit."""
        with self._lender.lend(self.schema) as link, link.transaction("REPEATABLE READ READ ONLY"):
            link.run(f"SET LOCAL statement_timeout = '{seconds}s'")
            yield Reader(link)

    def audit(self, again: bool) -> Future[tuple[Audit, datetime]]:
        """The latest audit and its time. It reads all ratings, so it runs in the background."""
        with self._auditing:
            if self._audit is None or (again and self._audit.done()):
                self._audit = Future()
                threading.Thread(target=self._run_audit, args=[self._audit], daemon=True).start()
            return self._audit

    def _run_audit(self, outcome: Future[tuple[Audit, datetime]]) -> None:
        try:
            with self.reading(0) as reader:
                report = reader.rec.audit()
            outcome.set_result((report, datetime.now(UTC)))
        except Exception as error:
            outcome.set_exception(error)

    def close(self) -> None:
        self._lender.close()
