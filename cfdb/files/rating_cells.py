"""Turns cells into ratings or counts, and refuses those that cannot be meant."""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from cfdb.errors import InvalidInput
from cfdb.files.column import BLANKS, Column, among, cell_text
from cfdb.files.numbers import read_numbers
from cfdb.files.options import is_matrix, spelled
from cfdb.limits import MAX_RATING

Values = NDArray[np.float64]
Scale = tuple[float, float] | None

FOR_COUNTS = (
    "For a log or orders, use load_events (load-events). "
    "For counts of plays, views or purchases, configure feedback='implicit'."
)
_FILLERS = (0, -1, -9, -99, -999, 99, 999, 9999)
_REMEDY = (
    f"Correct it, or say what it means: {spelled('missing')} for not rated, "
    f"{spelled('values')} for a number."
)


def read_values(column: Column, implicit: bool, scale: Scale) -> Values:
    """NaN stands for a cell that is not rated."""
    missing, words = column.missing, column.options.get("values") or {}
    if not isinstance(words, Mapping) or not all(map(_is_finite, words.values())):
        raise InvalidInput(f"{spelled('values')} maps cells to numbers, as in {{'+': 1}}.")
    known = dict.fromkeys(BLANKS + missing, np.nan)
    known |= {cell_text(cell) or "": float(number) for cell, number in words.items()}
    leave = f" To leave the column out, set {spelled('ignore')}." * is_matrix(column.options)
    values = read_numbers(column, known, _REMEDY + leave)
    if (empty := np.isnan(values)).any() and not is_matrix(column.options) and "" not in missing:
        column.refuse(
            empty & ~among(column.trimmed().cells, missing), f"is not a rating. {_REMEDY}"
        )
    if numbers := [float(cell) for cell in missing if _is_finite(cell)]:
        values = np.where(np.isin(values, numbers), np.nan, values)
    too_large = (values > MAX_RATING) | (values < -MAX_RATING)
    column.refuse(too_large, f"is beyond the limit of {MAX_RATING:g}. Correct it.")
    if scale and not implicit:
        column.refuse(
            (values < scale[0]) | (values > scale[1]),
            f"is outside the scale {scale[0]:g} to {scale[1]:g}. Correct it, change the scale, or "
            f"set {spelled('missing')} if it means not rated.",
        )
    elif not implicit:
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        is_full = is_matrix(column.options) and not missing and not empty.any()
        for filler in _FILLERS:
            if filler not in words.values() and _is_filler(filler, distinct, counts, is_full):
                column.refuse(
                    values == filler,
                    f"is so common that it may mean not rated. If so, set {spelled('missing')} "
                    f"to {filler}. If it is a rating, configure the scale.",
                )
        if (tail := _long_tail(distinct, counts)).any():
            problem = "looks like a count, not a rating."
            problem += f" {FOR_COUNTS} For ratings, configure their scale."
            column.refuse(values == distinct[tail][-1], problem)
    return values


def _is_finite(value: str | float) -> bool:
    with suppress(TypeError, ValueError):
        return math.isfinite(float(value))
    return False


def _median(distinct: Values, counts: NDArray[np.int64]) -> float:
    return float(distinct[(2 * counts.cumsum() >= counts.sum()).argmax()]) if counts.any() else 0


def _is_filler(filler: int, distinct: Values, counts: NDArray[np.int64], is_full: bool) -> bool:
    """A code for "not rated" is common, and stands apart from where the ratings lie."""
    count, others = counts[distinct == filler].sum(), counts * (distinct != filler)
    middle, is_most = _median(distinct, others), count > others.sum()
    if is_full and filler == 0:  # A matrix without gaps must mark them somehow.
        return bool(is_most or (count and middle > 1))
    near = others[abs(distinct - filler) <= abs(middle - filler) / 2].sum()
    is_common = count > 2 if is_most else count >= max(10, others.sum() / 20)
    return bool(is_common and middle > 1 and count > 2 * near)


def _long_tail(distinct: Values, counts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Ratings have a low ceiling, which only strays pass. Counts have a tail of many values."""
    ceiling = max(10, 5 * _median(distinct, counts * (distinct > 0)))
    tail = (distinct > ceiling) | (distinct > 100) & (distinct % 1 == 0).all()
    strays = max(1, counts.sum() / 100)
    is_long = (counts[tail].sum() > strays and tail.sum() > 1) or tail.sum() > 20
    return np.asarray(tail & is_long & (counts[distinct < 0].sum() <= strays))
