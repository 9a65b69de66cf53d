"""Finds the ratings in a utility matrix."""

import numpy as np
import pyarrow as pa

from cfdb.files.column import Column, as_text, is_number
from cfdb.files.header import NUMBER
from cfdb.files.ids import Ids, given_ids, read_ids
from cfdb.files.long import Ratings
from cfdb.files.names import RATING_ROLES, is_among
from cfdb.files.options import spelled
from cfdb.files.rating_cells import Scale, read_values
from cfdb.files.sheet import SAMPLE_ROWS, TOTALS, Sheet, filled


def read_matrix(sheet: Sheet, implicit: bool, scale: Scale, *, users_down: bool) -> Ratings:
    role, other = ("user", "item") if users_down else ("item", "user")
    found = {} if (at := _id_position(sheet, role, other)) is None else {role: at}
    # An unnamed first column, if not the ids, is the row number that pandas and R write.
    positions = [at for at in sheet.left(found) if at or not sheet.names or sheet.names[0]]
    positions = [at for at in positions if not _describes_rows(sheet, at)] or positions
    if not positions:
        remedy = f"Check {spelled('layout')} and {spelled('delimiter')}."
        raise sheet.error("is not a utility matrix", remedy)
    height = len(sheet.cells(0))
    if found:
        down = read_ids(sheet.column(found[role]))
    else:
        numbers = np.asarray(sheet.row_numbers[:height]) - (sheet.options.get("header_row") or 0)
        down = given_ids(numbers if sheet.index is None else sheet.index, str)
    across = _header_ids(sheet, positions)
    cells = Column(
        _stacked([sheet.cells(at) for at in positions]),
        lambda index: sheet.place(index % height, positions[index // height]),
        sheet.options,
    )
    values = read_values(cells, implicit, scale)
    rated = np.flatnonzero(abs(values) > 0 if implicit else ~np.isnan(values))
    down = down._replace(rows=down.rows[rated % height])
    across = across._replace(rows=across.rows[rated // height])
    users, items = (down, across) if users_down else (across, down)
    return Ratings(users, items, values[rated], None, sheet.report(len(rated), found, positions))


def _id_position(sheet: Sheet, role: str, other: str) -> int | None:
    if (choice := sheet.options.get(role)) is not None:
        return None if choice == "" else sheet.chosen(role, choice)
    if not sheet.width or (sheet.names is None and sheet.index is not None):
        return None

    def named(role: str, at: int) -> bool:
        # Away from the corner only the plainest names count, since a film can be called "Player".
        return is_among(sheet.name(at), RATING_ROLES[role][: 3 if at else None])

    position = next((at for at in range(sheet.width) if named(role, at)), 0)
    is_long = named(role, position) and any(named(other, at) for at in range(sheet.width))
    if named(other, position) or (is_long and sheet.width <= 10):
        remedy = (
            f"Change {spelled('layout')}, or choose the column of {role}s with {spelled(role)}."
        )
        raise sheet.error(f"does not have a row a {role}", remedy)
    if named(role, position) or (sheet.names and not sheet.names[position]):
        return position
    cells = sheet.cells(position)
    has_repeats = len(cells.unique()) < len(cells)
    is_numeric = all(map(NUMBER.fullmatch, sheet.sample(position)))
    if not sheet.names and is_numeric and has_repeats:
        return None
    if has_repeats or (is_numeric and (sheet.index is not None or not sheet.names)):
        raise sheet.error(
            f"has a column {sheet.name(position)!r} that could hold ids or ratings",
            f"Choose the column of ids with {spelled(role)}, or set that to '' to number the rows.",
        )
    return position


def _describes_rows(sheet: Sheet, at: int) -> bool:
    """Whether a column describes the rows, as a title does, instead of rating them."""
    if is_among(sheet.name(at), ["age|year|price|zip(code)?"]):
        return True
    cells = sheet.cells(at)[:SAMPLE_ROWS]
    if is_number(cells) or filled(cells).sum() <= len(cells) / 2:
        return False
    known = sheet.options.get("values") or {}
    words = [cell for cell in sheet.sample(at) if cell not in known and not NUMBER.fullmatch(cell)]
    words = [cell for cell in words if any(map(str.isalpha, cell))]
    # Where words are ratings, one that repeats may be a rating that `values` lacks.
    return len(set(words) if known else words) > len(cells) / 2


def _header_ids(sheet: Sheet, positions: list[int]) -> Ids:
    def place(index: int) -> str:
        return f"{sheet.origin}, header, column {positions[index] + 1}"

    if not sheet.names:  # A DataFrame has labels of its own, which count from 0.
        return given_ids(range(1, len(positions) + 1) if sheet.index is None else positions, place)
    names = [sheet.names[at] for at in positions]
    labels = Column(pa.chunked_array([names]), place, {})
    remedy = f"Correct it, or set {spelled('ignore')}, or {spelled('header_row')}, to 0 if none."
    labels.refuse(np.array(names) == "", f"is not an id. {remedy}")
    if names[-1] in TOTALS:
        raise labels.error(len(names) - 1, f"looks like a column of totals. {remedy}")
    ids = given_ids(names, place, delimiter=sheet.options.get("delimiter"))
    labels.refuse(np.bincount(ids.rows)[ids.rows] > 1, f"heads two columns. {remedy}")
    return ids


def _stacked(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    if all(cells.type in (pa.int64(), pa.float64(), pa.bool_()) for cells in columns):
        columns = [cells.cast(pa.float64(), safe=False) for cells in columns]
    elif len({cells.type for cells in columns}) > 1:
        columns = [as_text(cells) for cells in columns]
    return pa.chunked_array([chunk for cells in columns for chunk in cells.chunks], columns[0].type)
