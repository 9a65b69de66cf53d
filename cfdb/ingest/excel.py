"""Excel workbooks, in and out."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils.escape import unescape

from cfdb.errors import InvalidInput
from cfdb.ingest.column import cell_text, from_objects
from cfdb.ingest.options import spelled
from cfdb.ingest.sheet import HEAD_ROWS, HeaderSearch, Sheet, from_grid

MAX_ROWS = 1_048_576
_MAX_CELL_CHARACTERS = 32_767
# What XML cannot hold, what looks like an escape, and outer spaces, which reading would drop.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})|^\s|\s\Z")


def read_excel(path: Path, name: str | None, search: HeaderSearch) -> Sheet:
    try:
        with path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            rows = [[_text(cell) for cell in row] for row in _choose(path, book, name).iter_rows()]
    except (BadZipFile, KeyError, ParseError) as error:
        raise InvalidInput(f"{path} is not a workbook ({error}). Save it as .xlsx.") from error
    header_row = search.locate(rows[:HEAD_ROWS])
    header = rows[header_row - 1] if header_row else None
    padded = zip_longest(header or [""], *rows[header_row:], fillvalue="")
    return from_grid(str(path), header, [from_objects(each[1:]) for each in padded], header_row + 1)


def _choose(path: Path, book: Any, name: str | None) -> Any:
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    filled = {
        sheet.title: sheet
        for sheet in book.worksheets
        if any(value is not None for row in sheet.values for value in row)
    }
    if not filled:
        raise InvalidInput(f"{path} is empty. Check that it was saved completely.")
    if name is None and len(filled) == 1:
        (name,) = filled
    if name not in filled:
        titles = ", ".join(map(repr, filled))
        raise InvalidInput(f"{path} has the sheets {titles}. Choose one with {spelled('sheet')}.")
    return filled[name]


def _text(cell: Any) -> str:
    text = cell_text(cell.value) or ""
    if isinstance(cell.value, str):
        return str(unescape(text.strip()))
    if text.isdecimal() and set(cell.number_format) == {"0"}:  # 7, shown as 007
        return text.zfill(len(cell.number_format))
    return text


def write_excel(rows: Iterable[Sequence[object]], path: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    try:
        for row in rows:
            sheet.append([_cell(sheet, value) for value in row])
    finally:
        book.save(path)  # Also removes the library's scratch file.


def _cell(sheet: Any, value: object) -> Any:
    cell = WriteOnlyCell(sheet)
    if isinstance(value, str):
        text = _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        if len(text) > _MAX_CELL_CHARACTERS:
            raise InvalidInput(f"{value[:40]!r}... is too long for Excel. Use CSV or Parquet.")
        cell.value, cell.data_type = text, "s"  # Never a formula.
    elif isinstance(value, float):
        cell.value, cell.data_type = cell_text(value), "n"  # The library would keep 16 digits.
    else:
        cell.value = value
    return cell
