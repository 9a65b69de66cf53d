"""What every group of calls shares: the connection and the way to call a SQL function."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

from cfdb.db.connection import Link, Row
from cfdb.db.names import DEFAULT_SCHEMA, checked_schema
from cfdb.db.targets import Runtime, Target, lender_for
from cfdb.repository.arguments import invocation
from cfdb.schema.version import require_usable


class Base:
    def __init__(self, target: Target = None, schema: str = DEFAULT_SCHEMA) -> None:
        self.schema = checked_schema(schema)
        self._lender = lender_for(target, Runtime())
        self._schema_checked: str | Literal[False] = False  # A session may change tenants.

    @contextmanager
    def _link(self) -> Iterator[Link]:
        with self._lender.lend(self.schema) as link:
            if self._schema_checked != link.schema:
                require_usable(link)
                self._schema_checked = link.schema
            yield link

    def _call(
        self,
        function: str,
        required: Mapping[str, Any],
        optional: Mapping[str, Any] | None = None,
        query: str = "SELECT * FROM {}",
    ) -> list[Row]:
        call, parameters = invocation(function, required, optional or {})
        with self._link() as link:
            return link.call(query.format(call), parameters, keep_plan=True)

    def _write(
        self, function: str, required: Mapping[str, Any], optional: Mapping[str, Any] | None = None
    ) -> Any:
        call, parameters = invocation(function, required, optional or {})
        with self._link() as link:
            return link.write(call, parameters)
