"""Reads a catalog from a file or a DataFrame."""

import ast
import csv
import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cfdb.choices import refuse_unknown
from cfdb.files.column import Column, among, cell_text, mask
from cfdb.files.ids import read_ids
from cfdb.files.names import ITEM_ROLES, is_among
from cfdb.files.numbers import read_numbers
from cfdb.files.options import ItemOptions, Source, spelled
from cfdb.files.report import LoadReport
from cfdb.files.sheet import Sheet
from cfdb.files.sources import opened
from cfdb.files.times import read_times
from cfdb.limits import MAX_RATING

_FLAGS: dict[str, bool | None] = {
    "": None,
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False),
}
_SIGNS_OF_SHIPPING = [".*(price|height|width|length|depth|dimension|ship|unit|gram).*"]


class Catalog(NamedTuple):
    table: pa.Table  # sorted by `item_id`, with the columns that the source has
    report: LoadReport


def read_items(source: Source, **options: Unpack[ItemOptions]) -> Catalog:
    """Each field is the item's last filled cell, or null."""
    refuse_unknown(options, ItemOptions.__annotations__)
    with opened(source, ITEM_ROLES, options) as sheet:
        found = sheet.find(ITEM_ROLES, most_unnamed=3)
        sheet.require("item", found)
        ids, rows = read_ids(sheet.column(found["item"]))
        fields = {"item_id": ids}
        for role in (role for role in ITEM_ROLES if role in found and role != "item"):
            cells = _field(sheet, role, found)
            usable = np.flatnonzero(mask(pc.is_valid(cells)) & (rows >= 0))
            last = np.full(len(ids), -1)
            np.maximum.at(last, rows[usable], usable)
            fields[role] = cells.take(pa.array(last, mask=last < 0))
        return Catalog(pa.table(fields), sheet.report(len(rows), found))


def _field(sheet: Sheet, role: str, found: dict[str, int]) -> pa.Array:
    column = sheet.column(found[role])
    empty = among(column.trimmed().cells, ["", *column.missing])
    if role == "title":  # Spaces alone are a title, as export writes them.
        empty = among(titles := column.storable_text(), ["", *column.missing])
        return pc.if_else(empty, None, titles)
    column = replace(column, cells=pc.if_else(empty, None, column.cells))
    remedy = f"Correct it, or set {spelled(role)} to another column, or to '' for none."
    match role:
        case "tags":
            return _tags(column, spaced=sheet.name(found[role]).endswith(":token_seq"))
        case "available":
            flags = pc.index_in(pc.utf8_lower(column.trimmed().cells), pa.array(list(_FLAGS)))
            column.refuse(pc.is_null(flags), f"is neither true nor false. {remedy}")
            return pa.array(list(_FLAGS.values())).take(flags)
        case "weight":
            weights = read_numbers(column, {"": np.nan}, remedy)
            usable = (weights >= 0) & (weights <= MAX_RATING)
            column.refuse(~usable & ~empty, f"is not a weight from 0 to {MAX_RATING:g}. {remedy}")
            if usable.any() and sheet.options.get(role) is None:
                _refuse_shipping_weight(sheet, found, float(np.nanmedian(weights)))
            return pa.array(weights, from_pandas=True)
        case _:
            return pa.array(read_times(column), pa.timestamp("us", "UTC"), from_pandas=True)


def _refuse_shipping_weight(sheet: Sheet, found: dict[str, int], median: float) -> None:
    is_shop = any(is_among(sheet.name(at), _SIGNS_OF_SHIPPING) for at in sheet.left(found))
    if is_shop or (median > 10 and len(found) < len(ITEM_ROLES)):  # An export has every role.
        raise sheet.error(
            "has a weight that may be for shipping",
            f"If so, set {spelled('weight')} to ''. To weigh the items by it, to its name.",
        )


def _tags(column: Column, *, spaced: bool) -> pa.Array:
    distinct, codes = column.distinct()
    cells = distinct.storable_text().to_pylist()
    # Where bars separate tags, a comma is part of one. A stray bar does not decide that.
    bars, commas = (np.array([mark in cell for cell in cells])[codes].sum() for mark in "|,")
    separators = " " if spaced else "[|,]" if commas > 4 * bars else "[|]"
    lists = [_split(cell.strip(), separators) if cell else None for cell in cells]
    has_nul = np.array([any("\0" in tag for tag in tags or []) for tags in lists])
    distinct.refuse(has_nul, "holds a NUL character. Remove it.")
    return pa.array(lists, pa.list_(pa.string())).take(codes)


def _split(cell: str, separators: str) -> list[str]:
    """Takes a list as JSON, Python or PostgreSQL writes it, or else separated text."""
    if cell.startswith("[") and cell.endswith("]"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return [tag for value in parse(cell) if (tag := cell_text(value)) is not None]
    if cell.startswith("{") and cell.endswith("}"):
        with suppress(csv.Error):
            return next(csv.reader([cell[1:-1]], escapechar="\\", skipinitialspace=True))
    return [tag for part in re.split(separators, cell) if (tag := part.strip())]
