"""Reads a log or an order export into checked events, in the order of the source."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Unpack

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cfdb.choices import refuse_unknown
from cfdb.files import names
from cfdb.files.column import BLANKS, Column, among, is_number
from cfdb.files.event_columns import find_columns, is_order_export, read_kinds
from cfdb.files.ids import Ids, first_in_group, given_ids, read_ids
from cfdb.files.numbers import read_numbers
from cfdb.files.options import EventOptions, Source, spelled
from cfdb.files.report import EventReport
from cfdb.files.sheet import Sheet
from cfdb.files.sources import opened
from cfdb.files.times import Times, read_times
from cfdb.limits import MAX_RATING

Flags = NDArray[np.bool_]

_NOT_SET = "(not set)"  # Google Analytics' empty cell
_NOT_BOUGHT = "(wc)?(cancell?ed|voided|refunded|returned|failed|expired|trash|(checkout)?draft)"


@dataclass
class Events:
    ids: dict[str, Ids]  # by the table's column
    values: NDArray[np.float64]
    times: Times  # NaT where a row has none
    report: EventReport


def read_events(
    source: Source, defined_kinds: Collection[str] = (), **options: Unpack[EventOptions]
) -> Events:
    refuse_unknown(options, EventOptions.__annotations__)
    with opened(source, names.EVENT_ROLES, options) as sheet:
        found, kind = find_columns(sheet)
        size = len(sheet.cells(found["item"]))
        if kind is None:
            written, kinds = read_kinds(sheet, found["kind"], defined_kinds)
        else:
            kind = kind if kind in defined_kinds else names.usual_kind(kind) or kind
            only = given_ids([kind], lambda _: spelled("kind"))
            written = kinds = Ids(only.distinct, np.zeros(size, np.int32))
        # WooCommerce's guests are customer 0.
        is_shop = bool(names.ranked(sheet.names or [], names.SIGNS_OF_WOOCOMMERCE))
        missing = sheet.column(found["item"]).missing
        ids = {
            "user_id": _ids(sheet, found.get("user"), size, [*missing, *["0"] * is_shop]),
            "item_id": _ids(sheet, found["item"], size),
            "kind": kinds,
            "basket_id": _ids(sheet, found.get("basket"), size, missing),
            "event_id": _ids(sheet, found.get("event_id"), size),
        }
        values = _values(sheet, found["value"], kinds) if "value" in found else np.ones(size)
        times = np.full(size, "NaT", "datetime64[us]")
        if "at" in found:
            times = read_times(sheet.column(found["at"]))
        skips = {"no item": _itemless(sheet.column(found["item"]), ids["item_id"], written)}
        skips["no kind"] = kinds.rows < 0
        if is_order_export(sheet, found):
            # Some exports give an order's own fields on its first line only.
            baskets, users = ids["basket_id"].rows, ids["user_id"]
            ids["user_id"] = users._replace(
                rows=users.rows[first_in_group(baskets, users.rows >= 0)]
            )
            times = times[first_in_group(baskets, ~np.isnat(times))]
            cancelled = _cancelled(sheet, found, size)
            skips["cancelled"] = cancelled[first_in_group(baskets, cancelled)] & (values > 0)
        if "event_id" in found:
            skips["repeated event_id"] = _repeats(sheet.column(found["event_id"]), ids)
        report = EventReport(**vars(sheet.report(size, found)))
    events = _without(Events(ids, values, times, report), skips)
    _identify_untimed(events)
    return events


def _ids(sheet: Sheet, at: int | None, size: int, blanks: Collection[str] = ()) -> Ids:
    """A row may have none."""
    if at is None:
        return Ids(pa.array([], pa.string()), np.full(size, -1, np.int32))
    column = sheet.column(at)
    if not column.options.get("literal_ids") and (blanks or not is_number(column.cells)):
        is_blank = among(
            column.trimmed().cells, ["", _NOT_SET, *blanks, *(f"{b}.0" for b in blanks)]
        )
        column = replace(column, cells=pc.if_else(is_blank, None, column.cells))
    return read_ids(replace(column, options={**column.options, "missing": [*column.missing, ""]}))


def _values(sheet: Sheet, at: int, kinds: Ids) -> NDArray[np.float64]:
    column = sheet.column(at)
    remedy = f"Correct it, or set {spelled('value')} to another column, or to '' for none."
    values = read_numbers(
        column, dict.fromkeys([*BLANKS, _NOT_SET, *column.missing], np.nan), remedy
    )
    column.refuse(abs(values) > MAX_RATING, f"is beyond the limit of {MAX_RATING:g}. {remedy}")
    column.refuse((abs(values) < 1e-100) & (values != 0), "is too small to compute with. Write 0.")
    unstated = np.isnan(values)
    if names.is_among(sheet.name(at), [names.QUANTITY]):  # Logs give a view the quantity 0.
        is_counted = np.append(among(kinds.distinct, ["cart", "purchase", "return"]), False)
        unstated |= (values == 0) & ~is_counted[kinds.rows]
    return np.where(unstated, 1.0, values)


def _itemless(column: Column, items: Ids, kinds: Ids) -> Flags:
    """Some kinds, such as session_start, are never about an item. Elsewhere a gap is an error."""
    absent: Flags = items.rows < 0
    if absent.any() and "" not in column.missing:
        is_needed = np.isin(kinds.rows, kinds.rows[~absent]) | absent.all()
        column.refuse(
            absent & is_needed & ~among(column.trimmed().cells, [_NOT_SET, *column.missing]),
            f"is not an id. To skip and count such rows, set {spelled('missing')} to ''. "
            f"Or choose another column with {spelled('item')}.",
        )
    return absent


def _cancelled(sheet: Sheet, found: dict[str, int], size: int) -> Flags:
    """Marks the lines of orders that came to nothing, and notes the columns that say so."""
    cancelled = np.zeros(size, bool)
    for at in sheet.left(found):
        if names.is_among(name := sheet.name(at), names.ORDER_STATUS):
            distinct, codes = sheet.column(at).distinct()
            cells = distinct.trimmed().cells.to_pylist()
            if names.plain(name).endswith("at"):
                cancelled |= ~np.isin(cells, BLANKS)[codes]
            else:
                cancelled |= np.array([names.is_among(c, [_NOT_BOUGHT]) for c in cells], bool)[
                    codes
                ]
            found[names.plain(name)] = at
    return cancelled


def _repeats(column: Column, ids: dict[str, Ids]) -> Flags:
    given = ids["event_id"].rows
    first = first_in_group(given)
    column.refuse(
        np.any([each.rows != each.rows[first] for each in ids.values()], axis=0),
        f"is also the id of a different event. Correct it, or set {spelled('event_id')} to ''.",
    )
    return np.asarray(first != np.arange(len(given)))


def _without(events: Events, skips: dict[str, Flags]) -> Events:
    kept = np.ones(len(events.values), bool)
    reasons = {"beside the table": events.report.read - len(kept)}
    for reason, rows in skips.items():
        reasons[reason] = int((kept & rows).sum())
        kept &= ~rows
    ids = {name: Ids(each.distinct, each.rows[kept]) for name, each in events.ids.items()}
    kinds = ids["kind"]
    counts = np.bincount(kinds.rows, minlength=len(kinds.distinct)).tolist()
    report = replace(
        events.report,
        skipped_for=dict(+Counter(reasons)),
        kinds=dict(+Counter(dict(zip(kinds.distinct.to_pylist(), counts, strict=True)))),
        guests=int((ids["user_id"].rows < 0).sum()),
    )
    return Events(ids, events.values[kept], events.times[kept], report)


def _identify_untimed(events: Events) -> None:
    """A row with no time or id gets an id from its cells and from how many equal rows precede it.
    So a later load knows it, and no trace of it outlives the event. Stored ids depend on this sum."""
    given = events.ids["event_id"]
    rows = np.flatnonzero(np.isnat(events.times) & (given.rows < 0))
    if not len(rows):
        return
    codes, values = pd.factorize(events.values[rows])
    keys = _hashes("value", values.tolist())[codes]
    for name in ("user_id", "item_id", "kind", "basket_id"):
        ids = events.ids[name]
        keys += _hashes(name, [*ids.distinct.to_pylist(), ""])[ids.rows[rows]]
    keys += pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy(np.uint64)
    made = pc.binary_join_element_wise("untimed", pa.array(keys).cast(pa.string()), "-")
    given.rows[rows] = len(given.distinct) + np.arange(len(rows))
    events.ids["event_id"] = Ids(pa.concat_arrays([given.distinct, made]), given.rows)


def _hashes(name: str, cells: Collection[object]) -> NDArray[np.uint64]:
    digests = (blake2b(f"{name} {cell}".encode(), digest_size=8).digest() for cell in cells)
    return np.frombuffer(b"".join(digests), "<u8")
