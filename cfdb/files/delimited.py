"""CSV and its relatives, parsed by Arrow with every cell kept as text."""

import csv
import re
from collections import Counter
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from cfdb.errors import InvalidInput
from cfdb.files.header import HEAD_ROWS, HeaderSearch
from cfdb.files.options import spelled
from cfdb.files.sheet import Sheet, from_grid

# Parsers take one byte, so a longer delimiter such as :: is replaced by this one.
_STAND_IN = "\x1f"
_QUOTED = r'"(?:[^"]|"")*"'


def read_delimited(origin: str, data: bytes, search: HeaderSearch) -> Sheet:
    """`data` is UTF-8 and ends in a line break."""
    lines = [line[0].decode() for line in islice(re.finditer(rb".*?(\r\n?|\n)", data), HEAD_ROWS)]
    stated = search.options.get("delimiter")
    delimiter = mark = "\t" if stated in ("\\t", "tab") else stated or _delimiter(lines[:20])
    if len(delimiter.encode()) > 1:
        data, mark = data.replace(delimiter.encode(), _STAND_IN.encode()), _STAND_IN
    text, ends = pa.scalar(data, pa.large_binary()), rf"\x{ord(mark):02x}\r\n"
    quoted = b'"' in data and mark != _STAND_IN and _uses_quotes(origin, text, ends, mark)
    if b" " in data and mark != " " and _has(text, rf"\A | [{ends}]|[{ends}] "):
        cell = f"{_QUOTED}|[^{ends}]*?" if quoted else f"[^{ends}]*?"
        text = pc.replace_substring_regex(text, f" *({cell}) *([{ends}])", r"\1\2")
    head, last_lines = _split(lines, delimiter, quoted)
    if not any(map(any, head)):
        raise InvalidInput(f"{origin} does not begin with a table. Check the file.")
    header_row = search.locate(head)
    width = max(len(head[header_row - 1]), 1) if header_row else _usual_width(head)[1]
    columns = _parse(origin, text, mark, quoted, width, last_lines[header_row])
    options = {**search.options, "delimiter": mark}
    numbers = np.arange(header_row + 1, header_row + 1 + len(columns[0]))
    return from_grid(origin, head, header_row, columns, options, numbers)


def _split(lines: list[str], delimiter: str, quoted: bool) -> tuple[list[list[str]], list[int]]:
    """The rows of these lines, and how many lines the first 0, 1, 2... of them take."""
    marked = (line.replace(delimiter, _STAND_IN) for line in lines)
    quote = '"' if quoted else None
    reader = csv.reader(marked, delimiter=_STAND_IN, quotechar=quote, skipinitialspace=True)
    rows, last_lines = [], [0]
    with suppress(csv.Error):  # A cell too long for a header ends the head.
        for row in reader:
            rows.append([cell.strip(" ").replace(_STAND_IN, delimiter) for cell in row])
            last_lines.append(reader.line_num)
    return rows, last_lines


def _usual_width(rows: list[list[str]]) -> tuple[float, int]:
    """What share of the rows have the commonest width above 1, and that width."""
    widths = Counter(len(row) for row in rows if any(row))
    shares = [(count / widths.total(), width) for width, count in widths.items() if width > 1]
    return max(shares, default=(0, 1))


def _delimiter(lines: list[str]) -> str:
    """The delimiter that splits most of the lines alike."""
    fits = {each: _usual_width(_split(lines, each, True)[0]) for each in ("\t", "::", *";,| ")}
    spaces, best = fits.pop(" "), max(fits, key=fits.__getitem__)
    return best if fits[best][0] >= 1 / 3 else " " if spaces[0] == 1 else ","


def _has(text: pa.Scalar, pattern: str) -> bool:
    return bool(pc.match_substring_regex(text, pattern).as_py())


def _uses_quotes(origin: str, text: pa.Scalar, ends: str, delimiter: str) -> bool:
    """Parsers pass over a stray quote by dropping it, or by swallowing the rows that follow."""
    cells = rf'\A(?: *(?:{_QUOTED} *|[^" {ends}][^{ends}]*)?[{ends}])*'
    # Tab-separated files often have no quoting: "Weird Al" Yankovic.
    if (is_sound := _has(text, cells + r"\z")) or delimiter == "\t":
        return is_sound
    rest = pc.replace_substring_regex(text, cells, "", max_replacements=1).as_py()
    line = len((text.as_py()[: -len(rest)] + b".").splitlines())
    raise InvalidInput(
        f"{origin}, line {line}: the quote in {rest[:40].decode(errors='replace')!r} does not "
        'enclose its cell. Quote the whole cell, and write a quote inside it as "".'
    )


def _parse(
    origin: str, text: pa.Scalar, delimiter: str, quoted: bool, width: int, skip: int
) -> list[pa.ChunkedArray]:
    names = [str(position) for position in range(width)]
    # Only a single thread knows row numbers.
    reading = ReadOptions(use_threads=False, skip_rows=skip, column_names=names)
    reading.block_size = min(max(4 << 20, width << 12), 1 << 30)
    parsing = ParseOptions(
        delimiter=delimiter,
        quote_char='"' if quoted else False,
        newlines_in_values=quoted,
        ignore_empty_lines=False,
        invalid_row_handler=lambda row: (
            "error" if row.text.strip(delimiter + " \t\x1a") else "skip"
        ),
    )
    as_text = ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    try:
        return list(read_csv(text.as_buffer(), reading, parsing, as_text).columns)
    except pa.ArrowInvalid as error:
        remedy = f"Correct the row, or set {spelled('delimiter')} or {spelled('header_row')}."
        cause = str(error).replace("CSV parse error: Row #", "row ")
        raise InvalidInput(f"{origin}, {cause}. {remedy}") from None
