"""The options of `load` and `load_items`. None means the same as leaving one out."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame"
Layout = Literal["long", "users-by-items", "items-by-users"]
# A column's name, or its position counted from 1. "" says that the source has no such column.
ColumnChoice: TypeAlias = str | int | None


class FileOptions(TypedDict, total=False):
    encoding: str | None  # of a text file; UTF-8 by default
    delimiter: str | None
    header_row: int | None  # counted from 1; 0 when there is no header
    sheet: str | None  # of an Excel workbook
    decimal: str | None  # "." or ","
    time_format: str | None  # a strptime pattern, or s, ms, us, ns or excel


class RatingOptions(FileOptions, total=False):
    layout: Layout | None
    missing: str | float | Sequence[str | float] | None  # cells that mean "not rated"
    values: Mapping[str, float] | None  # cells that stand for a number
    user: ColumnChoice
    item: ColumnChoice
    rating: ColumnChoice
    at: ColumnChoice


class ItemOptions(FileOptions, total=False):
    item: ColumnChoice
    title: ColumnChoice
    tags: ColumnChoice
    available: ColumnChoice
    weight: ColumnChoice
    created_at: ColumnChoice


def spelled(option: str) -> str:
    """An option as messages name it, for Python and for the command line."""
    return f"{option}= (--{option.replace('_', '-')})"
