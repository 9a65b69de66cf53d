"""Granting access and exporting."""

import os
from typing import Literal

from cfdb.repository.arguments import text
from cfdb.repository.base import Base

_PAGE_ROWS = 100_000


class Operating(Base):
    def grant(self, role: str, level: Literal["recommend", "write", "administer", "none"]) -> None:
        """Sets a database role's access, in place of what it had. It lasts through upgrades."""
        with self._link() as link:
            link.call("SELECT cfdb.grant(%s, %s)", [text(role, "role"), text(level, "level")])

    def export(self, path: str | os.PathLike[str]) -> int:
        """Writes the ratings to a file that `load` reads back, and returns how many there are.
        The name ends in .csv, .parquet, .jsonl or .xlsx."""
        import pyarrow as pa

        columns = {"user_id": pa.string(), "item_id": pa.string(), "rating": pa.float64()}
        return self._export("ratings", columns | {"rated_at": pa.timestamp("us", "UTC")}, path)

    def export_items(self, path: str | os.PathLike[str]) -> int:
        """The same for the catalog and `load_items`."""
        import pyarrow as pa

        columns = {
            "item_id": pa.string(),
            "title": pa.string(),
            "tags": pa.list_(pa.string()),
            "available": pa.bool_(),
            "weight": pa.float64(),
            "created_at": pa.timestamp("us", "UTC"),
        }
        return self._export("items", columns, path)

    def _export(self, table: str, columns: dict[str, object], path: str | os.PathLike[str]) -> int:
        import pyarrow as pa

        from cfdb.ingest.export import write_table

        schema, pages = pa.schema(columns), []
        with self._link() as link, link.transaction():
            link.run(
                f"DECLARE exported NO SCROLL CURSOR FOR "
                f"SELECT {', '.join(columns)} FROM cfdb.{table} ORDER BY 1, 2"
            )
            while rows := link.rows(f"FETCH {_PAGE_ROWS} FROM exported", binary=True):
                pages.append(pa.record_batch(list(zip(*rows, strict=True)), schema=schema))
            link.run("CLOSE exported")
        exported = pa.Table.from_batches(pages, schema)
        write_table(exported, path)
        return len(exported)
