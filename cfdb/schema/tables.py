"""Every table of cfdb's, and how to keep them out of an application's own migrations."""

from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from sqlalchemy import Boolean, Column, Double, Integer, Text

from cfdb.db.names import DEFAULT_SCHEMA
from cfdb.schema import models  # noqa: F401 (it declares the public tables)
from cfdb.schema.columns import Doubles, Holds, metadata, singleton, table
from cfdb.schema.settings import SETTINGS

VERSION_TABLE = "_alembic_version"
_TYPES: dict[str, Any] = {
    "text": Text,
    "integer": Integer,
    "float8": Double,
    "float8[]": Doubles,
    "boolean": Boolean,
}

table(
    "_settings",
    Holds.upkept,
    singleton(),
    *(Column(each.name, _TYPES[each.sql_type]) for each in SETTINGS),
)

_PACKAGE = Path(__file__).parents[1]
for _path in sorted(_PACKAGE.rglob("tables.py")):
    import_module(".".join(_path.relative_to(_PACKAGE.parent).with_suffix("").parts))

TABLES = (*sorted(each.name for each in metadata.tables.values()), VERSION_TABLE)


def holding(holds: Holds, column: str | None = None) -> list[str]:
    """The names of the tables of one kind, or of those among them that have this column."""
    return [
        each.name
        for each in metadata.sorted_tables
        if each.info.get("holds") == holds and (column is None or column in each.c)
    ]


def alembic_filter(*schemas: str) -> Callable[[str | None, str, Mapping[Any, Any]], bool]:
    """An `include_name` for the application's Alembic `env.py`. It hides cfdb's tables in these
    schemas (by default `cfdb`), which autogenerate would otherwise propose to drop."""

    def include_name(name: str | None, kind: str, parents: Mapping[Any, Any]) -> bool:
        # Alembic leaves the default schema unnamed.
        schema = parents.get("schema_name") or "public"
        return not (kind == "table" and name in TABLES and schema in (schemas or [DEFAULT_SCHEMA]))

    return include_name
