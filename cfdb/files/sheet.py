"""A source as columns, and how the column for each role is found."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cfdb.errors import InvalidInput
from cfdb.files.column import BLANKS, Column, as_text, mask
from cfdb.files.names import Patterns, Roles, plain, ranked
from cfdb.files.options import Options, is_matrix, listed, spelled
from cfdb.files.report import LoadReport

SAMPLE_ROWS = 100
TOTALS = {"Total", "Totals", "TOTAL", "Grand Total", "Sum", "Average"}


@dataclass(frozen=True)
class Sheet:
    origin: str
    names: Sequence[str] | None  # None without a header
    width: int
    cells: Callable[[int], pa.ChunkedArray]
    options: Options
    row_numbers: Any = range(1, 2**62)
    passed_over: int = 0  # rows that are not blank, yet no part of the table
    index: Any = None  # of a DataFrame

    def column(self, at: int) -> Column:
        return Column(self.cells(at), lambda row: self.place(row, at), self.options)

    def sample(self, at: int) -> list[str]:
        """The first cells of a column that hold a value, as text."""
        column = self.column(at)
        text = as_text(column.cells.filter(filled(column.cells))[:SAMPLE_ROWS]).to_pylist()
        blanks = {*BLANKS, *column.missing}
        return [cell for cell in text if cell not in blanks]

    def name(self, at: int) -> str:
        return self.names[at] if self.names and self.names[at] else str(at + 1)

    def place(self, row: int, at: int) -> str:
        return f"{self.origin}, row {self.row_numbers[row]}, column {self.name(at)!r}"

    def error(self, problem: str, remedy: str) -> InvalidInput:
        listing = f"It has {self.width} columns and no header"
        if self.names is not None:
            more = ", ..." if self.width > 10 else ""
            listing = f"Its columns are {', '.join(map(repr, self.names[:10]))}{more}"
        return InvalidInput(f"{self.origin} {problem}. {listing}. {remedy}")

    def left(self, used: Mapping[str, int]) -> list[int]:
        """The positions that have no role, and that the caller has not chosen to ignore."""
        ignored = {self.chosen("ignore", each) for each in listed(self.options, "ignore")}
        return sorted(set(range(self.width)) - ignored - set(used.values()))

    def report(self, rows: int, used: Mapping[str, int], also: Sequence[int] = ()) -> LoadReport:
        """Of a load that has stored nothing yet."""
        unused = sorted(set(range(self.width)) - {*used.values(), *also})
        left = [self.name(at) for at in unused if self.names is None or self._is_column(at)]
        read = rows + self.passed_over
        return LoadReport(read, 0, 0, read, 0, {r: self.name(at) for r, at in used.items()}, left)

    def find(self, roles: Roles, most_unnamed: int) -> dict[str, int]:
        """Each role's column: as chosen, else by name, else, among few enough, by order."""
        chosen = {role: self.options[role] for role in roles if self.options.get(role) is not None}
        found = {role: self.chosen(role, choice) for role, choice in chosen.items() if choice != ""}
        if len(set(found.values())) < len(found):
            raise InvalidInput(f"One column is chosen twice among {', '.join(found)}. Change one.")
        for usual, role in enumerate(roles):
            if role not in chosen and (self.names or self.width <= most_unnamed):
                free = self.left(found)
                at = self._named(role, roles[role], free) if self.names else usual
                if at is not None and at in free:
                    found[role] = at
        return found

    def require(self, role: str, found: Mapping[str, int], hint: str = "") -> None:
        if role not in found:
            raise self.error(
                f"has no {role} column",
                f"Choose it with {spelled(role)}, or set {spelled('header_row')}, to 0 if there "
                f"is none. {hint}".strip(),
            )

    def chosen(self, role: str, choice: object) -> int:
        for form in (str, plain):
            names = [form(name) for name in self.names or []]
            if isinstance(choice, str) and names.count(form(choice)) == 1:
                return names.index(form(choice))
        if str(choice).isdecimal() and 1 <= int(str(choice)) <= self.width:
            return int(str(choice)) - 1
        remedy = f"Set {spelled(role)} to a name, or to a position counted from 1."
        raise self.error(f"has no single column {choice!r}", remedy)

    def _named(self, role: str, patterns: Patterns, free: list[int]) -> int | None:
        matches = [(rank, at) for rank, at in ranked(self.names or [], patterns) if at in free]
        if len(matches) > 1:  # An empty column gives way to a filled one.
            matches = [each for each in matches if filled(self.cells(each[1])).any()] or matches[:1]
        if len(matches) > 1 and matches[0][0] == matches[1][0]:
            problem = f"has a choice of columns {matches[0][1] + 1} and {matches[1][1] + 1}"
            raise self.error(problem, f"Choose one with {spelled(role)}.")
        return matches[0][1] if matches else None

    def _is_column(self, at: int) -> bool:
        return bool((self.names and self.names[at]) or filled(self.cells(at)).any())


def from_grid(
    origin: str,
    head: Sequence[Sequence[str]],
    header_row: int,
    columns: list[pa.ChunkedArray],
    options: Options,
    numbers: Any,
) -> Sheet:
    """A sheet of the text columns below the header, less what lies around the table.
    `numbers` are those of the columns' rows in the source."""
    names = [*(head[header_row - 1] if header_row else []), *[""] * len(columns)][: len(columns)]
    options = {**options, "header_row": header_row}
    if is_matrix(options) and not header_row:  # Positions may stand for ids, so all of them stay.
        return Sheet(origin, None, len(columns), columns.__getitem__, options, numbers)
    passed_over = 0
    if not filled(columns[0]).all() or pc.any(pc.equal(columns[0], names[0])).as_py():
        broad = [row for row in head[max(header_row - 1, 0) :] if sum(map(bool, row)) > 1]
        edge = max((at + 1 for row in broad for at, cell in enumerate(row) if cell), default=None)
        # Files that were joined repeat their header.
        is_header = reduce(np.logical_and, map(mask, map(pc.equal, columns, names)))
        rows = np.flatnonzero(reduce(np.logical_or, map(filled, columns[:edge])) & ~is_header)
        passed_over = int(reduce(np.logical_or, map(filled, columns)).sum()) - len(rows)
        columns, numbers = [cells.take(rows) for cells in columns], np.take(numbers, rows)
    used = [at for at, cells in enumerate(columns) if names[at] or filled(cells).any()] or [0]
    columns, names = columns[used[0] : used[-1] + 1], names[used[0] : used[-1] + 1]
    header = names if header_row else None
    sheet = Sheet(origin, header, len(names), columns.__getitem__, options, numbers, passed_over)
    if header_row and len(columns[0]) > 1:
        last = [cells[-1].as_py() for cells in columns]
        if last[0] in TOTALS and not any(re.search(r"\d:\d\d", cell) for cell in last):
            problem = "looks like a row of totals. Remove it, or move it up if it is data."
            raise sheet.column(0).error(len(columns[0]) - 1, problem)
    return sheet


def filled(cells: pa.ChunkedArray) -> np.ndarray:
    return mask(pc.not_equal(cells, "") if cells.type == pa.string() else pc.is_valid(cells))
