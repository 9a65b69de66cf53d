"""Opens a file or a DataFrame as a sheet."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa

from cfdb.errors import InvalidInput
from cfdb.ingest.column import cell_text, from_objects
from cfdb.ingest.delimited import read_delimited
from cfdb.ingest.options import FileOptions, Source, spelled
from cfdb.ingest.sheet import HeaderSearch, Sheet

FRAME = "The DataFrame"
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_UNREADABLE = {".xls", ".xlsb", ".ods", ".numbers", ".zip", ".xz", ".tar"}
_UNIFORM_OBJECTS = {"string", "integer", "floating", "boolean"}


@contextmanager
def opened(source: Source, options: FileOptions, search: HeaderSearch) -> Iterator[Sheet]:
    """Columns are converted as they are used, so errors are explained for the whole block."""
    origin = FRAME if isinstance(source, pd.DataFrame) else source
    try:
        if isinstance(source, pd.DataFrame):
            yield _from_frame(FRAME, source)
        elif isinstance(source, str | os.PathLike):
            yield _from_file(Path(source).expanduser(), options, search)
        else:
            raise InvalidInput(f"Cannot load a {type(source).__name__}. Give a path or DataFrame.")
    except (OSError, pa.ArrowException, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidInput(f"{origin} cannot be read: {cause}. Check it and try again.") from error


def _from_file(path: Path, options: FileOptions, search: HeaderSearch) -> Sheet:
    compression = _COMPRESSIONS.get(path.suffix.lower())
    kind = (path.with_suffix("") if compression else path).suffix.lower()
    if kind in _UNREADABLE:
        raise InvalidInput(f"{path}: {kind} is not read. Unpack it, or save it as CSV or .xlsx.")
    if kind in (".parquet", ".pq"):
        import pyarrow.parquet

        path.stat()  # Arrow's own error would not say that the file is absent.
        return _from_table(str(path), pyarrow.parquet.read_table(path))
    if kind in (".xlsx", ".xlsm"):
        from cfdb.ingest.excel import read_excel

        return read_excel(path, options.get("sheet"), search)
    text = _read_text(path, compression, options.get("encoding"))
    if kind in (".jsonl", ".ndjson", ".json"):
        return _from_json(str(path), text)
    return read_delimited(str(path), text, options.get("delimiter"), search)


def _read_text(path: Path, compression: str | None, encoding: str | None) -> bytes:
    try:
        with path.open("rb") as file:
            stream = pa.input_stream(file, compression) if compression else file
            text = stream.read().decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError as error:
        raise InvalidInput(f"{spelled('encoding')}: {error}. Try cp1252 or utf-16.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput(
            f"{path}, line {line}: {error.object[error.start : error.end]!r} is not "
            f"{error.encoding}. Set {spelled('encoding')}, such as cp1252 or utf-16."
        ) from None
    if not text or text.isspace():
        raise InvalidInput(f"{path} is empty. Check that it was saved completely.")
    if not text.endswith(("\n", "\r")):
        text += "\n"
    return text.encode()


def _from_json(origin: str, text: bytes) -> Sheet:
    import pyarrow.json

    # Arrow is fast, but takes neither an array of records nor a field that is 7 here and "a" there.
    with suppress(pa.ArrowInvalid):
        table = pyarrow.json.read_json(pa.py_buffer(text))
        # Arrow takes text that looks like a date for one, which would change an id or a tag.
        as_text = {
            pa.timestamp("s"): pa.string(),
            pa.list_(pa.timestamp("s")): pa.list_(pa.string()),
        }
        dated = [
            (field.name, as_text[field.type]) for field in table.schema if field.type in as_text
        ]
        if dated:
            options = pyarrow.json.ParseOptions(explicit_schema=pa.schema(dated))
            table = pyarrow.json.read_json(pa.py_buffer(text), parse_options=options).select(
                table.column_names
            )
        return _from_table(origin, table)
    is_array = text.lstrip().startswith(b"[")
    records: list[object] = []
    for number, part in enumerate([text] if is_array else text.splitlines()):
        try:
            records += json.loads(part) if is_array else [json.loads(part)] if part.strip() else []
        except json.JSONDecodeError as error:
            raise InvalidInput(
                f"{origin}, line {number + error.lineno}: {error.msg}. Write one object a line."
            ) from error
    if not all(isinstance(record, dict) for record in records):
        raise InvalidInput(f"{origin} holds values that are not objects. Write one object a line.")
    return _from_frame(origin, pd.DataFrame(records, dtype=object))


def _from_table(origin: str, table: pa.Table) -> Sheet:
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    if any(isinstance(name, str) for name in index):  # pandas stores it last.
        return _from_frame(origin, table.to_pandas(integer_object_nulls=True))
    return Sheet(origin, table.column_names, table.num_columns, lambda at: _plain(table.column(at)))


def _from_frame(origin: str, frame: pd.DataFrame) -> Sheet:
    labels: list[object] = list(frame.columns)
    series: list[pd.Series | pd.Index] = [column for _, column in frame.items()]
    is_unnamed = labels == list(range(len(labels))) and frame.columns.name is None
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        labels[:0] = frame.index.names
        series[:0] = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
        is_unnamed = False
    # pivot(values=[...]) puts the ids in the last level of the labels.
    names = [cell_text(label[-1] if isinstance(label, tuple) else label) or "" for label in labels]
    return Sheet(origin, None if is_unnamed else names, len(names), lambda at: _cells(series[at]))


def _cells(series: "pd.Series | pd.Index") -> pa.ChunkedArray:
    if series.dtype != object or pd.api.types.infer_dtype(series) in _UNIFORM_OBJECTS:
        with suppress(pa.ArrowException, OverflowError, TypeError):
            cells = pa.array(series, from_pandas=True)
            return _plain(
                cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
            )
    return from_objects(series)


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without the encodings that Arrow's functions do not all take."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_null(cells.type) or cells.type in (pa.large_string(), pa.string_view()):
        return cells.cast(pa.string())
    if isinstance(cells.type, pa.BaseExtensionType) or pa.types.is_nested(cells.type):
        return from_objects(cells.to_pylist())
    return cells
