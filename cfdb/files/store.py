"""Writes parsed ratings and catalogs into the tables, all rows or none."""

import json
from collections.abc import Callable

import numpy as np

from cfdb.db import copy
from cfdb.db.connection import Link
from cfdb.db.vacuum import vacuum
from cfdb.files.bulk import BULK_ROWS, register_ids, stripped
from cfdb.files.items import Catalog
from cfdb.files.long import Ratings
from cfdb.files.ratings import merge_aliases
from cfdb.files.report import LoadReport
from cfdb.limits import MAX_LIST

Progress = Callable[[float], None]


_STAGE = """
    CREATE TEMP TABLE cfdb_staged (
        user_id text COLLATE "C", item_id text COLLATE "C", rating float8, rated_at timestamptz)"""

_REMOVE = """
    WITH removed AS (DELETE FROM cfdb.ratings r WHERE {} RETURNING item_id)
    SELECT count(*), array_agg(DISTINCT item_id) FROM removed"""
_STAGED = "SELECT FROM pg_temp.cfdb_staged s WHERE (s.user_id, s.item_id) = (r.user_id, r.item_id)"
# What each mode removes: the pairs that the source lacks, or that it leaves with no count.
_GONE = {
    "replace": f"NOT EXISTS ({_STAGED} AND (s.rating > 0 OR NOT %(implicit)s))",
    "update": f"EXISTS ({_STAGED} AND s.rating <= 0) AND %(implicit)s",
    "add": f"EXISTS ({_STAGED} AND s.rating <= 0 AND s.rating + r.rating < 1e-9 * r.rating)",
}

# A row without a time that repeats the stored rating is left alone, and keeps its time.
_UPSERT = """
    WITH compared AS MATERIALIZED (
        SELECT s.*, r.rating IS NOT NULL AS known,
               NOT %(add)s AND r.rating = s.rating AND r.rated_at = coalesce(s.rated_at, r.rated_at) AS same
        FROM pg_temp.cfdb_staged s LEFT JOIN cfdb.ratings r USING (user_id, item_id)
        WHERE s.rating > 0 OR NOT %(implicit)s OR r.rating IS NOT NULL
    ), written AS (
        INSERT INTO cfdb.ratings AS r (user_id, item_id, rating, rated_at)
        SELECT user_id, item_id, rating, coalesce(rated_at, statement_timestamp())
        FROM compared WHERE same IS NOT TRUE ORDER BY user_id, item_id
        ON CONFLICT (user_id, item_id) DO UPDATE
        SET rating = excluded.rating + CASE WHEN %(add)s THEN r.rating ELSE 0 END,
            rated_at = CASE WHEN NOT %(add)s THEN excluded.rated_at WHEN excluded.rating <= 0 THEN r.rated_at
                            ELSE greatest(r.rated_at, excluded.rated_at) END)
    SELECT count(*) FILTER (WHERE NOT known), count(*) FILTER (WHERE known) FROM compared"""


def store_ratings(
    link: Link, parsed: Ratings, mode: str, implicit: bool, report: Progress
) -> LoadReport:
    """`parsed` has one row for each pair."""
    size, removed = len(parsed.values), 0
    with link.transaction():
        now = np.datetime64(link.value("SELECT statement_timestamp() AT TIME ZONE 'UTC'"), "us")
        with stripped(link, size >= BULK_ROWS, "ratings") as is_bulk:
            if is_bulk and implicit:
                parsed.keep(np.flatnonzero(parsed.values > 0))
            if is_bulk:
                _copy_ratings(link, "cfdb.ratings", parsed, now, report)
        if is_bulk:
            report(0.8)
            link.run("SELECT cfdb._recount()")
            times = np.full(len(parsed.values), now) if parsed.times is None else parsed.times
            register_ids(link, parsed.users, parsed.items, np.fmin(times, now))
            added, replaced = len(parsed.values), 0
        else:
            if aliases := dict[str, str](link.rows("SELECT alias, item_id FROM cfdb.item_aliases")):
                merge_aliases(parsed, aliases, implicit)
            link.run(_STAGE)
            _copy_ratings(link, "pg_temp.cfdb_staged", parsed, np.datetime64("NaT", "us"), report)
            link.run("ANALYZE pg_temp.cfdb_staged")
            flags = {"add": mode == "add", "implicit": implicit}
            removed, thinned = link.rows(_REMOVE.format(_GONE[mode]), flags)[0]
            added, replaced = link.rows(_UPSERT, flags)[0]
            link.run("DROP TABLE pg_temp.cfdb_staged")
            if thinned and mode == "replace":
                link.run("SELECT cfdb._drop_bare_items(%s)", [thinned])
    if size >= BULK_ROWS:
        # Only a vacuumed table can be read from its indexes alone.
        vacuum(link, ["ratings", "_changes", "items"])
    return parsed.report.stored(added, replaced, removed)


def _copy_ratings(
    link: Link, table: str, parsed: Ratings, untimed: np.datetime64, report: Progress
) -> None:
    users, items = copy.texts(parsed.users.distinct), copy.texts(parsed.items.distinct)

    def fields(start: int, stop: int) -> list[copy.Field]:
        report(0.5 * start / len(parsed.values))
        rows = slice(start, stop)
        times = np.full(stop - start, untimed) if parsed.times is None else parsed.times[rows]
        return [
            users.take(parsed.users.rows[rows]),
            items.take(parsed.items.rows[rows]),
            copy.numbers(parsed.values[rows]),
            copy.moments(np.where(np.isnat(times), untimed, times)),
        ]

    columns = "(user_id, item_id, rating, rated_at)"
    copy.copy_rows(link, f"{table} {columns}", len(parsed.values), 50_000, fields)


# Aliases are joined, since _item would be planned afresh each time that put_item changed the search path.
_PUT_ITEMS = """
    SELECT count(*) FILTER (WHERE NOT known), count(*) FILTER (WHERE known)
    FROM (SELECT given.*, stored.item_id IS NOT NULL AS known,
                 coalesce(coalesce(given.attributes::jsonb, stored.attributes, '{}') || named::jsonb,
                          given.attributes::jsonb) AS merged
          FROM json_to_recordset(%s::json) given (
                   item_id text, title text, tags text[], available boolean, weight float8,
                   created_at timestamptz, description text, attributes text, named text)
          LEFT JOIN cfdb.item_aliases known_as ON alias = given.item_id
          LEFT JOIN cfdb.items stored ON stored.item_id = coalesce(known_as.item_id, given.item_id)
          OFFSET 0) listed,
         cfdb.put_item(item_id, title, tags, available, weight, created_at, description, merged)"""


def store_items(link: Link, catalog: Catalog) -> LoadReport:
    """Columns and cells that the source lacks keep their stored value."""
    added = replaced = 0
    with link.transaction():
        for batch in catalog.table.to_batches(MAX_LIST):
            document = json.dumps(batch.to_pylist(), default=str)
            new, known = link.rows(_PUT_ITEMS, [document])[0]
            added, replaced = added + new, replaced + known
    return catalog.report.stored(added, replaced)
