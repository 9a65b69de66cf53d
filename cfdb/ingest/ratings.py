"""Reads a file or a DataFrame into one checked row for each pair of user and item."""

from dataclasses import dataclass
from typing import Unpack, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cfdb.choices import refuse_unknown, require_choice
from cfdb.errors import InvalidInput
from cfdb.ingest.layouts import Rows, read_long, read_matrix
from cfdb.ingest.names import COUNT_ROLES, RATING_ROLES
from cfdb.ingest.options import Layout, RatingOptions, Source
from cfdb.ingest.rating_cells import RatingReader
from cfdb.ingest.sheet import HeaderSearch
from cfdb.ingest.sources import opened
from cfdb.ingest.times import Times
from cfdb.limits import MAX_RATING


@dataclass(frozen=True)
class ParsedRatings:
    """Sorted by user, then item. Every id has at least one row."""

    user_ids: pa.Array  # sorted bytewise
    item_ids: pa.Array
    users: NDArray[np.int32]  # indices into the ids
    items: NDArray[np.int32]
    values: NDArray[np.float64]
    times: Times | None  # UTC; NaT where a row has none
    read: int  # rows of a long table, or rated cells of a matrix
    skipped: int  # those that were superseded, marked as missing, or a count of 0


def read_ratings(
    source: Source,
    *,
    implicit: bool,
    scale: tuple[float, float] | None,
    **options: Unpack[RatingOptions],
) -> ParsedRatings:
    """Counts of a repeated pair add up. Of its ratings the latest stands, or else the last."""
    refuse_unknown(options, RatingOptions.__annotations__)
    rows = _read_rows(source, RatingReader(implicit, scale, options))
    pa.default_memory_pool().release_unused()
    read = len(rows.values)
    unrated = ~(rows.values > 0) if implicit else np.isnan(rows.values)
    if unrated.any():
        _keep(rows, np.flatnonzero(~unrated))
    rated = len(rows.values)
    _sort(rows)
    _merge_repeats(rows, implicit)
    user_ids, users = _without_unused(rows.user_ids, rows.users)
    item_ids, items = _without_unused(rows.item_ids, rows.items)
    skipped = read - (rated if implicit else len(users))
    return ParsedRatings(user_ids, item_ids, users, items, rows.values, rows.times, read, skipped)


def _read_rows(source: Source, reader: RatingReader) -> Rows:
    layout = reader.options.get("layout") or "long"
    require_choice(layout, get_args(Layout), "layout")
    roles = COUNT_ROLES if reader.implicit else RATING_ROLES
    search = HeaderSearch(roles, reader.options, is_matrix=layout != "long")
    with opened(source, reader.options, search) as sheet:
        if layout == "long":
            return read_long(sheet, roles, reader)
        return read_matrix(sheet, reader, users_down=layout == "users-by-items")


def _keep(rows: Rows, indices: NDArray[np.int64]) -> None:
    rows.users = rows.users[indices]
    rows.items = rows.items[indices]
    rows.values = rows.values[indices]
    if rows.times is not None:
        rows.times = rows.times[indices]


def _sort(rows: Rows) -> None:
    """By pair, keeping the order of repeats."""
    keys = rows.users.astype(np.int64) * len(rows.item_ids) + rows.items
    row_bits = len(keys).bit_length()
    if (len(rows.user_ids) * len(rows.item_ids)).bit_length() + row_bits > 63:
        _keep(rows, np.argsort(keys, kind="stable"))
        return
    # Sorting values is several times faster than argsort, so each key carries its row.
    keys <<= row_bits
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= (1 << row_bits) - 1
    _keep(rows, keys)


def _merge_repeats(rows: Rows, implicit: bool) -> None:
    repeats = (rows.users[1:] == rows.users[:-1]) & (rows.items[1:] == rows.items[:-1])
    if not repeats.any():
        return
    starts = np.flatnonzero(np.append(True, ~repeats))
    candidates = np.arange(len(rows.users))
    if rows.times is not None:
        # A row without a time is stored as rated now, so it is the latest.
        times = np.where(np.isnat(rows.times), np.iinfo(np.int64).max, rows.times.view(np.int64))
        sizes = np.diff(starts, append=len(times))
        candidates[times < np.maximum.reduceat(times, starts).repeat(sizes)] = 0
    totals = np.add.reduceat(rows.values, starts) if implicit else None
    _keep(rows, np.maximum.reduceat(candidates, starts))
    if totals is not None:
        rows.values = totals
        if totals[largest := totals.argmax()] > MAX_RATING:
            user, item = rows.user_ids[rows.users[largest]], rows.item_ids[rows.items[largest]]
            raise InvalidInput(
                f"The counts of user {user.as_py()!r} and item {item.as_py()!r} add up to more "
                f"than the limit of {MAX_RATING:g}. Correct them."
            )


def _without_unused(
    ids: pa.Array, indices: NDArray[np.int32]
) -> tuple[pa.Array, NDArray[np.int32]]:
    used = np.zeros(len(ids), bool)
    used[indices] = True
    if used.all():
        return ids, indices
    return ids.filter(pa.array(used)), (np.cumsum(used, dtype=np.int32) - np.int32(1))[indices]
