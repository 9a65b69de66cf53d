"""One column of a source, which can say where each of its cells came from."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cfdb.errors import InvalidInput
from cfdb.ingest.guard import GUARDED
from cfdb.limits import MAX_ID_BYTES

_EXACT_INTEGERS = 2**53
_SHOWN_CHARACTERS = 60


@dataclass(frozen=True)
class Column:
    cells: pa.ChunkedArray
    place: Callable[[int], str]
    delimiter: str | None = None  # of the text file that it came from

    def error(self, index: int, problem: str) -> InvalidInput:
        value = self.cells[index].as_py()
        shown = "an empty cell" if value in (None, "") else repr(value)
        if len(shown) > _SHOWN_CHARACTERS:
            shown = shown[:_SHOWN_CHARACTERS] + "..."
        return InvalidInput(f"{self.place(index)}: {shown} {problem}")

    def refuse(self, bad: Any, problem: str) -> None:
        """Raise for the first cell that the mask marks."""
        if isinstance(bad, pa.Array | pa.ChunkedArray):
            bad = mask(bad)
        if bad.any():
            raise self.error(int(bad.argmax()), problem)

    def distinct(self) -> tuple["Column", NDArray[np.int32]]:
        """The distinct cells, each placed where it first occurs, and every cell's index in them."""
        encoded = pc.dictionary_encode(self.cells, null_encoding="encode").combine_chunks()
        codes = encoded.indices.to_numpy()
        place = self.place
        cells = pa.chunked_array([encoded.dictionary])
        return Column(cells, lambda k: place(int((codes == k).argmax())), self.delimiter), codes

    def as_text(self) -> "Column":
        return replace(self, cells=as_text(self.cells))

    def trimmed(self) -> "Column":
        """As text without surrounding space, where an empty cell is ""."""
        return replace(self, cells=pc.utf8_trim_whitespace(as_text(self.cells).fill_null("")))

    def storable_text(self) -> pa.ChunkedArray:
        text = as_text(self.cells)
        self.refuse(pc.match_substring(text, "\0"), "holds a NUL character. Remove it.")
        if self.delimiter and pc.any(pc.starts_with(text, "'")).as_py():
            return pc.replace_substring_regex(text, GUARDED, r"\1")
        return text

    def ids(self) -> tuple[pa.Array, NDArray[np.int32]]:
        """The distinct ids, sorted bytewise, and every cell's index in them."""
        distinct, codes = self.distinct()
        kind = distinct.cells.type
        if pa.types.is_floating(kind):
            inexact = pc.greater_equal(pc.abs(distinct.cells), float(_EXACT_INTEGERS))
            distinct.refuse(inexact, "has lost digits as a float. Store the ids as text.")
        if len(codes) and pa.types.is_boolean(kind):
            raise self.error(0, "is not an id. Ids are text, integers or UUIDs.")
        text = distinct.storable_text().fill_null("").combine_chunks()
        sizes = pc.binary_length(text).to_numpy()
        distinct.refuse(sizes == 0, "is not an id. Fill it in or remove the row.")
        distinct.refuse(sizes > MAX_ID_BYTES, f"is too long. An id has up to {MAX_ID_BYTES} bytes.")
        ids = pc.unique(text).sort()
        return ids, pc.index_in(text, ids).to_numpy()[codes]


def mask(flags: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    return np.asarray(flags.fill_null(False), dtype=bool)


def is_number(cells: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type))


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if cells.type == pa.float64():  # Arrow would write a large whole number with an exponent.
        return from_objects(cells.to_pylist())
    return cells.cast(pa.string())


def from_objects(values: Iterable[object]) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array([cell_text(value) for value in values], pa.string())])


def cell_text(value: object) -> str | None:
    """A Python value as a text file would hold it. 7.0 is "7", and a list is JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple | set | np.ndarray):
        return json.dumps([cell_text(each) for each in value], ensure_ascii=False)
    if value is None or value is pd.NA or value is pd.NaT or value != value:
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_INTEGERS:
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)
