"""Reads a catalog from a file or a DataFrame."""

import ast
import csv
import json
from contextlib import suppress
from typing import Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cfdb.choices import refuse_unknown
from cfdb.errors import InvalidInput
from cfdb.ingest.column import Column, cell_text
from cfdb.ingest.names import ITEM_ROLES
from cfdb.ingest.numbers import read_numbers
from cfdb.ingest.options import ItemOptions, Source, spelled
from cfdb.ingest.sheet import HeaderSearch, Sheet
from cfdb.ingest.sources import opened
from cfdb.ingest.times import read_times
from cfdb.limits import MAX_RATING

_FLAGS: dict[str, bool | None] = {
    "": None,
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False),
}
_GUESSED_WITHOUT_HEADER = ("item", "title", "tags")


def read_items(source: Source, **options: Unpack[ItemOptions]) -> pa.Table:
    """The last row of each item, sorted by `item_id`, with the catalog columns that it has.

    An empty cell is null, except that empty tags are an empty list.
    """
    refuse_unknown(options, ItemOptions.__annotations__)
    with opened(source, options, HeaderSearch(ITEM_ROLES, options)) as sheet:
        found = sheet.find(ITEM_ROLES, options)
        if sheet.names is None and sheet.width > len(_GUESSED_WITHOUT_HEADER):
            found = {role: at for role, at in found.items() if options.get(role) is not None}
        if "item" not in found:
            raise InvalidInput(
                f"{sheet.origin} has no item column. {sheet.listing()} Choose it with "
                f"{spelled('item')}, or set {spelled('header_row')}, to 0 if there is none."
            )
        ids, indices = sheet.column(found.pop("item")).ids()
        last = np.zeros(len(ids), np.int64)
        np.maximum.at(last, indices, np.arange(len(indices)))
        roles = [role for role in ITEM_ROLES if role in found]
        fields = {role: _field(sheet, role, found[role], options).take(last) for role in roles}
        return pa.table({"item_id": ids, **fields})


def _field(sheet: Sheet, role: str, position: int, options: ItemOptions) -> pa.Array:
    column = sheet.column(position)
    remedy = f"Correct it, or set {spelled(role)} to another column, or to '' for none."
    match role:
        case "title":
            titles = column.storable_text()
            return pc.if_else(pc.equal(titles, ""), None, titles)
        case "tags":
            name = sheet.names[position] if sheet.names else ""
            return _tags(column, " " if name.endswith(":token_seq") else None)
        case "available":
            flags = pc.index_in(pc.utf8_lower(column.trimmed().cells), pa.array(list(_FLAGS)))
            column.refuse(pc.is_null(flags), f"is neither true nor false. {remedy}")
            return pa.array(list(_FLAGS.values())).take(flags)
        case "weight":
            weights = read_numbers(column, options.get("decimal"), remedy=remedy)
            bad = (weights < 0) | (weights > MAX_RATING)
            if not pa.types.is_floating(column.cells.type):  # There NaN is an empty cell.
                bad |= np.isnan(weights) & np.asarray(pc.not_equal(column.trimmed().cells, ""))
            column.refuse(bad, f"is not a weight from 0 to {MAX_RATING:g}. {remedy}")
            return pa.array(weights, from_pandas=True)
        case _:
            times = read_times(column, options.get("time_format"))
            return pa.array(times, pa.timestamp("us", "UTC"), from_pandas=True)


def _tags(column: Column, separator: str | None) -> pa.Array:
    distinct, codes = column.distinct()
    cells = distinct.storable_text().fill_null("").to_pylist()
    separator = separator or ("|" if any("|" in cell for cell in cells) else ",")
    lists = [_split(cell.strip(), separator) for cell in cells]
    has_nul = np.array([any("\0" in tag for tag in tags) for tags in lists])
    distinct.refuse(has_nul, "holds a NUL character. Remove it.")
    return pa.array(lists, pa.list_(pa.string())).take(codes)


def _split(cell: str, separator: str) -> list[str]:
    """Takes a list as JSON, Python or PostgreSQL writes it, or else separated text."""
    if cell.startswith("[") and cell.endswith("]"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return [tag for value in parse(cell) if (tag := cell_text(value)) is not None]
    if cell.startswith("{") and cell.endswith("}"):
        with suppress(csv.Error):
            return next(csv.reader([cell[1:-1]], escapechar="\\", skipinitialspace=True))
    return [tag for part in cell.split(separator) if (tag := part.strip())]
