"""Appends the parsed events that are not stored yet, all or none."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from cfdb.db import copy
from cfdb.db.connection import Link
from cfdb.db.vacuum import vacuum
from cfdb.files.bulk import BULK_ROWS, register_ids, stripped
from cfdb.files.events import Events
from cfdb.files.ids import renamed
from cfdb.files.report import EventReport

_COLUMNS = "user_id, item_id, kind, basket_id, event_id, value, happened_at"
_PERSON = "sha256(convert_to(coalesce(user_id, ''), 'UTF8'))"

_STAGE = f"""
    CREATE TEMP TABLE cfdb_staged AS SELECT {_COLUMNS} FROM cfdb.events WITH NO DATA;
    ALTER TABLE pg_temp.cfdb_staged ADD place bigint GENERATED ALWAYS AS IDENTITY"""

# A row with an id is known by it. Of equal rows without one, as many are known as are stored.
# A merged user's events are known under either id.
_APPEND = f"""
    WITH stored AS (
        SELECT person, coalesce(a.item_id, e.item_id) AS item_id, kind, value,
               happened_at, coalesce(basket_id, '') AS basket, count(*) AS n
        FROM cfdb.events e LEFT JOIN cfdb.item_aliases a ON alias = e.item_id,
             LATERAL (VALUES ({_PERSON}), (nullif(first_user_hash, {_PERSON}))) ids (person)
        WHERE person IS NOT NULL
          AND happened_at IN (SELECT happened_at FROM pg_temp.cfdb_staged WHERE event_id IS NULL)
          AND NOT EXISTS (SELECT FROM pg_temp.cfdb_staged WHERE event_id = e.event_id)
        GROUP BY 1, 2, 3, 4, 5, 6
    ), matched AS MATERIALIZED (
        SELECT place, n >= row_number() OVER (
                   PARTITION BY happened_at, person, item_id, kind, value, basket ORDER BY place) AS known
        FROM (SELECT *, {_PERSON} AS person, coalesce(basket_id, '') AS basket
              FROM pg_temp.cfdb_staged WHERE event_id IS NULL) given
        JOIN stored USING (happened_at, person, item_id, kind, value, basket)
    ), written AS (
        INSERT INTO cfdb.events ({_COLUMNS})
        SELECT {_COLUMNS} FROM pg_temp.cfdb_staged s
        WHERE NOT EXISTS (SELECT FROM matched WHERE place = s.place AND known) ORDER BY place
        ON CONFLICT DO NOTHING RETURNING 1)
    SELECT count(*) FROM written"""


def store_events(link: Link, events: Events, advance: Callable[[float], None]) -> EventReport:
    added = size = len(events.values)
    with link.transaction():
        # Two loads of one source would each find its rows new.
        link.run("SELECT pg_advisory_xact_lock('cfdb.events'::regclass::oid::integer, 0)")
        now = np.datetime64(link.value("SELECT statement_timestamp() AT TIME ZONE 'UTC'"), "us")
        with stripped(link, size >= BULK_ROWS, "events", "_implied_ratings") as is_bulk:
            if aliases := dict[str, str](link.rows("SELECT alias, item_id FROM cfdb.item_aliases")):
                events.ids["item_id"] = renamed(events.ids["item_id"], aliases)
            if is_bulk or _is_all_new(link, events):
                _copy(link, "cfdb.events", events, now, advance)
            else:
                link.run(_STAGE)
                _copy(link, "pg_temp.cfdb_staged", events, now, advance)
                link.run("ANALYZE pg_temp.cfdb_staged")
                added = link.value(_APPEND)
                link.run("DROP TABLE pg_temp.cfdb_staged")
            if is_bulk:
                advance(0.5)
                link.run("ANALYZE cfdb.events")
                pairs = link.value("SELECT cfdb._store_first_strengths()")
        if is_bulk:
            advance(0.9)
            users, items = events.ids["user_id"], events.ids["item_id"]
            register_ids(link, users, items, np.fmin(events.times, now))
            link.run("SELECT cfdb._recount_kinds(), cfdb._recount_strengths(%s)", [pairs])
            link.run("SELECT cfdb._outdate_tallies()")
    if added >= BULK_ROWS:
        vacuum(link, ["events", "_implied_ratings"])
    known = {"already stored": size - added} if added < size else {}
    return replace(events.report.stored(added, 0), skipped_for=events.report.skipped_for | known)


def _is_all_new(link: Link, events: Events) -> bool:
    """Whether a large source has no ids, and is of a period that has no events yet."""
    if len(events.values) < BULK_ROWS or (events.ids["event_id"].rows >= 0).any():
        return False
    period = [f"{events.times.min()}Z", f"{events.times.max()}Z"]
    stored = "SELECT FROM cfdb.events WHERE happened_at BETWEEN %s::timestamptz AND %s::timestamptz"
    # COPY is refused under row security.
    return not link.value(f"SELECT row_security_active('cfdb.events') OR EXISTS ({stored})", period)


def _copy(
    link: Link, table: str, events: Events, now: np.datetime64, advance: Callable[[float], None]
) -> None:
    null = pa.array([b"\xff" * 4], pa.large_binary())  # a length of -1
    ids = [(pa.concat_arrays([null, copy.texts(text)]), rows) for text, rows in events.ids.values()]

    def fields(start: int, stop: int) -> list[copy.Field]:
        advance(0.3 * start / len(events.values))
        times = events.times[start:stop]
        return [
            *(texts.take(rows[start:stop] + 1) for texts, rows in ids),
            copy.numbers(events.values[start:stop]),
            copy.moments(np.where(np.isnat(times), now, times)),
        ]

    columns = ", ".join([*events.ids, "value", "happened_at"])
    copy.copy_rows(link, f"{table} ({columns})", len(events.values), 50_000, fields)
