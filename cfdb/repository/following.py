"""Mirroring the application's own tables."""

import json
from collections.abc import Sequence
from typing import Any

from cfdb.db.connection import Link
from cfdb.repository.arguments import text
from cfdb.repository.base import Base
from cfdb.upkeep.refresh import refresh


def _table_name(link: Link, table: Any, argument: str) -> str:
    """Takes a name, a SQLAlchemy table or model, or a Django model."""
    if hasattr(table, "_meta"):
        return text(table._meta.db_table, argument)
    table = getattr(table, "__table__", table)
    if hasattr(table, "fullname"):
        parts = filter(None, (link.schema_map.get(table.schema, table.schema), table.name))
        return ".".join('"' + part.replace('"', '""') + '"' for part in parts)
    return text(table, argument)


def _column_list(columns: str | Sequence[str] | None, argument: str) -> str | None:
    """Several names as the text of an array."""
    if not isinstance(columns, list | tuple):
        return None if columns is None else text(columns, argument)
    return ",".join(json.dumps(text(name, argument), ensure_ascii=False) for name in columns)


class Following(Base):
    def follow(
        self,
        table: Any,
        user: str = "user_id",
        item: str = "item_id",
        rating: str | None = None,
        at: str | None = None,
        where: str | None = None,
        via: Any = None,
        via_column: str | None = None,
        kind: str | None = None,
        value: str | None = None,
        basket: str | None = None,
    ) -> None:
        """Mirrors a table's rows as ratings or counts, or with `kind` as events, now and from now
        on. The options name its columns or those of `via`, its parent table; `kind` may also be one
        kind for all rows. `where` is SQL: never build it from input.
        Inside a caller's transaction, the rows of a large table are left to `refresh`."""
        columns = {"user": user, "item": item, "rating": rating, "at": at, "via_column": via_column}
        columns |= {"kind": kind, "value": value, "basket": basket}
        self._start("follow", table, columns | {"where": where}, via)

    def follow_items(
        self,
        table: Any,
        item: str = "item_id",
        title: str | None = None,
        tags: str | Sequence[str] | None = None,
        available: str | None = None,
        where: str | None = None,
        description: str | None = None,
        attributes: str | Sequence[str] | None = None,
        created_at: str | None = None,
    ) -> None:
        """Mirrors a table's rows as the catalog. An item whose row goes becomes unavailable."""
        columns = {"item": item, "title": title, "available": available, "created_at": created_at}
        columns |= {"description": description, "tags": _column_list(tags, "tags")}
        columns["attributes"] = _column_list(attributes, "attributes")
        self._start("follow_items", table, columns | {"where": where})

    def unfollow(self, table: Any) -> None:
        """Takes cfdb's triggers off a table. What it has brought stays."""
        with self._link() as link, link.transaction():
            link.run("SELECT cfdb.unfollow(%s)", [_table_name(link, table, "table")])

    def _start(
        self, function: str, table: Any, options: dict[str, str | None], via: Any = None
    ) -> None:
        given = {name: text(value, name) for name, value in options.items() if value is not None}
        with self._link() as link:
            given["table"] = _table_name(link, table, "table")
            if via is not None:
                given["via"] = _table_name(link, via, "via")
            named = ", ".join(f'"{name}" => %s' for name in given)
            with link.transaction():
                link.run(f"SELECT cfdb.{function}({named})", list(given.values()))
            # After the commit, when the table takes writes again.
            if link.outside_transaction:
                refresh(link)
