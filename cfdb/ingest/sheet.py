"""A source as columns, and how its header and the column for each role are found."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cfdb.errors import InvalidInput
from cfdb.ingest.column import Column, mask
from cfdb.ingest.names import Groups, Roles, is_among, plain
from cfdb.ingest.options import spelled

HEAD_ROWS = 100
_TOTALS = {"Total", "Totals", "TOTAL", "Grand Total", "Sum", "Average"}
# What stands in the corner of a matrix, whose other headings may all be numbers.
_CORNERS = {"", "id", "name"}
_TIME_OF_DAY = re.compile(r"\d:\d\d")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Sheet:
    origin: str
    names: Sequence[str] | None  # None without a header
    width: int
    cells: Callable[[int], pa.ChunkedArray]
    row_number: Callable[[int], int] = lambda index: index + 1
    delimiter: str | None = None

    def column(self, position: int) -> Column:
        return Column(self.cells(position), lambda row: self.place(row, position), self.delimiter)

    def place(self, row: int, position: int) -> str:
        name = repr(self.names[position]) if self.names and self.names[position] else position + 1
        return f"{self.origin}, row {self.row_number(row)}, column {name}"

    def listing(self) -> str:
        if self.names is None:
            return f"It has {self.width} columns and no header."
        more = ", ..." if self.width > 10 else ""
        return f"Its columns are {', '.join(map(repr, self.names[:10]))}{more}."

    def find(self, roles: Roles, options: Mapping[str, object]) -> dict[str, int]:
        """The position of each role's column: as chosen, else by name, else by order."""
        chosen = {role: options[role] for role in roles if options.get(role) is not None}
        found = {role: self.chosen(role, choice) for role, choice in chosen.items() if choice != ""}
        if len(set(found.values())) < len(found):
            raise InvalidInput(f"One column is chosen twice among {', '.join(found)}. Change one.")
        for usual, role in enumerate(roles):
            if role not in chosen:
                free = set(range(self.width)) - set(found.values())
                position = usual if self.names is None else self._named(role, roles[role], free)
                if position is not None and position in free:
                    found[role] = position
        return found

    def chosen(self, role: str, choice: object) -> int:
        names = self.names or []
        for form in (str, plain):
            matches = [at for at, name in enumerate(names) if form(name) == form(str(choice))]
            if len(matches) == 1 and isinstance(choice, str):
                return matches[0]
        if str(choice).isdecimal() and 1 <= int(str(choice)) <= self.width:
            return int(str(choice)) - 1
        raise InvalidInput(
            f"{self.origin} has no single column {choice!r}. {self.listing()} "
            f"Set {spelled(role)} to a name, or to a position counted from 1."
        )

    def _named(self, role: str, groups: Groups, free: set[int]) -> int | None:
        names = [plain(name) for name in self.names or []]
        for group in groups:
            matches = [position for position in sorted(free) if names[position] in group]
            if len(matches) > 1:
                raise InvalidInput(
                    f"{self.origin}: columns {matches[0] + 1} and {matches[1] + 1} could both be "
                    f"meant. {self.listing()} Choose one with {spelled(role)}."
                )
            if matches:
                return matches[0]
        return None


@dataclass(frozen=True)
class HeaderSearch:
    """Tells a header from the titles above it and the data below it."""

    roles: Roles
    options: Mapping[str, object]
    is_matrix: bool = False

    def locate(self, head: Sequence[Sequence[str]]) -> int:
        """The header's row, counted from 1, or 0 if there is none."""
        if (stated := self.options.get("header_row")) is not None:
            if not isinstance(stated, int) or not 0 <= stated <= len(head):
                raise InvalidInput(f"{spelled('header_row')} is from 0 to {len(head)} here.")
            return stated
        filled = [{at for at, cell in enumerate(row) if cell.strip()} for row in head]
        if self.is_matrix:  # Its corner may be empty.
            return _first_broad([row - {0} for row in filled]) + 1
        width = max(map(len, filled))
        for at, row in enumerate(head):
            if self._roles_named(row) >= 2:
                return at + 1
            if len(filled[at]) == width > 2 and self._is_data(row):
                break
        first = _first_broad(filled)
        if self._is_data(head[first]):
            return 0
        by_position = any(str(self.options.get(role)).isdecimal() for role in self.roles)
        if by_position and not (self._roles_named(head[first]) or any(map(self._is_data, head))):
            raise InvalidInput(
                f"Row {first + 1} could be a header or data: {head[first][:5]}. "
                f"Set {spelled('header_row')} to {first + 1}, or to 0 if it is data."
            )
        return first + 1

    def _roles_named(self, row: Sequence[str]) -> int:
        return sum(
            any(is_among(cell, groups) or cell == self.options.get(role) != "" for cell in row)
            for role, groups in self.roles.items()
        )

    def _is_data(self, row: Sequence[str]) -> bool:
        words = self.options.get("values")
        words = words if isinstance(words, Mapping) else {}
        text = [cell for cell in row if not (_NUMBER.fullmatch(cell) or cell in words)]
        return (
            len(text) < len(row) and not self._roles_named(text) and row[0].lower() not in _CORNERS
        )


def _first_broad(filled: list[set[int]]) -> int:
    """The first row that fills over half as many cells as the fullest."""
    most = max(map(len, filled))
    return next((at for at, row in enumerate(filled) if len(row) > most / 2), 0)


def from_grid(
    origin: str,
    header: Sequence[str] | None,
    columns: list[pa.ChunkedArray],
    first_row: int,
    delimiter: str | None = None,
) -> Sheet:
    """A sheet of text columns, less its blank rows and the unnamed blank columns at its sides."""
    names = [*(header or []), *[""] * len(columns)][: len(columns)]
    used = [at for at, cells in enumerate(columns) if names[at] or _filled(cells).any()] or [0]
    columns, names = columns[used[0] : used[-1] + 1], names[used[0] : used[-1] + 1]
    rows: Sequence[int] | np.ndarray = range(len(columns[0]))
    if not _filled(columns[0]).all():
        kept = reduce(np.logical_or, map(_filled, columns))
        rows = np.flatnonzero(kept)
        columns = [cells.filter(kept) for cells in columns]
    sheet = Sheet(
        origin,
        None if header is None else names,
        len(columns),
        columns.__getitem__,
        lambda index: first_row + int(rows[index]),
        delimiter,
    )
    if header and len(rows) > 1 and _is_totals([cells[-1].as_py() for cells in columns]):
        problem = "looks like a row of totals. Remove it, or move it up if it is data."
        raise sheet.column(0).error(len(rows) - 1, problem)
    return sheet


def _is_totals(row: list[str]) -> bool:
    return row[0] in _TOTALS and not any(_TIME_OF_DAY.search(cell) for cell in row)


def _filled(cells: pa.ChunkedArray) -> np.ndarray:
    return mask(pc.not_equal(cells, ""))
