"""An item's attributes, from a column of JSON objects and from columns of single values."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from cfdb.files.column import BLANKS, Column, from_objects
from cfdb.files.numbers import read_numbers
from cfdb.files.options import spelled
from cfdb.limits import MAX_JSON_DEPTH

_REMEDY = f"Correct it, or choose other columns with {spelled('attributes')}."
_CURRENCY = re.compile(r"^[$€£¥₹]\s*|\s*[$€£¥₹]$")
# Leading zeros and long runs of digits make a code.
_NUMBER = re.compile(r"[+-]?(?!0\d)(\d{1,15}|\d{1,3}([., ]\d{3})+)([.,]\d+)?([eE][+-]\d\d)?")


def holds_objects(cells: list[str]) -> bool:
    return bool(cells) and all(cell.lstrip().startswith("{") for cell in cells)


def read_objects(column: Column) -> list[dict[str, Any] | None]:
    objects: list[dict[str, Any] | None] = []
    for row, cell in enumerate(column.trimmed().cells.to_pylist()):
        parsed = _parsed(cell)
        if not isinstance(parsed, dict) and cell not in [*BLANKS, *column.missing]:
            raise column.error(row, f"is not a JSON object that can be stored. {_REMEDY}")
        objects.append(parsed)
    return objects


def _parsed(cell: str) -> Any:
    """A list or an object as JSON or pandas writes it, or else None."""
    for parse in (json.loads, ast.literal_eval) if cell.startswith(("{", "[")) else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return _storable(json.loads(json.dumps(parse(cell), allow_nan=False)))
    return None


def _storable(value: Any, depth: int = 0) -> Any:
    if depth > MAX_JSON_DEPTH or (isinstance(value, str) and "\0" in value):
        raise ValueError
    if isinstance(value, Mapping | list):
        for part in [*value, *value.values()] if isinstance(value, Mapping) else value:
            _storable(part, depth + 1)
    return value


def read_attribute(column: Column) -> list[Any]:
    """Numbers are numbers in a column that is mostly so, and a brand called 3 stays text."""
    distinct, codes = column.distinct()
    text = [cell.strip() for cell in distinct.storable_text().to_pylist()]
    cells: list[Any] = [None if cell in [*BLANKS, *column.missing] else cell for cell in text]
    bare = [_CURRENCY.sub("", cell or "") for cell in cells]
    is_number = np.array([bool(_NUMBER.fullmatch(cell)) for cell in bare], bool)
    is_filled = np.array([cell is not None for cell in cells], bool)
    if {cell.lower() for cell in cells if cell} <= {"true", "false"}:
        cells = [cell and cell.lower() == "true" for cell in cells]
    elif 2 * is_number[codes].sum() >= is_filled[codes].sum():
        numeric = replace(distinct, cells=from_objects(np.where(is_number, bare, "").tolist()))
        numbers = read_numbers(numeric, {"": np.nan}, _REMEDY).tolist()
        for at in np.flatnonzero(is_number):
            cells[at] = int(numbers[at]) if numbers[at].is_integer() else numbers[at]
    cells = [_parsed(written) or cell for written, cell in zip(text, cells, strict=True)]
    return [cells[code] for code in codes]


def as_json(objects: list[Any]) -> pa.Array:
    return pa.array([each if each is None else json.dumps(each) for each in objects], pa.string())
