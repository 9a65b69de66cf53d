"""Writes parsed ratings and catalogs into the tables, all rows or none."""

import json
from collections.abc import Callable

import numpy as np

from cfdb.db import copy
from cfdb.db.connection import Link
from cfdb.db.vacuum import vacuum
from cfdb.errors import CfdbError
from cfdb.files.items import Catalog
from cfdb.files.long import Ratings
from cfdb.files.ratings import merge_aliases
from cfdb.files.report import LoadReport
from cfdb.limits import MAX_LIST

Progress = Callable[[float], None]

# Below this, the ordinary path is quick and locks no one out.
_BULK_ROWS = 20_000
_DAY, _LATER = 86_400 * 10**6, 2**61  # in microseconds; the second is beyond any time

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

_UNTOUCHED = """
    SELECT cfdb._sees_latest_commits() AND NOT EXISTS (SELECT FROM cfdb.ratings)
           AND NOT EXISTS (SELECT FROM cfdb.item_aliases)"""

_INDEXES = """
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
           format('%s; ALTER TABLE %s ADD PRIMARY KEY USING INDEX %I', pg_get_indexdef(conindid),
                  conrelid::regclass, conname)
    FROM pg_constraint WHERE conrelid = 'cfdb.ratings'::regclass AND contype = 'p'
    UNION ALL
    SELECT format('DROP INDEX %s', index), pg_get_indexdef(index)
    FROM unnest(ARRAY['cfdb.ratings_by_item'::regclass, 'cfdb.ratings_by_time']) index"""


def store_ratings(
    link: Link, parsed: Ratings, mode: str, implicit: bool, report: Progress
) -> LoadReport:
    """`parsed` has one row for each pair."""
    size, removed = len(parsed.values), 0
    with link.transaction():
        if size >= _BULK_ROWS and (restore := _strip_empty_table(link)):
            if implicit:
                parsed.keep(np.flatnonzero(parsed.values > 0))
            _fill_empty_table(link, parsed, restore, report)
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
    if size >= _BULK_ROWS:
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


class _InUse(CfdbError):
    pass


def _strip_empty_table(link: Link) -> str | None:
    """Takes the indexes and the log trigger off, and gives the SQL that puts them back. None if the
    table has rows, is in use, or is not this role's to alter."""
    if not link.value(_UNTOUCHED):
        return None
    try:
        with link.transaction():
            link.run("SELECT cfdb._lock_builds(), cfdb._lock_upkeep()")
            link.run("LOCK cfdb.ratings NOWAIT")
            # Waiting later for the writer of an id, who may be waiting to rate, would deadlock.
            link.run("LOCK cfdb.users, cfdb.items IN SHARE ROW EXCLUSIVE MODE NOWAIT")
            link.run("SELECT cfdb._fold()")  # This can bring in the rows of a followed table.
            if not link.value(_UNTOUCHED):
                raise _InUse
            indexes = link.rows(_INDEXES)
            link.script(";".join(drop for drop, _ in indexes))
            link.run("ALTER TABLE cfdb.ratings DISABLE TRIGGER log_inserts")
    except CfdbError:
        return None
    return ";".join(create for _, create in indexes)


def _fill_empty_table(link: Link, parsed: Ratings, restore: str, report: Progress) -> None:
    now = np.datetime64(link.value("SELECT statement_timestamp() AT TIME ZONE 'UTC'"), "us")
    _copy_ratings(link, "cfdb.ratings", parsed, now, report)
    link.run("SET LOCAL maintenance_work_mem = '256MB'")
    link.script(restore)
    link.run("ALTER TABLE cfdb.ratings ENABLE TRIGGER log_inserts")
    report(0.8)
    link.run("SELECT cfdb._recount()")
    # As _first_rating_of_item does, which for every id would add a seventh to the load.
    times = np.fmin(now if parsed.times is None else parsed.times, now).view(np.int64)
    is_real = (abs(times) > _DAY) & (times > np.datetime64("1900-01-02", "us").view(np.int64))
    order = np.where(is_real, times, times + _LATER)
    for side, (ids, rows) in ("user", parsed.users), ("item", parsed.items):
        first = np.full(len(ids), 2 * _LATER)
        np.minimum.at(first, rows, order)
        rated = first < 2 * _LATER
        first = np.where(first > _LATER / 2, first - _LATER, first)[rated]
        link.run(
            f"""INSERT INTO cfdb.{side}s AS known ({side}_id, created_at)
                SELECT id, timestamptz 'epoch' + micros * interval '1 microsecond'
                FROM unnest(%b::text[], %b::bigint[]) first (id, micros)
                ON CONFLICT ({side}_id) DO NOTHING""",
            [ids.filter(rated).to_pylist(), first.tolist()],
        )


_PUT_ITEMS = """
    SELECT count(*) FILTER (WHERE NOT known), count(*) FILTER (WHERE known)
    FROM (SELECT given.*, EXISTS (SELECT FROM cfdb.items WHERE item_id = given.item_id) AS known
          FROM json_populate_recordset(NULL::cfdb.items, %s::json) given OFFSET 0) listed,
         cfdb.put_item(item_id, title, tags, available, weight, created_at)"""


def store_items(link: Link, catalog: Catalog) -> LoadReport:
    """Columns and cells that the source lacks keep their stored value."""
    added = replaced = 0
    with link.transaction():
        for batch in catalog.table.to_batches(MAX_LIST):
            document = json.dumps(batch.to_pylist(), default=str)
            new, known = link.rows(_PUT_ITEMS, [document])[0]
            added, replaced = added + new, replaced + known
    return catalog.report.stored(added, replaced)
