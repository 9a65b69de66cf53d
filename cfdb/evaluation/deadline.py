"""A link that stops working at a given time."""

import math
import time

from cfdb.connection import Chunks, Link, Parameters, Row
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

    def rows(self, sql: str, parameters: Parameters = None, *, binary: bool = False) -> list[Row]:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTime
        if self.outside_transaction:
            return super().rows(sql, parameters, binary=binary)
        try:
            self.script(f"SET LOCAL statement_timeout = {math.ceil(min(1000 * left, 2e9))}")
            rows = super().rows(sql, parameters, binary=binary)
            self.script("SET LOCAL statement_timeout = 0")
        except Unavailable as error:
            if time.monotonic() >= self.deadline:
                raise OutOfTime from error
            raise
        return rows

    def _execute(self, sql: str, parameters: Parameters, binary: bool) -> list[Row]:
        return self._link._execute(sql, parameters, binary)

    def _copy(self, sql: str, chunks: Chunks) -> None:
        self._link._copy(sql, chunks)
