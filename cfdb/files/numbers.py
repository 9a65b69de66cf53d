"""Cells as numbers, with either decimal mark."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cfdb.errors import InvalidInput
from cfdb.files.column import Column, mask
from cfdb.files.options import spelled

_GROUPING = {".": ", '\u00a0\u202f", ",": ". '\u00a0\u202f"}


def read_numbers(column: Column, words: Mapping[str, float], remedy: str) -> NDArray[np.float64]:
    """`words` gives the number, or NaN, for each cell that is not written as one."""
    mark, kind = column.options.get("decimal"), column.cells.type
    if mark not in (None, *_GROUPING):
        raise InvalidInput(f"{spelled('decimal')} is '.' or ',', not {mark!r}.")
    # Files with semicolons come from places where 1.234 can be a thousand and more.
    doubtful = "[.,]" if column.options.get("delimiter") == ";" else ","
    is_plain = kind == pa.string() and mark != "," and doubtful == ","
    is_typed = pa.types.is_integer(kind) or kind in (pa.float64(), pa.bool_())
    if (is_plain or is_typed) and not column.options.get("values"):
        with suppress(pa.ArrowInvalid):
            return np.asarray(column.cells.cast(pa.float64(), safe=False))
    distinct, codes = column.distinct()
    distinct = distinct.trimmed()
    found = pc.index_in(distinct.cells, pa.array(list(words)))
    text = pc.if_else(pc.is_valid(found), None, distinct.cells)
    points, commas = (_misfits(text, each).sum() for each in _GROUPING)
    if not mark and points == commas == 0:
        distinct.refuse(
            pc.match_substring_regex(text, doubtful),
            f"could have decimals or thousands. Set {spelled('decimal')} to '.' or ','.",
        )
    mark = mark or ("," if commas < points else ".")
    distinct.refuse(_misfits(text, mark), f"is not a number. {remedy}")
    text = pc.replace_substring_regex(text, f"[{_GROUPING[mark]}]", "")
    numbers = pc.replace_substring(text, mark, ".").cast(pa.float64())
    numbers = pc.coalesce(numbers, pa.array(list(words.values()), pa.float64()).take(found))
    return np.asarray(numbers)[codes]


def _misfits(text: pa.ChunkedArray, mark: str) -> NDArray[np.bool_]:
    whole = rf"(\d+|[1-9]\d?\d?([{_GROUPING[mark]}]\d\d\d)+)"
    number = rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"
    return mask(pc.invert(pc.match_substring_regex(text, number)))


def mostly(flags: NDArray[np.bool_]) -> bool:
    """True of all but a tenth or a single stray, and of more than half."""
    return bool((~flags).sum() <= max(1, len(flags) / 10) and flags.sum() > len(flags) / 2)
