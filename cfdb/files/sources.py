"""Opens a file or a DataFrame as a sheet."""

import io
import json
import os
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa

from cfdb.errors import InvalidInput
from cfdb.files.column import cell_text, from_objects
from cfdb.files.delimited import read_delimited
from cfdb.files.header import HeaderSearch
from cfdb.files.names import Roles
from cfdb.files.options import Options, Source, spelled
from cfdb.files.packing import unpacked
from cfdb.files.sheet import Sheet
from cfdb.limits import MAX_JSON_DEPTH

_UNREADABLE = {".xls", ".xlsb", ".ods", ".numbers", ".zip", ".xz", ".tar"}
_UNIFORM_OBJECTS = {"string", "integer", "floating", "boolean"}
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


@contextmanager
def opened(source: Source, roles: Roles, options: Options) -> Iterator[Sheet]:
    """Columns are converted as they are used, so errors are explained for the whole block."""
    origin = "The DataFrame" if isinstance(source, pd.DataFrame) else str(source)
    try:
        if isinstance(source, pd.DataFrame):
            yield _from_frame(origin, source, options)
        elif isinstance(source, str | os.PathLike):
            yield _from_file(Path(source).expanduser(), HeaderSearch(roles, options))
        else:
            raise InvalidInput(f"Cannot load a {type(source).__name__}. Give a path or DataFrame.")
    except (OSError, pa.ArrowException, UnicodeError, BadZipFile, zlib.error, EOFError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidInput(f"{origin} cannot be read: {cause}. Check it and try again.") from error


def _from_file(path: Path, search: HeaderSearch) -> Sheet:
    origin, options = str(path), search.options
    kind, data = unpacked(path, options.get("member"))
    if kind in _UNREADABLE:
        raise InvalidInput(f"{path}: {kind} is not read. Unpack it, or save it as CSV or .xlsx.")
    if kind in (".parquet", ".pq"):
        import pyarrow.parquet

        table = pyarrow.parquet.read_table(path if data is None else io.BytesIO(data))
        return _from_table(origin, table, options)
    data = path.read_bytes() if data is None else data
    if kind in (".xlsx", ".xlsm"):
        from cfdb.files.excel import read_excel

        return read_excel(origin, data, search)
    data = _as_utf8(origin, data, options.get("encoding"))
    if kind in (".jsonl", ".ndjson", ".json"):
        return _from_json(origin, data, options)
    return read_delimited(origin, data, search)


def _as_utf8(origin: str, data: bytes, encoding: str | None) -> bytes:
    try:
        text = data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError as error:
        raise InvalidInput(f"{spelled('encoding')}: {error}. Try cp1252 or utf-16.") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInput(
            f"{origin}, line {line}: {data[error.start : error.end]!r} is not "
            f"{error.encoding}. Set {spelled('encoding')}, such as cp1252 or utf-16."
        ) from None
    if not text or text.isspace():
        raise InvalidInput(f"{origin} is empty. Check that it was saved completely.")
    data = text.encode() if encoding else data.removeprefix(BOM_UTF8)
    return data if text.endswith(("\n", "\r")) else data + b"\n"


def _from_json(origin: str, data: bytes, options: Options) -> Sheet:
    from pyarrow.json import ParseOptions, read_json

    # Both parsers recurse, and Arrow's would crash the process.
    marks = np.frombuffer(re.sub(rb"\\.", b"", data).translate(None, _NOT_STRUCTURE), "S1")
    marks = marks[~np.logical_xor.accumulate(marks == b'"') & (marks != b'"')]
    if np.where(np.isin(marks, [b"[", b"{"]), 1, -1).cumsum().max(initial=0) > MAX_JSON_DEPTH:
        raise InvalidInput(
            f"{origin} nests beyond the limit of {MAX_JSON_DEPTH} levels. Flatten it."
        )
    # Arrow is fast, but takes neither an array of records nor a field that is 7 here and "a" there.
    with suppress(pa.ArrowInvalid):
        # A copy, since a thread that lets go of Python's bytes at exit aborts the process.
        table = read_json(buffer := pa.scalar(data, pa.large_binary()).as_buffer())
        # Arrow takes text that looks like a date for one, which would change an id or a tag.
        text = {pa.timestamp("s"): pa.string(), pa.list_(pa.timestamp("s")): pa.list_(pa.string())}
        if dated := [(each.name, text[each.type]) for each in table.schema if each.type in text]:
            as_text = ParseOptions(explicit_schema=pa.schema(dated))
            table = read_json(buffer, parse_options=as_text).select(table.column_names)
        # Arrow would give the objects of a column each other's keys and types.
        if not any(each.name == "attributes" for each in table.schema):
            return _from_table(origin, table, options)
    is_array = data.lstrip().startswith(b"[")
    records: list[object] = []
    for number, part in enumerate([data] if is_array else data.splitlines()):
        try:
            records += json.loads(part) if is_array else [json.loads(part)] if part.strip() else []
        except ValueError as error:
            line = number + getattr(error, "lineno", 1)
            raise InvalidInput(f"{origin}, line {line} is not JSON. Correct it.") from error
    if not all(isinstance(record, dict) for record in records):
        raise InvalidInput(f"{origin} holds values that are not objects. Write one object a line.")
    return _from_frame(origin, pd.DataFrame(records, dtype=object), options)


def _from_table(origin: str, table: pa.Table, options: Options) -> Sheet:
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    if any(isinstance(name, str) for name in index):  # pandas stores it last.
        return _from_frame(origin, table.to_pandas(integer_object_nulls=True), options)
    names = table.column_names
    return Sheet(origin, names, len(names), lambda at: _plain(table.column(at)), options)


def _from_frame(origin: str, frame: pd.DataFrame, options: Options) -> Sheet:
    labels: list[object] = list(frame.columns)
    series: list[pd.Series | pd.Index] = [column for _, column in frame.items()]
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        labels[:0] = frame.index.names
        series[:0] = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    is_unnamed = labels == list(range(len(labels))) and frame.columns.name is None
    # pivot(values=[...]) puts the ids in the last level of the labels.
    texts = [cell_text(label[-1] if isinstance(label, tuple) else label) or "" for label in labels]
    names = None if is_unnamed else texts
    return Sheet(
        origin, names, len(texts), lambda at: _cells(series[at]), options, index=frame.index
    )


def _cells(series: "pd.Series | pd.Index") -> pa.ChunkedArray:
    if series.dtype != object or pd.api.types.infer_dtype(series) in _UNIFORM_OBJECTS:
        with suppress(pa.ArrowException, OverflowError, TypeError):
            return _plain(pa.table([pa.array(series, from_pandas=True)], [""]).column(0))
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
