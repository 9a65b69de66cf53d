"""Writing events."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from cfdb.errors import InvalidInput
from cfdb.limits import MAX_ID_BYTES, MAX_RATING
from cfdb.ranking.options import Id
from cfdb.repository.arguments import (
    When,
    identifier,
    invocation,
    limited_list,
    moment,
    number,
    text,
)
from cfdb.repository.base import Base

if TYPE_CHECKING:
    import pandas as pd

# Each column of `events`: its name in `track` and its conversion.
_COLUMNS = {
    "user_id": ("user", identifier),
    "item_id": ("item", identifier),
    "kind": ("kind", text),
    "value": ("value", number),
    "happened_at": ("at", moment),
    "basket_id": ("basket", identifier),
    "event_id": ("event_id", identifier),
}
_NAMES = {name: column for column, (own, _) in _COLUMNS.items() for name in (column, own)}


def _cannot_be_refused(value: Any) -> bool:
    if isinstance(value, str):
        return value.isascii() and 0 < len(value) <= MAX_ID_BYTES
    if isinstance(value, datetime):
        return 1 < value.year < 9999
    return value is None or bool(1e-9 <= abs(value) <= MAX_RATING)


def _records(frame: "pd.DataFrame") -> Iterable[Mapping[Any, Any]]:
    """pandas writes a missing cell as NaN, and then a column's whole numbers as floats."""
    cells = (
        frame.drop(columns=["seq", "first_user_hash"], errors="ignore")
        .convert_dtypes()
        .astype(object)
    )
    return cells.where(cells.notna(), None).to_dict("records")


def _event(place: int, row: Any) -> list[Any]:
    if isinstance(row, Mapping) and row.keys() <= _NAMES.keys():
        cells = {_NAMES[name]: value for name, value in row.items()}
    elif isinstance(row, Sequence) and not isinstance(row, str | bytes) and len(row) <= 7:
        cells = dict(zip(_COLUMNS, row, strict=False))
    else:
        cells = {}
    if "user_id" not in cells or cells.get("item_id") is None:
        raise InvalidInput(
            f"Row {place} must have a user (None for a guest) and an item, and beyond those only "
            f"{', '.join(list(_COLUMNS)[2:])}, in that order or by name. For other names, use load_events."
        )
    return [
        None if cells.get(column) is None else convert(cells[column], f"The {name} of row {place}")
        for column, (name, convert) in _COLUMNS.items()
    ]


class Tracking(Base):
    def track(
        self,
        user: Id | None,
        item: Id,
        kind: str = "view",
        value: float = 1,
        at: When = None,
        basket: Id | None = None,
        event_id: Id | None = None,
    ) -> None:
        """Appends an event. A guest has no user. An `event_id` that is stored already is ignored."""
        call, parameters = invocation(
            "track",
            {
                "user_id": "" if user is None else user,
                "item_id": item,
                "kind": kind,
                "value": value,
            },
            {"at": at, "basket": basket, "event_id": event_id},
        )
        parameters[0] = None if user is None else parameters[0]
        with self._link() as link:
            # The savepoint that keeps a transaction usable would cost more than the event.
            if all(map(_cannot_be_refused, parameters)):
                link.rows(f"SELECT {call}", parameters)
            else:
                link.write(call, parameters)

    def track_many(
        self, rows: "Iterable[Sequence[Any] | Mapping[str, Any]] | pd.DataFrame"
    ) -> None:
        """Appends events in their order, all or none. A row holds the arguments of `track`, in order
        or by name, and a DataFrame the columns of the table `events`."""
        given = limited_list(
            _records(rows) if hasattr(rows, "itertuples") else rows,  # type: ignore[arg-type]
            "rows",
        )
        if events := [_event(place, row) for place, row in enumerate(given, 1)]:
            types = "text", "text", "text", "float8", "timestamptz", "text", "text"
            arrays = ", ".join(f"%s::{each}[]" for each in types)
            with self._link() as link:
                link.write(f"cfdb.track_many({arrays})", list(map(list, zip(*events, strict=True))))

    def put_kind(self, kind: str, weight: float | None = None, hides: bool | None = None) -> None:
        """Says what an event of this kind is worth, where a view is 1 and a negative weight counts
        against, and whether it takes the item out of the user's lists."""
        self._write("put_kind", {"kind": kind}, {"weight": weight, "hides": hides})
