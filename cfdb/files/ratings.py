"""Reads a file or a DataFrame into one checked row for each pair of user and item."""

from collections.abc import Mapping
from typing import Unpack, get_args

import numpy as np
import pyarrow as pa

from cfdb.choices import refuse_unknown, require_choice
from cfdb.errors import InvalidInput
from cfdb.files.ids import renamed
from cfdb.files.long import Ratings, read_long
from cfdb.files.matrix import read_matrix
from cfdb.files.names import COUNT_ROLES, RATING_ROLES
from cfdb.files.options import Layout, RatingOptions, Source, spelled
from cfdb.files.rating_cells import Scale
from cfdb.files.sources import opened
from cfdb.limits import MAX_RATING


def read_ratings(
    source: Source, *, implicit: bool, scale: Scale, **options: Unpack[RatingOptions]
) -> Ratings:
    """Sorted by user, then item. A pair's count is a net, which can be 0 or less."""
    refuse_unknown(options, RatingOptions.__annotations__)
    require_choice(layout := options.get("layout") or "long", get_args(Layout), "layout")
    roles = dict(COUNT_ROLES if implicit else RATING_ROLES)
    if options.get("as_user") is not None:
        if layout != "long" or options.get("user"):
            raise InvalidInput(f"{spelled('as_user')} is for a long table without users. Omit it.")
        del roles["user"]
    with opened(source, roles, options) as sheet:
        if layout == "long":
            rows = read_long(sheet, roles, implicit, scale)
        else:
            rows = read_matrix(sheet, implicit, scale, users_down=layout == "users-by-items")
    del sheet
    pa.default_memory_pool().release_unused()
    usable = (rows.users.rows >= 0) & (rows.items.rows >= 0) & ~np.isnan(rows.values)
    if not (usable := usable & (rows.values != 0) if implicit else usable).all():
        rows.keep(np.flatnonzero(usable))
    _merge_repeats(rows, implicit)
    return rows


def merge_aliases(rows: Ratings, aliases: Mapping[str, str], implicit: bool) -> None:
    """Two ids of one item can make a pair appear twice, though the source has it once."""
    rows.items = renamed(rows.items, aliases)
    _merge_repeats(rows, implicit)


def _merge_repeats(rows: Ratings, implicit: bool) -> None:
    """Counts of a pair add up. Of its ratings the latest stands, or else the last."""
    _sort(rows)
    users, items = rows.users.rows, rows.items.rows
    is_first = (users[1:] != users[:-1]) | (items[1:] != items[:-1])
    if is_first.all():
        return
    starts = np.flatnonzero(np.append(True, is_first))
    candidates, values = np.arange(len(users)), rows.values
    if rows.times is not None:
        # A row without a time is stored as rated now, so it is the latest.
        times = np.where(np.isnat(rows.times), np.iinfo(np.int64).max, rows.times.view(np.int64))
        times[implicit & (values < 0)] = np.iinfo(np.int64).min  # A return is no fresh interest.
        sizes = np.diff(starts, append=len(times))
        candidates[times < np.maximum.reduceat(times, starts).repeat(sizes)] = 0
    rows.keep(np.maximum.reduceat(candidates, starts))
    if implicit:
        net = rows.values = np.add.reduceat(values, starts)
        net[abs(net) < 1e-12 * np.maximum.reduceat(values, starts)] = 0  # 0.1 + 0.2 - 0.3
        if net[largest := net.argmax()] > MAX_RATING:
            user, item = (ids[at[largest]].as_py() for ids, at in (rows.users, rows.items))
            raise InvalidInput(
                f"The counts of user {user!r} and item {item!r} add up to more "
                f"than the limit of {MAX_RATING:g}. Correct them."
            )


def _sort(rows: Ratings) -> None:
    """By pair, keeping the order of repeats."""
    keys = rows.users.rows.astype(np.int64) * len(rows.items.distinct) + rows.items.rows
    row_bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + row_bits > 63:
        return rows.keep(np.argsort(keys, kind="stable"))
    # Sorting values is several times faster than argsort, so each key carries its row.
    keys <<= row_bits
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= (1 << row_bits) - 1
    rows.keep(keys)
