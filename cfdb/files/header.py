"""Tells a header from the titles above it and the data below it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cfdb.errors import InvalidInput
from cfdb.files.column import BLANKS
from cfdb.files.names import Roles, is_among
from cfdb.files.options import Options, is_matrix, listed, spelled

HEAD_ROWS = 100
NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")
# What stands in the corner of a matrix, whose other headings may all be numbers.
_CORNERS = {"", "id", "name"}


@dataclass(frozen=True)
class HeaderSearch:
    roles: Roles
    options: Options

    def locate(self, head: Sequence[Sequence[str]]) -> int:
        """The header's row, counted from 1, or 0 if there is none."""
        if (stated := self.options.get("header_row")) is not None:
            if not isinstance(stated, int) or not 0 <= stated <= len(head):
                raise InvalidInput(f"{spelled('header_row')} is from 0 to {len(head)} here.")
            return stated
        matrix = is_matrix(self.options)
        # A matrix's corner may be empty.
        filled = [sum(bool(cell.strip()) for cell in row[matrix:]) for row in head]
        first = next((at for at, count in enumerate(filled) if count > max(filled) / 2), 0)
        if matrix:
            # Ratings in its corner or above it show that the row need not be a header.
            gaps = [*BLANKS, *map(str, listed(self.options, "missing"))]
            rated = [all(self._is_value(cell) or cell in gaps for cell in row) for row in head]
            above = any(rated[at] and any(head[at]) for at in range(first))
            unsure = rated[first] and (any(head[first][:1]) or above)
        else:
            for at, row in enumerate(head):
                if self._roles_named(row) >= 2:
                    return at + 1
                if filled[at] == max(filled) > 2 and self._is_data(row):
                    break
            if self._is_data(head[first]):
                return 0
            by_position = any(str(self.options.get(role)).isdecimal() for role in self.roles)
            is_telling = self._roles_named(head[first]) or any(map(self._is_data, head))
            unsure = by_position and not is_telling
        if unsure:
            raise InvalidInput(
                f"Row {first + 1} could be a header or data: {head[first][:5]}. "
                f"Set {spelled('header_row')} to {first + 1}, or to 0 if it is data."
            )
        return first + 1

    def _roles_named(self, row: Sequence[str]) -> int:
        return sum(
            any(is_among(cell, patterns) or cell == self.options.get(role) for cell in row if cell)
            for role, patterns in self.roles.items()
        )

    def _is_value(self, cell: str) -> bool:
        words = self.options.get("values")
        return bool(NUMBER.fullmatch(cell)) or (isinstance(words, Mapping) and cell in words)

    def _is_data(self, row: Sequence[str]) -> bool:
        text = [cell for cell in row if not self._is_value(cell)]
        return (
            len(text) < len(row) and not self._roles_named(text) and row[0].lower() not in _CORNERS
        )
