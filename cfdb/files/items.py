"""Reads a catalog from a file or a DataFrame."""

import ast
import csv
import html
import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cfdb.choices import refuse_unknown
from cfdb.files.attributes import as_json, holds_objects, read_attribute, read_objects
from cfdb.files.column import Column, among, cell_text, from_objects, mask
from cfdb.files.ids import first_in_group, read_ids
from cfdb.files.names import ATTRIBUTES, ITEM_ROLES, is_among, plain, ranked
from cfdb.files.numbers import read_numbers
from cfdb.files.options import ItemOptions, Source, listed, spelled
from cfdb.files.report import LoadReport
from cfdb.files.sheet import Sheet, filled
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
    # Sorted by `item_id`, with the columns that the source has. The JSON in `attributes` replaces
    # what is stored, and that in `named` is added to it.
    table: pa.Table
    report: LoadReport


def read_items(source: Source, **options: Unpack[ItemOptions]) -> Catalog:
    """Each field is the item's last filled cell, or null."""
    refuse_unknown(options, ItemOptions.__annotations__)
    with opened(source, ITEM_ROLES, options) as sheet:
        found, tags, named = _find_columns(sheet)
        column, products = sheet.column(found["item"]), None
        handles = ranked(sheet.names or [], ["handle"])
        if handles and is_among(sheet.name(found["item"]), ["variantsku"]):
            # Shopify describes a product on its first variant's row, and gives images rows too.
            column = _with_handles(column, sheet.column(handles[0][1]))
            products = read_ids(sheet.column(handles[0][1])).rows
        ids, rows = read_ids(column)

        def by_item(cells: pa.Array) -> pa.Array:
            if products is not None:
                cells = cells.take(first_in_group(products, mask(pc.is_valid(cells))))
            usable = np.flatnonzero(mask(pc.is_valid(cells)) & (rows >= 0))
            last = np.full(len(ids), -1)
            np.maximum.at(last, rows[usable], usable)
            return cells.take(pa.array(last, mask=last < 0))

        fields = {"item_id": ids}
        for role in (role for role in ITEM_ROLES if role in found and role != "item"):
            fields[role] = by_item(_field(sheet, role, found))
        if len(tags) > 1:
            parts = [by_item(_field(sheet, "tags", {"tags": at})).to_pylist() for at in tags]
            fields["tags"] = pa.array(map(_joined, *parts), pa.list_(pa.string()))
        if named:
            objects: list[dict[str, object]] = [{} for _ in ids]
            for name, at in named.items():
                cells = by_item(as_json(read_attribute(sheet.column(at)))).to_pylist()
                for each, cell in zip(objects, cells, strict=True):
                    each |= {name: json.loads(cell)} if cell else {}
            fields["named"] = as_json([each or None for each in objects])
        report = sheet.report(len(rows), found, [*tags, *named.values()])
        for role, several in ("tags", tags[1:]), ("attributes", named.values()):
            used = [*filter(None, [report.columns_used.get(role)]), *map(sheet.name, several)]
            report.columns_used.update({role: ", ".join(used)} if used else {})
        return Catalog(pa.table(fields), report)


def _find_columns(sheet: Sheet) -> tuple[dict[str, int], list[int], dict[str, int]]:
    """The column of each role, all columns of tags, and that of each named attribute."""
    options, header = sheet.options, sheet.names or []
    several = {
        role: "" for role in ("tags", "attributes") if header or options.get(role) is not None
    }
    found = replace(sheet, options={**options, **several}).find(ITEM_ROLES, most_unnamed=3)
    sheet.require("item", found)

    def columns(role: str) -> list[int]:
        if options.get(role) is None:
            return [at for _, at in ranked(header, ITEM_ROLES[role]) if at in sheet.left(found)]
        return [sheet.chosen(role, each) for each in listed(options, role) if each != ""]

    if tags := columns("tags"):
        found["tags"] = tags[0]
    named = {}
    for at in columns("attributes"):
        is_json = plain(sheet.name(at)) == "attributes" or holds_objects(sheet.sample(at))
        if is_json and "attributes" not in found:
            found["attributes"] = at
        else:
            named[sheet.name(at)] = at
    if options.get("attributes") is None:
        for name, patterns in ATTRIBUTES.items():
            usual = [at for _, at in ranked(header, patterns) if at in sheet.left(found)]
            if usual := [at for at in usual if filled(sheet.cells(at)).any()]:
                named[name] = usual[0]
    return found, tags, named


def _with_handles(skus: Column, handles: Column) -> Column:
    """A row without a SKU is about its product's first variant, or else the product itself."""
    text = skus.trimmed().cells
    text = text.take(first_in_group(read_ids(handles).rows, filled(text)))
    return replace(skus, cells=pc.if_else(filled(text), text, handles.trimmed().cells))


def _joined(*lists: list[str] | None) -> list[str] | None:
    if all(tags is None for tags in lists):
        return None
    return list(dict.fromkeys(tag for tags in lists for tag in tags or []))


def _field(sheet: Sheet, role: str, found: dict[str, int]) -> pa.Array:
    column = sheet.column(found[role])
    empty = among(column.trimmed().cells, ["", *column.missing])
    if role in ("title", "description"):  # Spaces alone are a title, as export writes them.
        text = column.storable_text()
        if "html" in plain(sheet.name(found[role])):
            bare = pc.replace_substring_regex(text, "<[^<>]*>", " ").to_pylist()
            text = from_objects(" ".join(html.unescape(cell).split()) for cell in bare)
        return pc.if_else(among(text, ["", *column.missing]), None, text)
    column = replace(column, cells=pc.if_else(empty, None, column.cells))
    remedy = f"Correct it, or set {spelled(role)} to another column, or to '' for none."
    match role:
        case "tags":
            return _tags(column, spaced=sheet.name(found[role]).endswith(":token_seq"))
        case "attributes":
            return as_json(read_objects(column))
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
    is_export = found.keys() >= {"title", "tags", "available", "created_at"}
    if is_shop or (median > 10 and not is_export):
        raise sheet.error(
            "has a weight that may be for shipping",
            f"If so, set {spelled('weight')} to ''. If it is for similarity=agreement, to its name. "
            "It never moves items up a list, as boost does.",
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
