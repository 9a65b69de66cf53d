"""Writing the tables to files."""

import os

from cfdb.repository.base import Base


class Exporting(Base):
    def export(self, path: str | os.PathLike[str]) -> int:
        """Writes the ratings to a file that `load` reads back, and returns how many there are.
        The name ends in .csv, .parquet, .jsonl or .xlsx."""
        return self._export("ratings", path)

    def export_items(self, path: str | os.PathLike[str]) -> int:
        """The same for the catalog and `load_items`."""
        return self._export("items", path)

    def export_events(self, path: str | os.PathLike[str]) -> int:
        """The same for events and `load_events`."""
        return self._export("events", path)

    def _export(self, table: str, path: str | os.PathLike[str]) -> int:
        from cfdb.files.export import read_table, write_table

        with self._link() as link:
            link.call("SELECT cfdb._require_every_row()")
            exported = read_table(link, table)
        write_table(exported, path)
        return len(exported)
