"""Every table of cfdb's, and how to keep them out of an application's own migrations."""

from collections.abc import Callable, Mapping
from typing import Any

from cfdb.schema import caches, following, models  # noqa: F401 (each declares its tables)
from cfdb.schema.names import DEFAULT_SCHEMA

VERSION_TABLE = "_alembic_version"
metadata = models.Base.metadata
TABLES = (*(table.name for table in metadata.tables.values()), VERSION_TABLE)


def alembic_filter(*schemas: str) -> Callable[[str | None, str, Mapping[Any, Any]], bool]:
    """An `include_name` for the application's Alembic `env.py`. It hides cfdb's tables in these
    schemas (by default `cfdb`), which autogenerate would otherwise propose to drop."""

    def include_name(name: str | None, kind: str, parents: Mapping[Any, Any]) -> bool:
        # Alembic leaves the default schema unnamed.
        schema = parents.get("schema_name") or "public"
        return not (kind == "table" and name in TABLES and schema in (schemas or [DEFAULT_SCHEMA]))

    return include_name
