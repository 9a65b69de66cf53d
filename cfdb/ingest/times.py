"""Cells as UTC times. A time that names no zone is taken as UTC."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from cfdb.errors import InvalidInput
from cfdb.ingest.column import Column, is_number, mask
from cfdb.ingest.options import spelled

Times = NDArray[np.datetime64]

_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3, "excel": 86_400e6}
_EXCEL_DAYS_BEFORE_1970 = 25_569
_YEAR_2200 = 7_258_118_400e6
# Numbers that are more likely a date than a count since 1970, with the format that reads them.
_LOOKALIKES = [
    (1900, 2100, "%Y"),
    (20_000, 80_000, "excel"),
    (1900_01_01, 2100_01_01, "%Y%m%d"),
    (1900_01_01_0000, 2100_01_01_0000, "%Y%m%d%H%M"),
]
_BLANKS = pa.array(["", "na", "n/a", "nan", "nat", "null", "none", "\\n"])
_DAY_AND_MONTH = r"^(\d\d?)[/.-](\d\d?)(?:[/.]\d\d|[/.-]\d{4})\b"
_FORMAT = spelled("time_format")


def read_times(column: Column, time_format: str | None) -> Times:
    """NaT stands for an empty cell."""
    if time_format and time_format not in _MICROSECONDS and "%" not in time_format:
        units = ", ".join(_MICROSECONDS)
        raise InvalidInput(f"{_FORMAT} is a pattern such as %d/%m/%Y, or one of {units}.")
    pattern = None if time_format in _MICROSECONDS else time_format
    if pa.types.is_timestamp(column.cells.type) or pa.types.is_date(column.cells.type):
        return np.asarray(column.cells.cast(pa.timestamp("us"), safe=False))
    if pa.types.is_duration(column.cells.type):
        column.refuse(pc.is_valid(column.cells), "is a duration, not a time. Drop the column.")
    if not pattern:
        if not is_number(column.cells):
            column = column.as_text()
        if (times := _read_uniform(column, time_format)) is not None:
            return times
    distinct, codes = column.distinct()
    text = distinct.trimmed().cells
    text = pc.if_else(pc.is_in(pc.utf8_lower(text), _BLANKS), None, text)
    distinct = Column(text, distinct.place)
    times = None if pattern else _read_uniform(distinct, time_format)
    if times is None:
        times = _read_dates(distinct, pattern)
    distinct.refuse(
        np.isnat(times) & mask(pc.is_valid(text)),
        f"is not a date or time. Correct it, or give its pattern in {_FORMAT}.",
    )
    return times[codes]


def _read_uniform(column: Column, unit: str | None) -> Times | None:
    """Read a column that is all numbers, or all ISO 8601 of one kind."""
    for kind in (pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            column.cells[:1].cast(kind, safe=False)  # A cast that fails still visits every cell.
            values = np.asarray(column.cells.cast(kind, safe=False))
            return _since_epoch(column, values, unit) if kind == pa.float64() else values
    return None


def _since_epoch(column: Column, numbers: NDArray[np.float64], unit: str | None) -> Times:
    least, most = np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=-np.inf)
    for low, high, reading in _LOOKALIKES:
        if not unit and low <= least <= most <= high:
            raise column.error(
                int(np.nanargmin(numbers)),
                f"could be a date or a count since 1970. Set {_FORMAT} to {reading}, s or ms.",
            )
    if unit == "excel":
        counts = np.round((numbers - _EXCEL_DAYS_BEFORE_1970) * _MICROSECONDS[unit], -3)
    elif unit or most < 1e11:
        counts = numbers * _MICROSECONDS[unit or "s"]
    else:
        units = np.array([_MICROSECONDS[name] for name in ("s", "ms", "us", "ns")])
        counts = numbers * units[np.searchsorted([1e11, 1e14, 1e17], numbers)]
    column.refuse(
        (counts > _YEAR_2200) | (counts < -_YEAR_2200),
        f"is not a plausible time. Correct it, or set {_FORMAT}.",
    )
    return np.rint(counts, out=counts).astype("datetime64[us]")


def _read_dates(column: Column, pattern: str | None) -> Times:
    text = pd.Series(column.cells.to_pylist(), dtype=object).fillna("")
    if pattern:
        return _parse(text, pattern)
    times = np.full(len(text), "NaT", "datetime64[us]")
    parts = text.str.extract(_DAY_AND_MONTH).astype(float).to_numpy()
    year_last = ~np.isnan(parts[:, 0])
    # The parser would complete "May" or "10:30" from today's date, and take 1700 for a year.
    spelled_out = text.str.contains(r"\b\d{4}[-/.]\d|\d{8}T|[^\W\d]{3}.*\b\d{4}\b").to_numpy()
    groups = [(year_last, _is_day_first(column, parts)), (spelled_out & ~year_last, False)]
    for rows, day_first in groups:
        if rows.any():
            first = text[rows].iloc[0]
            usual = None if day_first else guess_datetime_format(first)
            for form in [usual, "mixed"] if usual else ["mixed"]:
                unread = rows & np.isnat(times)
                times[unread] = _parse(text[unread], form, day_first)
    return times


def _is_day_first(column: Column, parts: NDArray[np.float64]) -> bool:
    day_first, month_first = (parts[:, 0] > 12).any(), (parts[:, 1] > 12).any()
    if day_first and month_first:
        column.refuse(parts[:, 1] > 12, "has the month first, and other rows the day. Use one.")
    if not day_first and not month_first:
        column.refuse(
            np.abs(parts[:, 0] - parts[:, 1]) > 0,
            f"could have the day or the month first. Set {_FORMAT}, such as %d/%m/%Y or %m/%d/%Y.",
        )
    return bool(day_first)


def _parse(text: "pd.Series[str]", form: str, day_first: bool = False) -> Times:
    try:
        times = pd.to_datetime(text, format=form, dayfirst=day_first, utc=True, errors="coerce")
    except ValueError as error:
        raise InvalidInput(f"{_FORMAT} is not a valid pattern: {error}.") from error
    return times.dt.tz_localize(None).to_numpy("datetime64[us]")
