"""Finds the ratings in a long table or in a utility matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cfdb.errors import InvalidInput
from cfdb.ingest import names
from cfdb.ingest.column import Column, as_text, from_objects, is_number
from cfdb.ingest.options import spelled
from cfdb.ingest.rating_cells import FOR_COUNTS, RatingReader
from cfdb.ingest.sheet import Sheet
from cfdb.ingest.sources import FRAME
from cfdb.ingest.times import Times, read_times

_FOR_MATRIX = f"For a utility matrix, set {spelled('layout')} to users-by-items or items-by-users."
_EPOCH_SECONDS_IN_1973 = 10**8


@dataclass
class Rows:
    """In the source's order, repeats included. A NaN value is a row that is not rated."""

    user_ids: pa.Array
    users: NDArray[np.int32]
    item_ids: pa.Array
    items: NDArray[np.int32]
    values: NDArray[np.float64]
    times: Times | None = None


def read_long(sheet: Sheet, roles: names.Roles, reader: RatingReader) -> Rows:
    options = reader.options
    found = sheet.find(roles, options)
    if sheet.names is None and sheet.width > len(roles):
        found = {role: at for role, at in found.items() if options.get(role) is not None}
    for role in ("user", "item") if reader.implicit else ("user", "item", "rating"):
        if role not in found:
            other = FOR_COUNTS if role == "rating" else _FOR_MATRIX
            raise InvalidInput(
                f"{sheet.origin} has no {role} column. {sheet.listing()} Choose it with "
                f"{spelled(role)}, or set {spelled('header_row')}, to 0 if there is none. {other}"
            )
    if sheet.names and not reader.implicit and options.get("rating") is None:
        name = sheet.names[found["rating"]]
        if names.is_among(name, names.COUNT):
            raise InvalidInput(
                f"{sheet.origin}: column {name!r} looks like counts, not ratings. {FOR_COUNTS} "
                f"For ratings, choose the column with {spelled('rating')}."
            )
    user_ids, users = sheet.column(found["user"]).ids()
    item_ids, items = sheet.column(found["item"]).ids()
    rows = Rows(user_ids, users, item_ids, items, np.broadcast_to(1.0, len(users)))
    if "rating" in found:
        rows.values = reader.read(sheet.column(found["rating"]), is_matrix=False)
    if "at" in found:
        rows.times = read_times(sheet.column(found["at"]), options.get("time_format"))
    if sheet.names is None and len(users):
        _check_guessed_order(sheet, found, rows, reader)
    return rows


def _check_guessed_order(
    sheet: Sheet, found: dict[str, int], rows: Rows, reader: RatingReader
) -> None:
    """Without a header, times and values can each sit where the other is expected."""
    choose = f"Give each column's position, as in {spelled('rating')} and {spelled('at')}."
    guessed = {role for role in found if reader.options.get(role) is None}
    if "rating" in guessed and rows.values.min() > _EPOCH_SECONDS_IN_1973:
        raise sheet.column(found["rating"]).error(0, f"looks like a time. {choose}")
    if "at" in guessed and rows.times is not None and not reader.options.get("time_format"):
        early = rows.times < np.datetime64(_EPOCH_SECONDS_IN_1973, "s")
        if early.all():
            raise sheet.column(found["at"]).error(0, f"is no likely time. {choose} {_FOR_MATRIX}")


def read_matrix(sheet: Sheet, reader: RatingReader, *, users_down: bool) -> Rows:
    if not sheet.names or sheet.width < 2:
        raise InvalidInput(
            f"{sheet.origin} is not a utility matrix, which has ids in its header and in its "
            f"first column. {sheet.listing()} Check {spelled('layout')} and {spelled('delimiter')}."
        )
    header = sheet.names
    id_position = _id_position(sheet, header, reader, users_down)
    # An unnamed first column, if not the ids, is the row number that pandas and R write.
    positions = [at for at in range(sheet.width) if at != id_position and (at or header[at])]
    labels = Column(
        from_objects(header[at] for at in positions),
        lambda index: f"{sheet.origin}, header, column {positions[index] + 1}",
        sheet.delimiter,
    )
    remedy = f"Give each column its own id, or set {spelled('header_row')}."
    labels.refuse(np.array([not header[at] for at in positions]), f"is not an id. {remedy}")
    across_ids, across = labels.ids()
    labels.refuse(np.bincount(across)[across] > 1, f"heads two columns. {remedy}")
    down_ids, down = sheet.column(id_position).ids()
    height = len(down)
    cells = Column(
        _stacked([sheet.cells(at) for at in positions]),
        lambda index: sheet.place(index % height, positions[index // height]),
        sheet.delimiter,
    )
    values = reader.read(cells, is_matrix=True)
    rated = np.flatnonzero(values > 0 if reader.implicit else ~np.isnan(values))
    sides = [(down_ids, down[rated % height]), (across_ids, across[rated // height])]
    users, items = sides if users_down else sides[::-1]
    return Rows(*users, *items, values[rated])


def _id_position(
    sheet: Sheet, header: Sequence[str], reader: RatingReader, users_down: bool
) -> int:
    role, other = ("user", "item") if users_down else ("item", "user")
    if choice := reader.options.get("user" if users_down else "item"):
        return sheet.chosen(role, choice)

    def named(role: str, position: int) -> bool:
        return names.is_among(header[position], names.RATING_ROLES[role])

    # Away from the corner only the plainest names count, since a film can be called "Player".
    plainest = names.RATING_ROLES[role][:3]
    marked = (at for at, name in enumerate(header) if names.is_among(name, plainest))
    position = 0 if named(role, 0) else next(marked, 0)
    choose = f"Change {spelled('layout')}, or choose the column of {role}s with {spelled(role)}."
    is_long = all(any(named(side, at) for at in range(sheet.width)) for side in (role, other))
    if named(other, position) or (is_long and sheet.width <= 10):
        raise InvalidInput(
            f"{sheet.origin} does not have a row a {role}. {sheet.listing()} {choose}"
        )
    if header[position] and not named(role, position):
        cells = sheet.cells(position)
        has_repeats = len(cells.unique()) < len(cells)
        if has_repeats or (sheet.origin == FRAME and is_number(cells)):
            raise InvalidInput(
                f"{sheet.origin}: column {header[position]!r} could hold ids or ratings. Name the "
                f"column or index of ids '{role}', or choose it with {spelled(role)}."
            )
    return position


def _stacked(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    if all(cells.type in (pa.int64(), pa.float64(), pa.bool_()) for cells in columns):
        columns = [cells.cast(pa.float64(), safe=False) for cells in columns]
    elif len({cells.type for cells in columns}) > 1:
        columns = [as_text(cells) for cells in columns]
    return pa.chunked_array([chunk for cells in columns for chunk in cells.chunks], columns[0].type)
