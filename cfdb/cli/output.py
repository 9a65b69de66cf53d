"""Tables for people; JSON and CSV for programs."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cfdb.files.guard import guard_cell

if TYPE_CHECKING:
    import pandas as pd


class Style(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


Format = Annotated[Style, typer.Option("--format", help="How to print the result.")]

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Users' text must not move the cursor or recolor the terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def _plain(value: Any) -> Any:
    if isinstance(value, timedelta):
        return round(value.total_seconds(), 3)
    return None if value != value else value  # NaN is not JSON.


def _for_people(value: Any) -> str:
    if isinstance(value, timedelta):
        return str(timedelta(seconds=round(value.total_seconds())))
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    if isinstance(value, dict):
        value = [f"{name}={each}" for name, each in value.items()]
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    return "" if value is None else printable(str(value))


def _show_json(value: Any) -> None:
    print(json.dumps(value, default=str))


def show_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]], style: Style) -> None:
    if style == Style.json:
        _show_json([dict(zip(columns, map(_plain, row), strict=True)) for row in rows])
    elif style == Style.csv:
        writer = csv.writer(sys.stdout)
        writer.writerow(columns)
        for row in rows:
            cells = [guard_cell(cell) if isinstance(cell, str) else _plain(cell) for cell in row]
            if sys.stdout.isatty():
                cells = [printable(cell) if isinstance(cell, str) else cell for cell in cells]
            writer.writerow(cells)
    else:
        from rich.cells import cell_len, set_cell_size

        lines = [list(columns), *([_for_people(cell) for cell in row] for row in rows)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            print("  ".join(map(set_cell_size, line, widths)).rstrip())


def show_frame(frame: "pd.DataFrame", style: Style) -> None:
    show_rows(list(frame.columns), frame.astype(object).itertuples(index=False), style)


def show_record(record: Mapping[str, Any], style: Style) -> None:
    if style == Style.json:
        _show_json({name: _plain(value) for name, value in record.items()})
    elif style == Style.csv:
        cells = [json.dumps(v) if isinstance(v, dict | list) else v for v in record.values()]
        show_rows(list(record), [cells], style)
    else:
        width = max(map(len, record))
        for name, value in record.items():
            print(f"{name:<{width}}  {_for_people(value)}".rstrip())
