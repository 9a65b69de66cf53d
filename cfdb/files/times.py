"""Cells as UTC times. A time that names no zone is taken as UTC."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from cfdb.errors import InvalidInput
from cfdb.files.column import BLANKS, Column, among, as_text, is_number, mask
from cfdb.files.numbers import mostly
from cfdb.files.options import spelled
from cfdb.limits import FIRST_TIME, LAST_TIME

Times = NDArray[np.datetime64]

_FIRST, _LAST = (np.datetime64(limit[:10], "us") for limit in (FIRST_TIME, LAST_TIME))
_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3, "excel": 86_400e6}
_EXCEL_DAYS_BEFORE_1970 = 25_569
# Numbers that are more likely a date than a count since 1970, by the format that reads them.
_LOOKALIKES = {
    "%Y": (1900, 2100),
    "excel": (20_000, 80_000),
    "%Y%m%d": (1900e4, 2101e4),
    "%Y%m%d%H%M": (1900e8, 2101e8),
    "%Y%m%d%H%M%S": (1900e10, 2101e10),
}
_DAY_AND_MONTH = r"^(\d\d?)[/.-](\d\d?)(?:[/.]\d\d|[/.-]\d{4})\b"
# pandas would complete "May" or "10:30" from today's date, and take 1700 for a year.
_WHOLE_DATE = _DAY_AND_MONTH + r"|\b\d{4}[-/.]\d|\d{8}T|\pL{3}.*\b\d{4}\b"
_FORMAT = spelled("time_format")


def read_times(column: Column) -> Times:
    """NaT stands for an empty cell."""
    form = column.options.get("time_format")
    if form and form not in _MICROSECONDS and "%" not in form:
        units = ", ".join(_MICROSECONDS)
        raise InvalidInput(f"{_FORMAT} is a pattern such as %d/%m/%Y, or one of {units}.")
    if pa.types.is_duration(column.cells.type):
        column.refuse(pc.is_valid(column.cells), "is a duration, not a time. Drop the column.")
    if pa.types.is_timestamp(column.cells.type) or pa.types.is_date(column.cells.type):
        times = np.asarray(column.cells.cast(pa.timestamp("us"), safe=False))
    elif (uniform := _read_uniform(column, form)) is not None:
        times = uniform
    else:
        distinct, codes = column.distinct()
        text = distinct.trimmed().cells
        blank = among(pc.utf8_lower(text), [cell.lower() for cell in BLANKS + column.missing])
        distinct = replace(distinct, cells=pc.if_else(blank, None, text))
        uniform = _read_uniform(distinct, form)
        times = _read_dates(distinct, form) if uniform is None else uniform
        problem = f"is not a date or time. Correct it, or give its pattern in {_FORMAT}."
        distinct.refuse(np.isnat(times) & ~blank, problem)
        times = times[codes]
    problem = f"is not a time in the years 1 to 9999. Correct it, or set {_FORMAT}."
    column.refuse((times < _FIRST) | (times > _LAST), problem)
    return times


def _read_uniform(column: Column, unit: str | None) -> Times | None:
    """Arrow reads a column that is all numbers, or all ISO 8601 of one kind."""
    cells = column.cells if is_number(column.cells) else as_text(column.cells)
    if len(cells) and str(cells[0].as_py()).endswith(" UTC"):  # as BigQuery writes them
        cells = pc.replace_substring(cells, " UTC", "Z")
    kinds = [pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")]
    for kind in [] if "%" in (unit or "") else kinds:
        with suppress(pa.ArrowInvalid):
            cells[:1].cast(kind, safe=False)  # A cast that fails still visits every cell.
            values = np.asarray(cells.cast(kind, safe=False))
            return _since_epoch(column, values, unit) if kind == pa.float64() else values
    return None


def _since_epoch(column: Column, numbers: NDArray[np.float64], unit: str | None) -> Times:
    if unit == "excel":
        counts = np.round((numbers - _EXCEL_DAYS_BEFORE_1970) * _MICROSECONDS[unit], -3)
    elif unit:
        counts = numbers * _MICROSECONDS[unit]
    else:
        sample = numbers[:: len(numbers) // 10_000 + 1]
        sample = sample[sample > 0]
        for form, (low, high) in _LOOKALIKES.items():
            if mostly((low <= sample) & (sample <= high)):
                problem = (
                    f"could be a date or a count since 1970. Set {_FORMAT} to {form}, s or ms."
                )
                column.refuse((low <= numbers) & (numbers <= high), problem)
        # Each number's own size gives its unit.
        counts = numbers * 1e6
        for size in (1e11, 1e14, 1e17):
            counts[numbers > size] /= 1e3
    return np.rint(counts.clip(-1e18, 1e18, out=counts), out=counts).astype("datetime64[us]")


def _read_dates(column: Column, form: str | None) -> Times:
    """pandas reads the rest: by the first date's pattern, which is quick, and then one by one."""
    text = pd.Series(column.cells.to_pylist(), dtype=object).fillna("")
    if form and "%" in form:
        return _parse(text, form)
    times = np.full(len(text), "NaT", "datetime64[us]")
    parts = text.str.extract(_DAY_AND_MONTH).astype(float).to_numpy()
    day_first = ~np.isnan(parts[:, 0]) & _is_day_first(column, *parts.T)
    times[day_first] = _parse(text[day_first], "mixed", day_first=True)
    rest = mask(pc.match_substring_regex(column.cells, _WHOLE_DATE)) & ~day_first
    for pattern in (guess_datetime_format(next(iter(text[rest]), "")), "mixed"):
        unread = rest & np.isnat(times)
        times[unread] = _parse(text[unread], pattern or "mixed")
    return times


def _is_day_first(column: Column, first: NDArray[np.float64], second: NDArray[np.float64]) -> bool:
    if (first > 12).any():
        column.refuse(second > 12, "has the month first, and other rows the day. Use one.")
    elif not (second > 12).any():
        column.refuse(
            np.abs(first - second) > 0,
            f"could have the day or the month first. Set {_FORMAT}, such as %d/%m/%Y or %m/%d/%Y.",
        )
    return bool((first > 12).any())


def _parse(text: "pd.Series[str]", form: str, day_first: bool = False) -> Times:
    try:
        times = pd.to_datetime(text, format=form, dayfirst=day_first, utc=True, errors="coerce")
    except ValueError as error:
        raise InvalidInput(f"{_FORMAT} is not a valid pattern: {error}.") from error
    return times.dt.tz_localize(None).to_numpy("datetime64[us]")
