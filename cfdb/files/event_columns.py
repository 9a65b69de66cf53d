"""Finds the columns of a log or an order export, and the kind of its events."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from cfdb.errors import InvalidInput
from cfdb.files import names
from cfdb.files.header import NUMBER
from cfdb.files.ids import Ids, read_ids, renamed
from cfdb.files.long import likely_role
from cfdb.files.options import spelled
from cfdb.files.sheet import Sheet, filled


def find_columns(sheet: Sheet) -> tuple[dict[str, int], str | None]:
    """The column of each role, and the kind of all rows if no column gives it."""
    options, kind = dict(sheet.options), sheet.options.get("kind")
    header = [names.plain(name) for name in sheet.names or []]
    is_constant = isinstance(kind, str) and not kind.isdecimal() and names.plain(kind) not in header
    if is_constant:
        options["kind"] = ""
    if "lineitemquantity" in header and "name" in header and options.get("basket") is None:
        options["basket"] = "name"  # Shopify's order number
    roles = dict(names.EVENT_ROLES)
    if "currency" in header:  # A value is then money.
        roles["value"] = [names.QUANTITY]
    found = replace(sheet, options=options).find(roles, most_unnamed=0)
    if kind is None and "kind" not in found:
        if (
            at := next((at for at in sheet.left(found) if _holds_kinds(sheet, at)), None)
        ) is not None:
            found["kind"] = at
    elif is_constant and kind:
        _refuse_other_kinds(sheet, found, kind)
    _place_by_cells(sheet, found)
    if options.get("user") != "" and ("basket" not in found or sheet.left(found)):
        sheet.require("user", found, f"If all rows are guests', set {spelled('user')} to ''.")
    sheet.require("item", found)
    if "kind" in found:
        return found, None
    if not kind and not is_order_export(sheet, found):
        remedy = (
            f"Set {spelled('kind')} to a column, or to the kind of all, such as view or purchase."
        )
        raise sheet.error("does not say what kind its events are", remedy)
    return found, kind or "purchase"


def is_order_export(sheet: Sheet, found: Mapping[str, int]) -> bool:
    if "kind" in found:
        return False
    if "basket" in found:
        signs = [names.ORDER, *[names.BASKET] * ("value" in found)]
        if names.is_among(sheet.name(found["basket"]), signs):
            return bool((gaps := ~filled(sheet.cells(found["basket"]))).sum() <= len(gaps) / 20)
    return bool(names.ranked(sheet.names or [], names.SIGNS_OF_ORDERS))


def _holds_kinds(sheet: Sheet, at: int) -> bool:
    if names.is_among(sheet.name(at), names.ORDER_STATUS):
        return False
    with suppress(pa.ArrowException, UnicodeError):  # Not every column can be text.
        cells = sheet.sample(at)
        return sum(bool(names.usual_kind(cell)) for cell in cells) > len(cells) / 2
    return False


def _refuse_other_kinds(sheet: Sheet, found: Mapping[str, int], kind: str) -> None:
    """Beside a column of kinds, a kind for all rows may be a mistyped column, or meant as a filter."""
    for _, at in names.ranked(sheet.names or [], names.EVENT_ROLES["kind"]):
        if at in sheet.left(found) and _holds_kinds(sheet, at):
            kinds = {names.usual_kind(cell) or cell for cell in [kind, *sheet.sample(at)]}
            if len(kinds) > 1:
                raise sheet.error(
                    f"has no column {kind!r}, and has other kinds in {sheet.name(at)!r}",
                    f"Omit {spelled('kind')}, or list that column in {spelled('ignore')}.",
                )


def _place_by_cells(sheet: Sheet, found: dict[str, int]) -> None:
    """Without a header, the user and the item come first, and the times are known by their look."""
    dated = [
        at
        for at in (
            sheet.left(found) if "at" not in found and sheet.options.get("at") is None else []
        )
        if not (sheet.names and names.is_beside_the_point(sheet.names[at]))
        and likely_role(sheet, at) == "at"
    ]
    if not sheet.names:
        for at, role in enumerate(("user", "item")):
            if sheet.options.get(role) is None and at in sheet.left(found) and at not in dated:
                found[role] = at
        if len(dated) == 1:
            found["at"] = dated.pop()
    if dated:
        raise InvalidInput(
            f"{sheet.origin}: column {sheet.name(dated[0])!r} may hold the times. "
            f"Choose it with {spelled('at')}, or set that to '' if there are none."
        )


def read_kinds(sheet: Sheet, at: int, defined: Collection[str]) -> tuple[Ids, Ids]:
    """As written, and by cfdb's names. A kind that the schema defines keeps its own."""
    chosen = sheet.options.get("kinds") or {}
    if not isinstance(chosen, Mapping):
        raise InvalidInput(f"{spelled('kinds')} maps cells to kinds, as in {{'4': 'purchase'}}.")
    meanings = {str(cell): kind for cell, kind in chosen.items()}
    column = sheet.column(at)
    written = read_ids(column, "a kind")
    is_export = list(sheet.names or []) == names.EVENT_COLUMNS
    for code, kind in enumerate(written.distinct.to_pylist()):
        if kind not in meanings and kind not in defined and not is_export:
            if NUMBER.fullmatch(kind):
                remedy = f"Say what it means with {spelled('kinds')}, such as {kind}=purchase."
                column.refuse(written.rows == code, f"is a code, not a kind. {remedy}")
            meanings[kind] = names.usual_kind(kind) or kind
    return written, renamed(written, meanings)
