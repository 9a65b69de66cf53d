"""A link that stops working at a given time."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from cfdb.db.connection import Chunks, Link, Parameters, Row
from cfdb.errors import Unavailable


class OutOfTime(Exception):
    pass


class TimedLink(Link):
    """Inside a transaction, the server also cancels the statement that is running at `deadline`.
    Scripts are exempt, so a rollback always gets through."""

    def __init__(self, link: Link, deadline: float) -> None:
        super().__init__(link.connection, link.schema)
        self._link = link
        self.deadline = deadline

    def for_schema(self, schema: str) -> Self:
        return type(self)(self._link.for_schema(schema), self.deadline)

    def rows(self, sql: str, parameters: Parameters = None, *, binary: bool = True) -> list[Row]:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTime
        if self.outside_transaction:
            return self._link.rows(sql, parameters, binary=binary)
        try:
            self.script(f"SET LOCAL statement_timeout = {math.ceil(min(1000 * left, 2e9))}")
            rows = self._link.rows(sql, parameters, binary=binary)
            self.script("SET LOCAL statement_timeout = 0")
        except Unavailable as error:
            if time.monotonic() >= self.deadline:
                raise OutOfTime from error
            raise
        return rows

    def script(self, sql: str) -> None:
        self._link.script(sql)

    def copy(self, sql: str, chunks: Chunks) -> None:
        self._link.copy(sql, chunks)

    @contextmanager
    def transaction(
        self, isolation: str = "READ COMMITTED", *, scans: bool = False
    ) -> Iterator[None]:
        with self._link.transaction(isolation, scans=scans):
            yield
