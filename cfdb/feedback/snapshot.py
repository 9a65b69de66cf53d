"""Reads all ratings into arrays."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cfdb.db.connection import Link
from cfdb.numeric.ratings import Ratings

# A row per user, since a row per rating costs the driver more than the search itself.
# No id holds a NUL, so that can part them.
_HISTORIES = r"""
    SELECT user_id, user_id IN (SELECT user_id FROM cfdb._set_aside),
           string_agg(textsend(item_id), '\x00'::bytea), string_agg(float8send(rating), ''::bytea)
    FROM cfdb.ratings GROUP BY user_id ORDER BY user_id"""

_ORDER = """
    SELECT ARRAY(SELECT place - 1 FROM unnest(%b::text[]) WITH ORDINALITY given (id, place)
                 ORDER BY id COLLATE "C")"""

_STATE = """
    SELECT version, writes, clock_timestamp(), feedback = 'implicit', bottom, high
    FROM cfdb._overview, cfdb.settings"""


@dataclass(frozen=True)
class Snapshot:
    """It holds every change up to `version` of the totals, and maybe some later ones."""

    user_ids: pa.Array
    item_ids: pa.Array
    everyone: Ratings
    set_aside: NDArray[np.bool_]
    version: int
    writes: int
    read_at: datetime

    @cached_property
    def counted(self) -> Ratings:
        if not self.set_aside.any():
            return self.everyone
        return self.everyone.take(~self.set_aside[self.everyone.users])

    def ids(self, side: str) -> pa.Array:
        return self.user_ids if side == "user" else self.item_ids


def read_snapshot(link: Link) -> Snapshot:
    with link.transaction():  # which lifts the role's statement_timeout
        link.run("SELECT cfdb._require_every_row()")
        version, writes, read_at, implicit, bottom, high = link.rows(_STATE)[0]
        rows = link.rows(_HISTORIES)
    user_ids, set_aside, rated, given = zip(*rows, strict=True) if rows else ((), (), (), ())
    del rows
    histories = pc.split_pattern(pa.array(rated, pa.large_binary()), b"\0")
    del rated
    sizes = pc.list_value_length(histories).to_numpy()
    encoded = histories.flatten().dictionary_encode()
    del histories
    order = _server_order(link, encoded.dictionary)
    ratings = Ratings(
        users=np.repeat(np.arange(len(sizes), dtype=np.int32), sizes),
        items=np.argsort(order).astype(np.int32)[encoded.indices.to_numpy()],
        values=np.frombuffer(b"".join(given), ">f8").astype(np.float64),
        shape=(len(sizes), len(order)),
        implicit=implicit,
        low=bottom or 0.0,
        high=high or 0.0,
    )
    item_ids = encoded.dictionary.take(order).cast(pa.large_string())
    users = pa.array(user_ids, pa.large_string())
    return Snapshot(users, item_ids, ratings, np.array(set_aside, bool), version, writes, read_at)


def _server_order(link: Link, ids: pa.Array) -> NDArray[np.int64]:
    """Ties are broken by the bytes of an id, in the database's encoding."""
    if link.connection.info.parameter_status("server_encoding") == "UTF8":
        return np.asarray(pc.sort_indices(ids), np.int64)
    return np.array(link.value(_ORDER, [ids.cast(pa.large_string()).to_pylist()]), np.int64)


def positions(ids: pa.Array, wanted: list[str] | pa.Array) -> NDArray[np.int64]:
    """Where each wanted id is among `ids`, or -1."""
    found = pc.index_in(pa.array(wanted, pa.large_string()), value_set=ids).fill_null(-1)
    return np.asarray(found, np.int64)
