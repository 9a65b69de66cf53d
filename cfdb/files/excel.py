"""Excel workbooks, in and out."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils.escape import unescape

from cfdb.errors import InvalidInput
from cfdb.files.column import cell_text, from_objects
from cfdb.files.header import HEAD_ROWS, HeaderSearch
from cfdb.files.options import spelled
from cfdb.files.packing import check_expansion
from cfdb.files.sheet import Sheet, from_grid

MAX_ROWS = 1_048_576
_MAX_CELL_CHARACTERS = 32_767
_BLANK_COLUMNS = 100  # Up to this many keep their place, so that positions are as shown.
# What XML cannot hold, what looks like an escape, and outer spaces, which reading would drop.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})|^\s|\s\Z")


def read_excel(origin: str, data: bytes, search: HeaderSearch) -> Sheet:
    try:
        parts = ZipFile(BytesIO(data)).infolist()
        check_expansion(origin, len(data), sum(part.file_size for part in parts))
        book = openpyxl.load_workbook(BytesIO(data), read_only=True, data_only=True)
        sheet = _choose(origin, book, search.options.get("sheet"))
        # Only the filled cells, since a stray one far away makes the grid enormous.
        cells: defaultdict[int, dict[int, str]] = defaultdict(dict)
        for cell in chain.from_iterable(sheet.iter_rows()):
            if cell.value is not None:
                cells[cell.column][cell.row] = _text(cell)
    except (BadZipFile, KeyError, ParseError) as error:
        raise InvalidInput(f"{origin} is not a workbook ({error}). Save it as .xlsx.") from error
    near = range(1, min(max(cells), len(cells) + _BLANK_COLUMNS))
    grid = [cells[at] for at in sorted({*cells, *near})]
    head = [[each.get(row, "") for each in grid] for row in range(1, HEAD_ROWS + 1)]
    header_row = search.locate(head)
    rows = sorted({row for each in grid for row in each if row > header_row})
    columns = [from_objects(each.get(row, "") for row in rows) for each in grid]
    return from_grid(origin, head, header_row, columns, search.options, rows)


def _choose(origin: str, book: Any, name: str | None) -> Any:
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    filled = [
        sheet.title
        for sheet in book.worksheets
        if any(value is not None for row in sheet.values for value in row)
    ]
    if not filled:
        raise InvalidInput(f"{origin} is empty. Check that it was saved completely.")
    if len(chosen := [title for title in filled if name in (None, title)]) != 1:
        raise InvalidInput(f"{origin} has the sheets {filled}. Choose one with {spelled('sheet')}.")
    return book[chosen[0]]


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
