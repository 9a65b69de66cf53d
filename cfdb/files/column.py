"""One column of a source, which can say where each of its cells came from."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cfdb.errors import InvalidInput
from cfdb.files.guard import GUARDED
from cfdb.files.options import Options, listed

EXACT_INTEGERS = 2**53
BLANKS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "null", "NULL", "None", "\\N"]


@dataclass(frozen=True)
class Column:
    cells: pa.ChunkedArray
    place: Callable[[int], str]
    options: Options  # of the load, with `delimiter` set if the source is delimited text

    def error(self, index: int, problem: str) -> InvalidInput:
        text = as_text(self.cells[index : index + 1])[0].as_py()
        shown = repr(text[:60]) if text else "an empty cell"
        return InvalidInput(f"{self.place(index)}: {shown} {problem}")

    def refuse(self, bad: Any, problem: str) -> None:
        """Raise for the first cell that the mask marks."""
        if (bad := mask(bad)).any():
            raise self.error(int(bad.argmax()), problem)

    def distinct(self) -> tuple["Column", NDArray[np.int32]]:
        """The distinct cells, each placed where it first occurs, and every cell's index in them."""
        encoded = pc.dictionary_encode(self.cells, null_encoding="encode").combine_chunks()
        codes, place = encoded.indices.to_numpy(), self.place
        cells = pa.chunked_array([encoded.dictionary])
        return Column(cells, lambda k: place(int((codes == k).argmax())), self.options), codes

    def trimmed(self) -> "Column":
        """As text without surrounding space, where an empty cell is ""."""
        return replace(self, cells=pc.utf8_trim_whitespace(as_text(self.cells).fill_null("")))

    def storable_text(self) -> pa.ChunkedArray:
        text = as_text(self.cells).fill_null("")
        self.refuse(pc.match_substring(text, "\0"), "holds a NUL character. Remove it.")
        guarded = self.options.get("delimiter")
        return pc.replace_substring_regex(text, GUARDED, r"\1") if guarded else text

    @property
    def missing(self) -> list[str]:
        """The cells that the option lists. pandas reads NA as an empty cell, so that counts too."""
        cells = [cell_text(cell) or "" for cell in listed(self.options, "missing")]
        return [*cells, ""] if set(cells) & set(BLANKS) else cells


def mask(flags: Any) -> NDArray[np.bool_]:
    return flags if isinstance(flags, np.ndarray) else np.asarray(flags.fill_null(False), bool)


def among(text: pa.ChunkedArray, words: list[str]) -> NDArray[np.bool_]:
    return mask(pc.is_in(text, pa.array(words, pa.string())))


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
        return json.dumps(list(value), ensure_ascii=False, default=cell_text)
    if isinstance(value, Mapping):
        return json.dumps(dict(value), ensure_ascii=False, default=_plain_value)
    if value is None or value is pd.NA or value is pd.NaT or value != value:
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < EXACT_INTEGERS:
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def _plain_value(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return float(value) if isinstance(value, Decimal) else cell_text(value)
