"""Columns into PostgreSQL's binary COPY format, with no Python object for any row.

A field is an Arrow array of bytes that holds, for each row, a value behind its length.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cfdb.db.connection import Link

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TEXT, _FLOAT4, _FLOAT8 = 25, 700, 701
_EPOCH = np.datetime64("2000-01-01", "us")

Field: TypeAlias = pa.Array


def _bytes(value: bytes) -> pa.Scalar:
    return pa.scalar(value, pa.large_binary())


def _packed(records: NDArray[Any]) -> Field:
    offsets = np.arange(len(records) + 1, dtype=np.int64) * records.itemsize
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(records.view(np.uint8))]
    return pa.Array.from_buffers(pa.large_binary(), len(records), buffers)


def _joined(*parts: Field | pa.Scalar) -> Field:
    return pc.binary_join_element_wise(*parts, _bytes(b""))


def _sized(values: Field) -> Field:
    return _joined(_packed(pc.binary_length(values).to_numpy().astype(">i4")), values)


def texts(values: pa.Array) -> Field:
    return _sized(values.cast(pa.large_binary()))


def numbers(values: NDArray[Any], kind: str = ">f8") -> Field:
    """`kind` is the NumPy name of the column's type, big-endian."""
    records = np.empty(len(values), [("size", ">i4"), ("value", kind)])
    records["size"], records["value"] = np.dtype(kind).itemsize, values
    return _packed(records)


def moments(values: NDArray[np.datetime64]) -> Field:
    field = numbers((values - _EPOCH).astype(np.int64), ">i8")
    return pc.if_else(np.isnat(values), _bytes(struct.pack(">i", -1)), field)


def _arrays(elements: Field, indptr: NDArray[Any], element_type: int) -> Field:
    header = np.zeros((len(indptr) - 1, 5), ">i4")
    header[:] = 1, 0, element_type, 0, 1  # dimensions, has nulls, type, length, first subscript
    header[:, 3] = np.diff(indptr)
    lists = pa.LargeListArray.from_arrays((indptr - indptr[0]).astype(np.int64), elements)
    return _sized(_joined(_packed(header.view("V20").ravel()), pc.binary_join(lists, _bytes(b""))))


def text_arrays(names: Field, indices: NDArray[Any], indptr: NDArray[Any]) -> Field:
    """Row r lists the names at indices[indptr[r]:indptr[r + 1]]."""
    return _arrays(names.take(indices[indptr[0] : indptr[-1]]), indptr, _TEXT)


def number_arrays(values: NDArray[Any], indptr: NDArray[Any], kind: str = ">f8") -> Field:
    elements = numbers(values[indptr[0] : indptr[-1]], kind)
    return _arrays(elements, indptr, _FLOAT8 if kind == ">f8" else _FLOAT4)


def vectors(matrix: NDArray[Any]) -> Field:
    """Each row as a real[]."""
    return number_arrays(matrix.ravel(), np.arange(len(matrix) + 1) * matrix.shape[1], ">f4")


def copy_rows(
    link: Link, table: str, count: int, batch: int, fields: Callable[[int, int], Sequence[Field]]
) -> None:
    """Copies `count` rows, asking for the fields of rows start:stop a batch at a time."""

    def chunks() -> Iterator[bytes | memoryview]:
        yield _HEADER
        for start in range(0, count, batch):
            columns = fields(start, min(start + batch, count))
            rows = _joined(_bytes(struct.pack(">h", len(columns))), *columns)
            _, offsets, data = rows.buffers()
            size = int(np.frombuffer(offsets, np.int64)[len(rows)])
            link.written += size
            yield memoryview(data)[:size]
        yield struct.pack(">h", -1)

    link.copy(f"COPY {table} FROM STDIN (FORMAT binary)", chunks())
