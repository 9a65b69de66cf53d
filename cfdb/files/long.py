"""Finds the ratings in a table that has a row for each."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cfdb.errors import InvalidInput
from cfdb.files import names
from cfdb.files.ids import Ids, given_ids, read_ids
from cfdb.files.numbers import mostly
from cfdb.files.options import spelled
from cfdb.files.rating_cells import FOR_COUNTS, Scale, Values, read_values
from cfdb.files.report import LoadReport
from cfdb.files.sheet import Sheet
from cfdb.files.times import Times, read_times

_FOR_MATRIX = f"For a utility matrix, set {spelled('layout')} to users-by-items or items-by-users."
_HINTS = {
    "user": f"If all rows are one person's, name them with {spelled('as_user')}. {_FOR_MATRIX}",
    "item": _FOR_MATRIX,
    "rating": FOR_COUNTS,
}
_EPOCH_SECONDS_IN_1973 = 10**8
_NUMBER = r"[+-]?\d[\d.,\s]*(e[+-]?\d+)?$"
_TIME = (
    r"(19|20)\d\d[01]\d[0-3]\d$|"
    r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d\d|(1\d|[6-9])\d{8}(\d{3})*(\.\d+)?$|"
    r"(\w+,? )?(\d\d?[ -][A-Za-z]{3,}|[A-Za-z]{3,} \d\d?),?[ -]\d{4}\b"
)


@dataclass
class Ratings:
    users: Ids
    items: Ids
    values: Values  # NaN where a row is not rated
    times: Times | None  # UTC; NaT where a row has none
    report: LoadReport

    def keep(self, indices: NDArray[np.int64]) -> None:
        """In place, a column at a time, since a second copy of them all may not fit in memory."""
        self.users = self.users._replace(rows=self.users.rows.take(indices))
        self.items = self.items._replace(rows=self.items.rows.take(indices))
        self.values = self.values.take(indices)
        self.times = None if self.times is None else self.times.take(indices)


def read_long(sheet: Sheet, roles: names.Roles, implicit: bool, scale: Scale) -> Ratings:
    found = sheet.find(roles, most_unnamed=len(roles))
    for role in (role for role in ("user", "item") if role in roles):
        sheet.require(role, found, _HINTS[role])
    if sheet.names:
        _place_unknown_columns(sheet, found, implicit)
    guessed = {role for role in found if sheet.options.get(role) is None}
    if not implicit:
        sheet.require("rating", found, _HINTS["rating"])
        if "rating" in guessed and names.is_among(name := sheet.name(found["rating"]), names.COUNT):
            raise InvalidInput(
                f"{sheet.origin}: column {name!r} looks like counts, not ratings. {FOR_COUNTS} "
                f"For ratings, choose the column with {spelled('rating')}."
            )
    items = read_ids(sheet.column(found["item"]))
    if "user" in found:
        users = read_ids(sheet.column(found["user"]))
    else:
        only = given_ids([sheet.options["as_user"]], lambda _: spelled("as_user"))
        users = Ids(only.distinct, np.zeros_like(items.rows))
    values = np.broadcast_to(1.0, len(items.rows))
    if "rating" in found:
        values = read_values(sheet.column(found["rating"]), implicit, scale)
    times = read_times(sheet.column(found["at"])) if "at" in found else None
    # Without a header, times and values can each sit where the other is expected.
    choose = f"Give each column's position, as in {spelled('rating')} and {spelled('at')}."
    if not sheet.names and "rating" in guessed and mostly(values > _EPOCH_SECONDS_IN_1973):
        raise sheet.column(found["rating"]).error(0, f"looks like a time. {choose}")
    is_early = times is not None and mostly(times < np.datetime64(_EPOCH_SECONDS_IN_1973, "s"))
    if not sheet.names and "at" in guessed and is_early and not sheet.options.get("time_format"):
        raise sheet.column(found["at"]).error(0, f"is no likely time. {choose} {_FOR_MATRIX}")
    return Ratings(users, items, values, times, sheet.report(len(values), found))


def _place_unknown_columns(sheet: Sheet, found: dict[str, int], implicit: bool) -> None:
    """A column of times or numbers may be what an unfilled role needs, under a name of its own."""
    unfilled = [r for r in ("rating", "at") if r not in found and sheet.options.get(r) is None]
    candidates: dict[str, list[int]] = {"rating": [], "at": []}
    header = sheet.names or []
    for at in sheet.left(found) if unfilled else []:
        if not names.is_beside_the_point(header[at]) and (role := likely_role(sheet, at)):
            candidates[role].append(at)
    for role in (role for role in unfilled if candidates[role]):
        # Ratings cannot do without one. Counts and times can, so there it would be a guess.
        if role == "rating" and not implicit and len(candidates[role]) == 1:
            found[role] = candidates[role][0]
            continue
        what = "times" if role == "at" else "counts" if implicit else "ratings"
        none = "." if what == "ratings" else ", or set that to '' if there are none."
        listing = " or ".join(repr(sheet.name(at)) for at in candidates[role][:10])
        raise InvalidInput(
            f"{sheet.origin}: column {listing} may hold the {what}. "
            f"Choose it with {spelled(role)}{none}"
        )


def likely_role(sheet: Sheet, at: int) -> str | None:
    with suppress(pa.ArrowException, UnicodeError):  # Not every column can be text.
        text = sheet.sample(at)
        is_dated = names.is_among(sheet.name(at), [".*(date|timestamp).*"])
        for role, pattern in ("at", r".*\d" if is_dated else _TIME), ("rating", _NUMBER):
            if text and sum(bool(re.match(pattern, cell)) for cell in text) >= len(text) / 2:
                return role
    return None
