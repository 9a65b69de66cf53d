"""Turns cells into ratings or counts, and refuses those that cannot be meant."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cfdb.errors import InvalidInput
from cfdb.ingest.column import Column, cell_text, mask
from cfdb.ingest.numbers import read_numbers
from cfdb.ingest.options import RatingOptions, spelled
from cfdb.limits import MAX_RATING

FOR_COUNTS = "For counts of plays, views or purchases, configure feedback='implicit'."
_BLANKS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None"]
_REMEDY = (
    f"Correct it, or say what it means: {spelled('missing')} for not rated, "
    f"{spelled('values')} for a number."
)


@dataclass(frozen=True)
class RatingReader:
    implicit: bool
    scale: tuple[float, float] | None
    options: RatingOptions

    def read(self, column: Column, *, is_matrix: bool) -> NDArray[np.float64]:
        """NaN stands for a cell that is not rated."""
        missing = self._missing()
        values = read_numbers(
            column,
            self.options.get("decimal"),
            remedy=_REMEDY,
            blanks=_BLANKS + [cell for cell in missing if not _is_finite(cell)],
            words=self._words(),
        )
        if not is_matrix and not set(missing) & set(_BLANKS) and (empty := np.isnan(values)).any():
            declared = pc.is_in(column.trimmed().cells, pa.array(missing, pa.string()))
            column.refuse(empty & ~mask(declared), f"is not a rating. {_REMEDY}")
        if numbers := [float(cell) for cell in missing if _is_finite(cell)]:
            values = np.where(np.isin(values, numbers), np.nan, values)
        self._check_range(column, values)
        if not self.implicit and self.scale is None:
            _refuse_counts(column, values)
            if is_matrix and not missing and not np.isnan(values).any():
                _refuse_zero_filler(column, values)
        return values

    def _missing(self) -> list[str]:
        missing = self.options.get("missing")
        if missing is None:
            return []
        cells = (
            missing if isinstance(missing, Sequence) and not isinstance(missing, str) else [missing]
        )
        return [cell_text(cell) or "" for cell in cells]

    def _words(self) -> dict[str, float]:
        words = self.options.get("values") or {}
        if not isinstance(words, Mapping) or not all(map(_is_finite, words.values())):
            raise InvalidInput(f"{spelled('values')} maps cells to numbers, as in {{'+': 1}}.")
        return {cell_text(cell) or "": float(number) for cell, number in words.items()}

    def _check_range(self, column: Column, values: NDArray[np.float64]) -> None:
        too_large = (values > MAX_RATING) | (values < -MAX_RATING)
        column.refuse(too_large, f"is beyond the limit of {MAX_RATING:g}. Correct it.")
        if self.implicit:
            column.refuse(values < 0, f"is a negative count. {_REMEDY}")
        elif self.scale:
            low, high = self.scale
            column.refuse(
                (values < low) | (values > high),
                f"is outside the scale {low:g} to {high:g}. Correct it, change the scale, or set "
                f"{spelled('missing')} if it means not rated.",
            )


def _is_finite(value: str | float) -> bool:
    with suppress(TypeError, ValueError):
        return math.isfinite(float(value))
    return False


def _refuse_counts(column: Column, values: NDArray[np.float64]) -> None:
    """Ratings have a low ceiling that many reach. Counts have a long tail."""
    most = np.fmax.reduce(values, initial=0)
    if most <= 10 or (values < 0).any():
        return
    rated = values[values > 0]
    if most > 5 * np.median(rated) or (most > 100 and (rated == np.rint(rated)).all()):
        raise column.error(
            int(np.nanargmax(values)),
            f"looks like a count, not a rating. {FOR_COUNTS} For ratings, configure their scale.",
        )


def _refuse_zero_filler(column: Column, values: NDArray[np.float64]) -> None:
    zeros = values == 0
    if zeros.sum() > len(values) / 2 or (zeros.any() and values.max() > 1):
        column.refuse(
            zeros,
            f"may mean not rated, since no cell is empty. If so, set {spelled('missing')} to 0. "
            "If it is a rating, configure the scale.",
        )
