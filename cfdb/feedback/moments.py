"""Reads the latest ratings and events, in time order."""

import numpy as np

from cfdb.db.connection import Link
from cfdb.feedback.snapshot import Snapshot, positions, split_texts
from cfdb.numeric.log import Log
from cfdb.numeric.ratings import Ratings

_MOST_ROWS = 8_000_000  # Cost cap.
_ROW = np.dtype(
    [("micros", ">i8"), ("seq", ">i8"), ("value", ">f8"), ("hides", "?"), ("bought", "?")]
)
_YEAR_2000 = 946_684_800  # where PostgreSQL counts from

# Null if all have one time. A time that is far in the future is none.
_START = """
    SELECT coalesce((SELECT at FROM cfdb._moments WHERE (SELECT n FROM cfdb._moment_count) > %(most)s
                     ORDER BY at DESC LIMIT 1 OFFSET %(most)s), first)::text
    FROM (SELECT (SELECT at FROM cfdb._moments ORDER BY at LIMIT 1) AS first) span
    WHERE EXISTS (SELECT FROM cfdb._moments WHERE at > first AND at <= clock_timestamp())"""

# A row per user, as in the snapshot. The order of arrival is 0 for a rating, and negative in a basket.
_HISTORIES = r"""
    SELECT user_id, string_agg(textsend(item_id), '\x00'::bytea),
           string_agg(timestamptz_send(at) || int8send(seq) || float8send(value) || boolsend(hides)
                      || boolsend(bought), ''::bytea)
    FROM (SELECT user_id, item_id, rated_at AS at, 0::bigint AS seq, rating AS value, true AS hides,
                 false AS bought FROM cfdb.ratings
          UNION ALL
          SELECT user_id, item_id, happened_at, CASE WHEN basket_id IS NULL THEN seq ELSE -seq END,
                 weight + purchase_weight, (hides OR purchase_hides) IS TRUE, bought > 0
          FROM cfdb._weighed_events WHERE user_id IS NOT NULL AND returned = 0) moments
    WHERE at BETWEEN %s::timestamptz AND %s::timestamptz + interval '1 day' GROUP BY user_id"""


def read_log(link: Link, snapshot: Snapshot, scale: Ratings) -> Log | None:
    """Of the users who count, and the snapshot's items. None if it is plain that there are no times."""
    with link.transaction(scans=True):
        link.run("SET LOCAL datestyle = 'ISO'")
        if not (start := link.rows(_START, {"most": _MOST_ROWS})):
            return None
        rows = link.rows(_HISTORIES, [start[0][0], snapshot.read_at])
    user_ids, item_ids, packed = zip(*rows, strict=True) if rows else [()] * 3
    del rows
    owners, names = split_texts(item_ids)
    users, items = (
        positions(snapshot.user_ids, list(user_ids))[owners],
        positions(snapshot.item_ids, names),
    )
    found = np.frombuffer(b"".join(packed), _ROW)
    kept = (items >= 0) & ~np.append(snapshot.set_aside, True)[users]
    users, items, found = users[kept].astype(np.int32), items[kept].astype(np.int32), found[kept]
    micros, seq, values = (
        found["micros"].astype(np.int64),
        found["seq"].astype(np.int64),
        found["value"].astype(np.float32),
    )
    is_event = seq != 0
    # Ratings of one time are in the order that SQL gives them, reversed.
    order = np.lexsort(
        (np.abs(seq), micros) if is_event.all() else (-items, values, np.abs(seq), micros)
    )
    times = np.minimum(micros[order] / 1e6 + _YEAR_2000, snapshot.read_at.timestamp())
    flags = is_event[order], seq[order] <= 0, found["hides"][order], found["bought"][order]
    return Log(users[order], items[order], times, values[order], *flags, scale)
