"""The options of the loads. None means the same as leaving one out."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame"
Layout = Literal["long", "users-by-items", "items-by-users"]
# A column's name, or its position counted from 1. "" says that the source has no such column.
ColumnChoice: TypeAlias = str | int | None
Options: TypeAlias = Mapping[str, Any]


class FileOptions(TypedDict, total=False):
    encoding: str | None  # of a text file; UTF-8 by default
    delimiter: str | None
    header_row: int | None  # counted from 1; 0 when there is no header
    sheet: str | None  # of an Excel workbook
    member: str | None  # of a zip
    decimal: str | None  # "." or ","
    time_format: str | None  # a strptime pattern, or s, ms, us, ns or excel
    missing: str | float | Sequence[str | float] | None  # cells that stand for no value
    literal_ids: bool | None  # take every id as written, also one such as NA


class RatingOptions(FileOptions, total=False):
    layout: Layout | None
    values: Mapping[str, float] | None  # cells that stand for a number
    user: ColumnChoice
    item: ColumnChoice
    rating: ColumnChoice
    at: ColumnChoice
    as_user: str | int | None  # whose ratings these are, where no column says
    ignore: ColumnChoice | Sequence[str | int]  # columns to leave out


class EventOptions(FileOptions, total=False):
    user: ColumnChoice
    item: ColumnChoice
    kind: ColumnChoice  # or else the kind of all rows
    value: ColumnChoice
    at: ColumnChoice
    basket: ColumnChoice
    event_id: ColumnChoice
    kinds: Mapping[str | int, str] | None  # cells that stand for a kind
    ignore: ColumnChoice | Sequence[str | int]


class ItemOptions(FileOptions, total=False):
    item: ColumnChoice
    title: ColumnChoice
    tags: ColumnChoice | Sequence[str | int]
    available: ColumnChoice
    weight: ColumnChoice  # only for the similarity "agreement"; it is no boost
    created_at: ColumnChoice
    description: ColumnChoice
    attributes: ColumnChoice | Sequence[str | int]  # JSON objects, or a column for each


def spelled(option: str) -> str:
    """An option as messages name it, for Python and for the command line."""
    return f"{option}= (--{option.replace('_', '-')})"


def listed(options: Options, name: str) -> list[Any]:
    """An option that takes one value or several."""
    given = options.get(name)
    if given is None:
        return []
    return list(given) if isinstance(given, Collection) and not isinstance(given, str) else [given]


def is_matrix(options: Options) -> bool:
    return options.get("layout") not in (None, "long")
