"""Writes parsed ratings and catalogs into the tables, all rows or none."""

import json
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from cfdb.connection import Link
from cfdb.errors import CfdbError
from cfdb.ingest import copy
from cfdb.ingest.ratings import ParsedRatings
from cfdb.ingest.report import LoadReport
from cfdb.limits import MAX_LIST
from cfdb.vacuum import vacuum

# Below this, the ordinary path is quick and locks no one out.
_BULK_ROWS = 20_000

_STAGE = """
    CREATE TEMP TABLE cfdb_staged (
        user_id text COLLATE "C", item_id text COLLATE "C", rating float8, rated_at timestamptz)"""

# Two aliases of one item can make a pair appear twice, though the source has it once.
_RESOLVE_ALIASES = """
    WITH taken AS (
        DELETE FROM pg_temp.cfdb_staged
        WHERE item_id IN (SELECT alias FROM cfdb.item_aliases UNION SELECT item_id FROM cfdb.item_aliases)
        RETURNING user_id, coalesce((SELECT a.item_id FROM cfdb.item_aliases a
                                     WHERE alias = cfdb_staged.item_id), item_id) AS item_id,
                  rating, rated_at)
    INSERT INTO pg_temp.cfdb_staged
    SELECT DISTINCT ON (user_id, item_id) user_id, item_id,
           CASE WHEN feedback = 'implicit' THEN sum(rating) OVER (PARTITION BY user_id, item_id)
                ELSE rating END, rated_at
    FROM taken, cfdb.settings ORDER BY user_id, item_id, rated_at DESC, rating DESC"""

_REMOVE_ABSENT = """
    WITH removed AS (
        DELETE FROM cfdb.ratings r WHERE NOT EXISTS (
            SELECT FROM pg_temp.cfdb_staged s WHERE (s.user_id, s.item_id) = (r.user_id, r.item_id))
        RETURNING item_id)
    SELECT count(*), array_agg(DISTINCT item_id) FROM removed"""

# A row without a time that repeats the stored rating is left alone, and keeps its time.
_UPSERT = """
    WITH compared AS MATERIALIZED (
        SELECT s.*, r.rating IS NOT NULL AS known,
               NOT %(add)s AND r.rating = s.rating AND r.rated_at = coalesce(s.rated_at, r.rated_at) AS same
        FROM pg_temp.cfdb_staged s LEFT JOIN cfdb.ratings r USING (user_id, item_id)
    ), written AS (
        INSERT INTO cfdb.ratings AS r (user_id, item_id, rating, rated_at)
        SELECT user_id, item_id, rating, coalesce(rated_at, statement_timestamp())
        FROM compared WHERE same IS NOT TRUE ORDER BY user_id, item_id
        ON CONFLICT (user_id, item_id) DO UPDATE
        SET rating = excluded.rating + CASE WHEN %(add)s THEN r.rating ELSE 0 END,
            rated_at = CASE WHEN %(add)s THEN greatest(r.rated_at, excluded.rated_at)
                            ELSE excluded.rated_at END)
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
    link: Link, parsed: ParsedRatings, mode: str, report: Callable[[float], None]
) -> LoadReport:
    size = len(parsed.values)
    with link.transaction():
        if size >= _BULK_ROWS and (restore := _strip_empty_table(link)):
            _fill_empty_table(link, parsed, restore, report)
            added, replaced, removed = size, 0, 0
        else:
            link.run(_STAGE)
            _copy_ratings(link, "pg_temp.cfdb_staged", parsed, np.datetime64("NaT", "us"), report)
            link.run("ANALYZE pg_temp.cfdb_staged")
            link.run(_RESOLVE_ALIASES)
            removed, thinned = link.rows(_REMOVE_ABSENT)[0] if mode == "replace" else (0, None)
            added, replaced = link.rows(_UPSERT, {"add": mode == "add"})[0]
            link.run("DROP TABLE pg_temp.cfdb_staged")
            if thinned:
                link.run("SELECT cfdb._drop_bare_items(%s)", [thinned])
    if size >= _BULK_ROWS:
        # Only a vacuumed table can be read from its indexes alone.
        vacuum(link, ["ratings", "_changes", "items"])
    return LoadReport(parsed.read, added, replaced, parsed.read - added - replaced, removed)


def _copy_ratings(
    link: Link,
    table: str,
    parsed: ParsedRatings,
    untimed: np.datetime64,
    report: Callable[[float], None],
) -> None:
    users, items = copy.texts(parsed.user_ids), copy.texts(parsed.item_ids)

    def fields(start: int, stop: int) -> list[copy.Field]:
        report(0.5 * start / len(parsed.values))
        rows = slice(start, stop)
        times = np.full(stop - start, untimed) if parsed.times is None else parsed.times[rows]
        return [
            users.take(parsed.users[rows]),
            items.take(parsed.items[rows]),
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


def _fill_empty_table(
    link: Link, parsed: ParsedRatings, restore: str, report: Callable[[float], None]
) -> None:
    now = np.datetime64(link.value("SELECT statement_timestamp() AT TIME ZONE 'UTC'"), "us")
    _copy_ratings(link, "cfdb.ratings", parsed, now, report)
    link.run("SET LOCAL maintenance_work_mem = '256MB'")
    link.script(restore)
    link.run("ALTER TABLE cfdb.ratings ENABLE TRIGGER log_inserts")
    report(0.8)
    link.run("SELECT cfdb._recount()")
    for side, ids, rows in (
        ("user", parsed.user_ids, parsed.users),
        ("item", parsed.item_ids, parsed.items),
    ):
        first = np.full(len(ids), now)
        if parsed.times is not None:
            np.minimum.at(first.view(np.int64), rows, np.fmin(parsed.times, now).view(np.int64))
        link.run(
            f"""INSERT INTO cfdb.{side}s AS known ({side}_id, created_at)
                SELECT id, timestamptz 'epoch' + micros * interval '1 microsecond'
                FROM unnest(%b::text[], %b::bigint[]) first (id, micros)
                ON CONFLICT ({side}_id) DO NOTHING""",
            [ids.to_pylist(), first.view(np.int64).tolist()],
        )


_PUT_ITEMS = """
    SELECT count(*) FILTER (WHERE NOT known), count(*) FILTER (WHERE known)
    FROM (SELECT given.*, EXISTS (SELECT FROM cfdb.items WHERE item_id = given.item_id) AS known
          FROM json_populate_recordset(NULL::cfdb.items, %s::json) given OFFSET 0) listed,
         cfdb.put_item(item_id, title, tags, available, weight, created_at)"""


def store_items(link: Link, items: pa.Table) -> LoadReport:
    """Columns and cells that the source lacks keep their stored value."""
    added = replaced = 0
    with link.transaction():
        for batch in items.to_batches(MAX_LIST):
            document = json.dumps(batch.to_pylist(), default=str)
            new, known = link.rows(_PUT_ITEMS, [document])[0]
            added, replaced = added + new, replaced + known
    return LoadReport(len(items), added, replaced, 0, 0)
