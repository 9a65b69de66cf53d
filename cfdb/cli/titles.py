"""Prints rows that name items. A table gains their titles; JSON and CSV keep their fields."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from cfdb.cli.app import recommender
from cfdb.cli.output import Style, show_rows

if TYPE_CHECKING:
    import pandas as pd

Row = Sequence[Any]
# The columns that hold items, and what their titles are called.
_HEADINGS = {"item_id": "title", "id": "title", "via": "title", "because": "because_title"}


def show_items(
    columns: Sequence[str],
    rows: Iterable[Row],
    style: Style,
    names_item: Callable[[Any], bool] = lambda row: True,
) -> None:
    if style != Style.table:
        return show_rows(columns, rows, style)
    from cfdb.feedback.titles import read_titles

    places = [place for place, name in enumerate(columns) if name in _HEADINGS]
    named = [(row, [row[at] if names_item(row) else None for at in places]) for row in rows]
    with recommender()._link() as link:
        titles = read_titles(link, (item for _, items in named for item in items))
    headings = [*columns, *(_HEADINGS[columns[at]] for at in places)]
    titled = [[*row, *(titles.get(item or "") for item in items)] for row, items in named]
    return show_rows(headings, titled, style)


def show_item_frame(frame: "pd.DataFrame", style: Style) -> None:
    cells = frame.astype(object).where(frame.notna(), None)
    show_items(list(frame.columns), cells.itertuples(index=False), style)
