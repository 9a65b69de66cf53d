"""Cells as numbers, with either decimal mark."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cfdb.errors import InvalidInput
from cfdb.ingest.column import Column, mask
from cfdb.ingest.options import spelled

_GROUPING = {".": ",", ",": "."}
_SPACES = " '\u00a0\u202f"


def read_numbers(
    column: Column,
    decimal: str | None,
    *,
    remedy: str,
    blanks: Collection[str] = (),
    words: Mapping[str, float] | None = None,
) -> NDArray[np.float64]:
    """NaN stands for an empty cell or one of `blanks`. `words` gives other cells a number."""
    if decimal not in (None, *_GROUPING):
        raise InvalidInput(f"{spelled('decimal')} is '.' or ',', not {decimal!r}.")
    kind = column.cells.type
    if not words:
        if pa.types.is_integer(kind) or kind in (pa.float64(), pa.bool_()):
            return np.asarray(column.cells.cast(pa.float64(), safe=False))
        # Files with semicolons come from places where 1.234 can be a thousand and more.
        if kind == pa.string() and decimal != "," and column.delimiter != ";":
            with suppress(pa.ArrowInvalid):
                return np.asarray(column.cells.cast(pa.float64()))
    distinct, codes = column.distinct()
    distinct = distinct.trimmed()
    known = dict.fromkeys(["", *blanks], np.nan) | dict(words or {})
    found = pc.index_in(distinct.cells, pa.array(list(known)))
    text = pc.if_else(pc.is_valid(found), None, distinct.cells)
    mark = decimal or _decimal_mark(distinct, text)
    distinct.refuse(_misfits(text, mark), f"is not a number. {remedy}")
    text = pc.replace_substring_regex(text, f"[{_GROUPING[mark]}{_SPACES}]", "")
    numbers = pc.replace_substring(text, mark, ".").cast(pa.float64())
    numbers = pc.coalesce(numbers, pa.array(list(known.values()), pa.float64()).take(found))
    return np.asarray(numbers)[codes]


def _misfits(text: pa.ChunkedArray, mark: str) -> NDArray[np.bool_]:
    whole = rf"(\d+|[1-9]\d?\d?([{_GROUPING[mark]}{_SPACES}]\d\d\d)+)"
    number = rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"
    return mask(pc.invert(pc.match_substring_regex(text, number)))


def _decimal_mark(column: Column, text: pa.ChunkedArray) -> str:
    """The mark that more cells fit."""
    points, commas = (_misfits(text, mark).sum() for mark in _GROUPING)
    if points == commas == 0:
        doubtful = "[.,]" if column.delimiter == ";" else ","
        column.refuse(
            pc.match_substring_regex(text, doubtful),
            f"could have decimals or thousands. Set {spelled('decimal')} to '.' or ','.",
        )
    return "," if commas < points else "."
