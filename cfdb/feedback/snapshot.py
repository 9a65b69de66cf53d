"""Reads all ratings into arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cfdb.db.connection import Link
from cfdb.numeric.matrices import Floats
from cfdb.numeric.ratings import Ratings

# A row per user, since a row per rating costs the driver more than the search itself.
# No id holds a NUL, so that can part them.
_HISTORIES = r"""
    SELECT user_id, user_id IN (SELECT user_id FROM cfdb._set_aside),
           string_agg(textsend(item_id), '\x00'::bytea), string_agg(float8send(rating), ''::bytea), {}
    FROM {} GROUP BY user_id ORDER BY user_id"""
_RATINGS = _HISTORIES.format("''::bytea", "cfdb.ratings")
# A rating that is not folded yet stands beside what its pair's events imply.
_STRENGTHS = _HISTORIES.format(
    "string_agg(float8send(coalesce(liking, 'NaN')), ''::bytea)",
    """cfdb._strengths WHERE liking IS NULL OR (user_id, item_id) NOT IN (
        SELECT user_id, item_id FROM cfdb._changes JOIN cfdb.ratings USING (user_id, item_id))""",
)

_ORDER = """
    SELECT ARRAY(SELECT place - 1 FROM unnest(%b::text[]) WITH ORDINALITY given (id, place)
                 ORDER BY id COLLATE "C")"""

_STATE = """
    SELECT version, writes, clock_timestamp(), feedback = 'implicit', bottom, high,
           EXISTS (SELECT FROM cfdb._implied_ratings)
    FROM cfdb._overview, cfdb.settings"""


@dataclass(frozen=True)
class Snapshot:
    """It holds every change up to `version` of the totals, and maybe some later ones."""

    user_ids: pa.Array
    item_ids: pa.Array
    everyone: Ratings  # with those that events imply, on the scale of the others
    strengths: Floats  # of the same pairs, as the neighbor tables use them
    likings: Floats  # of those that events imply; NaN for the others
    set_aside: NDArray[np.bool_]
    version: int
    writes: int
    read_at: datetime

    @cached_property
    def implied(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.likings)

    @cached_property
    def counted(self) -> Ratings:
        return self.counting(self.everyone)

    @cached_property
    def counted_strengths(self) -> Ratings:
        if not self.implied.any():
            return self.counted
        return self.counting(replace(self.everyone, values=self.strengths))

    def counting(self, ratings: Ratings) -> Ratings:
        """Without the users who are set aside."""
        return ratings.take(~self.set_aside[ratings.users]) if self.set_aside.any() else ratings

    def without_caches(self) -> "Snapshot":
        """The matrices that earlier steps made take twice the memory of the ratings."""
        return replace(self, everyone=self.everyone.without_caches())

    def ids(self, side: str) -> pa.Array:
        return self.user_ids if side == "user" else self.item_ids


def read_snapshot(link: Link) -> Snapshot:
    with link.transaction(scans=True):  # which lifts the role's statement_timeout
        link.run("SELECT cfdb._require_every_row()")
        version, writes, read_at, implicit, bottom, high, has_events = link.rows(_STATE)[0]
        rows = link.rows(_STRENGTHS if has_events else _RATINGS)
    user_ids, set_aside, rated, given, liked = zip(*rows, strict=True) if rows else [()] * 5
    del rows
    histories = pc.split_pattern(pa.array(rated, pa.large_binary()), b"\0")
    del rated
    sizes = pc.list_value_length(histories).to_numpy()
    encoded = histories.flatten().dictionary_encode()
    del histories
    order = _server_order(link, encoded.dictionary)
    values = strengths = np.frombuffer(b"".join(given), ">f8").astype(np.float64)
    likings = np.broadcast_to(np.nan, len(values))
    if has_events:
        likings = np.frombuffer(b"".join(liked), ">f8").astype(np.float64)
    if has_events and not implicit:
        bottom, high = (1.0, 5.0) if bottom == high else (bottom, high)
        places = np.round(0.25 + 0.75 * likings, 12)
        values = np.where(np.isnan(likings), strengths, bottom + places * (high - bottom))
    ratings = Ratings(
        users=np.repeat(np.arange(len(sizes), dtype=np.int32), sizes),
        items=np.argsort(order).astype(np.int32)[encoded.indices.to_numpy()],
        values=values,
        shape=(len(sizes), len(order)),
        implicit=implicit,
        low=bottom or 0.0,
        high=high or 0.0,
    )
    item_ids = encoded.dictionary.take(order).cast(pa.large_string())
    users = pa.array(user_ids, pa.large_string())
    del encoded
    pa.default_memory_pool().release_unused()  # NumPy cannot reuse what Arrow has freed.
    return Snapshot(
        users,
        item_ids,
        ratings,
        strengths,
        likings,
        np.array(set_aside, bool),
        version,
        writes,
        read_at,
    )


def _server_order(link: Link, ids: pa.Array) -> NDArray[np.int64]:
    """Ties are broken by the bytes of an id, in the database's encoding."""
    if link.connection.info.parameter_status("server_encoding") == "UTF8":
        return np.asarray(pc.sort_indices(ids), np.int64)
    return np.array(link.value(_ORDER, [ids.cast(pa.large_string()).to_pylist()]), np.int64)


def split_texts(joined: Sequence[bytes]) -> tuple[NDArray[np.int64], pa.Array]:
    """Texts that SQL has joined with NULs: which entry each came from, and the texts."""
    lists = pc.split_pattern(pa.array(joined, pa.large_binary()), b"\0")
    return pc.list_parent_indices(lists).to_numpy(), lists.flatten().cast(pa.large_string())


def positions(ids: pa.Array, wanted: list[str] | pa.Array) -> NDArray[np.int64]:
    """Where each wanted id is among `ids`, or -1."""
    found = pc.index_in(pa.array(wanted, pa.large_string()), value_set=ids).fill_null(-1)
    return np.asarray(found, np.int64)
