"""Writes a table to a file that loads back as the same data."""

import json
import os
import secrets
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from cfdb.db.connection import Link
from cfdb.errors import InvalidInput
from cfdb.files.column import from_objects
from cfdb.files.guard import guard_cell

_BATCH_ROWS = 65_536
_MOMENT = pa.timestamp("us", "UTC")
_COLUMNS = {
    "ratings": {
        "user_id": pa.string(),
        "item_id": pa.string(),
        "rating": pa.float64(),
        "rated_at": _MOMENT,
    },
    "events": {
        "user_id": pa.string(),
        "item_id": pa.string(),
        "kind": pa.string(),
        "value": pa.float64(),
        "happened_at": _MOMENT,
        "basket_id": pa.string(),
        "event_id": pa.string(),
    },
    "items": {
        "item_id": pa.string(),
        "title": pa.string(),
        "tags": pa.list_(pa.string()),
        "available": pa.bool_(),
        "weight": pa.float64(),
        "created_at": _MOMENT,
        "description": pa.string(),
        "attributes": pa.string(),
    },
}


def read_table(link: Link, name: str) -> pa.Table:
    schema = pa.schema(_COLUMNS[name])
    order = "happened_at, seq" if name == "events" else "1, 2"
    columns = ", ".join(schema.names).replace("attributes", "attributes::text")
    query = f"SELECT {columns} FROM cfdb.{name} ORDER BY {order}"
    with link.transaction():
        batches = [
            pa.record_batch(list(zip(*rows, strict=True)), schema=schema)
            for rows in link.pages(query, _BATCH_ROWS)
        ]
    return pa.Table.from_batches(batches, schema)


def write_table(table: pa.Table, path: str | os.PathLike[str]) -> None:
    """The extension chooses the format. The file appears whole or not at all."""
    path = Path(path).expanduser()
    write = _WRITERS.get(path.suffix.lower())
    if write is None:
        raise InvalidInput(f"Cannot write {path}. End its name in one of {', '.join(_WRITERS)}.")
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        # A file that is replaced does not become readable by more people.
        draft.touch(path.stat().st_mode & 0o777 | 0o600 if path.exists() else 0o666, exist_ok=False)
        try:
            write(table, draft)
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        cause = error.strerror or error
        raise InvalidInput(f"Cannot write {path}: {cause}. Choose another place.") from error


def _write_csv(table: pa.Table, path: Path) -> None:
    columns = [_guarded(_list_as_text(cells)) for cells in table.columns]
    pyarrow.csv.write_csv(pa.table(columns, table.column_names), str(path))


def _write_json_lines(table: pa.Table, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for row in _rows(table.columns):
            record = dict(zip(table.column_names, row, strict=True))
            if isinstance(attributes := record.get("attributes"), str):
                record["attributes"] = json.loads(attributes)
            file.write(json.dumps(record, ensure_ascii=False, default=float) + "\n")


def _write_excel(table: pa.Table, path: Path) -> None:
    from cfdb.files import excel

    if len(table) >= excel.MAX_ROWS:
        raise InvalidInput(f"{len(table):,} rows do not fit in Excel. Use CSV or Parquet.")
    rows = _rows([_list_as_text(cells) for cells in table.columns])
    excel.write_excel(chain([table.column_names], rows), path)


def _rows(columns: list[pa.ChunkedArray]) -> Iterator[tuple[object, ...]]:
    """Times become text, since JSON has none and Excel's lack zones and microseconds."""
    for start in range(0, len(columns[0]), _BATCH_ROWS):
        parts = [cells.slice(start, _BATCH_ROWS) for cells in columns]
        parts = [p.cast(pa.string()) if pa.types.is_temporal(p.type) else p for p in parts]
        yield from zip(*(part.to_pylist() for part in parts), strict=True)


def _list_as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return from_objects(cells.to_pylist()) if pa.types.is_nested(cells.type) else cells


def _guarded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if cells.type != pa.string():
        return cells
    distinct = pc.unique(cells).drop_null()
    guarded = pa.array([guard_cell(text) for text in distinct.to_pylist()], cells.type)
    return guarded.take(pc.index_in(cells, distinct))


_WRITERS: dict[str, Callable[[pa.Table, Path], None]] = {
    ".csv": _write_csv,
    ".parquet": pyarrow.parquet.write_table,
    ".jsonl": _write_json_lines,
    ".xlsx": _write_excel,
}
