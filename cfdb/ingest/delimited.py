"""CSV and its relatives, parsed by Arrow with every cell kept as text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cfdb.errors import InvalidInput
from cfdb.ingest.options import spelled
from cfdb.ingest.sheet import HEAD_ROWS, HeaderSearch, Sheet, from_grid

# Parsers take one byte, so a longer delimiter such as :: is replaced by this one.
_STAND_IN = "\x1f"
_DELIMITERS = ("\t", "::", ";", ",", "|")
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")
_QUOTED = r'"(?:[^"]|"")*"'


def read_delimited(origin: str, text: bytes, delimiter: str | None, search: HeaderSearch) -> Sheet:
    """`text` is UTF-8 and ends in a line break."""
    delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter or _delimiter(text)
    if len(delimiter.encode()) > 1:
        text, delimiter = text.replace(delimiter.encode(), _STAND_IN.encode()), _STAND_IN
    quoted = delimiter != _STAND_IN and _uses_quotes(origin, text, delimiter)
    text = _without_padding(text, delimiter, quoted)
    records = list(islice(_records(text, delimiter, quoted), HEAD_ROWS))
    head = [cells for cells, _ in records]
    if not any(map(any, head)):
        raise InvalidInput(f"{origin} does not begin with a table. Check the file.")
    header_row = search.locate(head)
    header, start = records[header_row - 1] if header_row else (None, 0)
    width = max(len(header or []), 1 if header else _usual_width(head)[1])
    body = pa.py_buffer(text)[start:]
    parser = _Parser(origin, delimiter, quoted, width, header_row)
    columns = parser.parse(body) if body.size else [pa.chunked_array([], pa.string())] * width
    return from_grid(origin, header, columns, header_row + 1, delimiter)


def _records(text: bytes, delimiter: str, quoted: bool) -> Iterator[tuple[list[str], int]]:
    """Each row's cells, and the offset at which the row ends."""
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in _LINE.finditer(text):
            end = line.end()
            yield line[0].decode()

    quote = '"' if quoted else None
    try:
        for cells in csv.reader(
            lines(), delimiter=delimiter, quotechar=quote, skipinitialspace=True
        ):
            yield cells, end
    except csv.Error:  # A cell too long for a header ends the head.
        return


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows have the commonest width above 1, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and any(row))
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _delimiter(text: bytes) -> str:
    """The delimiter that splits most of the first rows alike."""

    def agreement(delimiter: str) -> tuple[float, int]:
        start = b"".join(line[0] for line in islice(_LINE.finditer(text), 20))
        start = start.replace(delimiter.encode(), _STAND_IN.encode())
        rows = [cells for cells, _ in _records(start, _STAND_IN, True) if any(cells)]
        count, width = _usual_width(rows)
        return count / max(len(rows), 1), width

    best = max(_DELIMITERS, key=agreement)
    if agreement(best)[0] >= 1 / 3:
        return best
    return " " if agreement(" ")[0] == 1 else ","


def _as_cell(text: bytes) -> pa.Array:
    """The whole text as one Arrow value, without a copy, for Arrow's linear-time patterns."""
    offsets = pa.py_buffer(np.array([0, len(text)], np.int64))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(text)])


def _uses_quotes(origin: str, text: bytes, delimiter: str) -> bool:
    """Parsers pass over a stray quote by dropping it, or by swallowing the rows that follow."""
    if b'"' not in text:
        return False
    ends = rf"\x{ord(delimiter):02x}\r\n"
    cells = rf'\A(?: *(?:{_QUOTED} *|[^" {ends}][^{ends}]*)?[{ends}])*'
    if pc.match_substring_regex(_as_cell(text), cells + r"\z")[0].as_py():
        return True
    if delimiter == "\t":  # Tab-separated files often have no quoting: "Weird Al" Yankovic.
        return False
    rest = pc.replace_substring_regex(_as_cell(text), cells, "", max_replacements=1)[0].as_py()
    line = len((text[: len(text) - len(rest)] + b".").splitlines())
    raise InvalidInput(
        f"{origin}, line {line}: the quote in {rest[:40].decode(errors='replace')!r} does not "
        'enclose its cell. Quote the whole cell, and write a quote inside it as "".'
    )


def _without_padding(text: bytes, delimiter: str, quoted: bool) -> bytes:
    """Drop the spaces around cells. Those inside quotes belong to the cell."""
    if delimiter == " " or b" " not in text:
        return text
    ends = rf"\x{ord(delimiter):02x}\r\n"
    if not pc.match_substring_regex(_as_cell(text), rf"\A | [{ends}]|[{ends}] ")[0].as_py():
        return text
    cell = f"{_QUOTED}|[^{ends}]*?" if quoted else f"[^{ends}]*?"
    trimmed = pc.replace_substring_regex(_as_cell(text), f" *({cell}) *([{ends}])", r"\1\2")
    return bytes(trimmed[0].as_py())


class _Parser:
    def __init__(self, origin: str, delimiter: str, quoted: bool, width: int, rows_above: int):
        self.origin, self.delimiter, self.quoted = origin, delimiter, quoted
        self.width, self.rows_above = width, rows_above
        self.ragged: pyarrow.csv.InvalidRow | None = None

    def parse(self, body: pa.Buffer, threads: bool = True) -> list[pa.ChunkedArray]:
        names = [str(position) for position in range(self.width)]
        block_size = min(max(4 << 20, self.width << 12), 1 << 30)
        try:
            table = pyarrow.csv.read_csv(
                body,
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=threads, block_size=block_size
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    quote_char='"' if self.quoted else False,
                    newlines_in_values=self.quoted,
                    ignore_empty_lines=False,
                    invalid_row_handler=None if threads else self._on_ragged,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            if threads:  # Only a single thread knows row numbers.
                return self.parse(body, threads=False)
            if self.ragged is None:
                raise
            row = self.ragged
            raise InvalidInput(
                f"{self.origin}, row {self.rows_above + row.number}: {row.text[:60]!r} has "
                f"{row.actual_columns} cells where {self.width} are expected. Correct the row, "
                f"or set {spelled('delimiter')} or {spelled('header_row')}."
            ) from None
        return list(table.columns)

    def _on_ragged(self, row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(self.delimiter + " \t\x1a"):
            return "skip"
        self.ragged = row
        return "error"
