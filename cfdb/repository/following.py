"""Mirroring the application's own tables."""

from typing import Any

from cfdb.repository.arguments import text
from cfdb.repository.base import Base
from cfdb.upkeep.refresh import refresh


def _table_name(table: Any, argument: str) -> str:
    """Takes a name, a SQLAlchemy table or model, or a Django model."""
    if hasattr(table, "_meta"):
        return text(table._meta.db_table, argument)
    table = getattr(table, "__table__", table)
    if hasattr(table, "fullname"):
        parts = filter(None, (table.schema, table.name))
        return ".".join('"' + part.replace('"', '""') + '"' for part in parts)
    return text(table, argument)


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
    ) -> None:
        """Mirrors a table's rows as ratings or counts, now and from now on. The options name its
        columns or those of `via`, its parent table. `where` is SQL: never build it from input.
        Inside a caller's transaction, the rows of a large table are left to `refresh`."""
        columns = {"user": user, "item": item, "rating": rating, "at": at, "via_column": via_column}
        parent = None if via is None else _table_name(via, "via")
        self._start("follow", table, columns | {"where": where, "via": parent})

    def follow_items(
        self,
        table: Any,
        item: str = "item_id",
        title: str | None = None,
        tags: str | None = None,
        available: str | None = None,
        where: str | None = None,
    ) -> None:
        """Mirrors a table's rows as the catalog. An item whose row goes becomes unavailable."""
        columns = {"item": item, "title": title, "tags": tags, "available": available}
        self._start("follow_items", table, columns | {"where": where})

    def unfollow(self, table: Any) -> None:
        """Takes cfdb's triggers off a table. The ratings and items that it has brought stay."""
        with self._link() as link, link.transaction():
            link.run("SELECT cfdb.unfollow(%s)", [_table_name(table, "table")])

    def _start(self, function: str, table: Any, options: dict[str, str | None]) -> None:
        given = {name: text(value, name) for name, value in options.items() if value is not None}
        named = "".join(f', "{name}" => %s' for name in given)
        arguments = [_table_name(table, "table"), *given.values()]
        with self._link() as link:
            with link.transaction():
                link.run(f"SELECT cfdb.{function}(%s{named})", arguments)
            # After the commit, when the table takes writes again.
            if link.outside_transaction:
                refresh(link)
