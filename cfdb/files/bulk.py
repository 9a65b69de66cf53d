"""A first large load, which builds its indexes afterwards and logs no rows."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from cfdb.db.connection import Link
from cfdb.errors import CfdbError
from cfdb.files.ids import Ids
from cfdb.files.times import Times

# Below this, the ordinary path is quick and locks no one out.
BULK_ROWS = 20_000

_DAY, _LATER = 86_400 * 10**6, 2**61  # in microseconds; the second is beyond any time

_UNTOUCHED = """
    SELECT cfdb._sees_latest_commits() AND NOT EXISTS (SELECT FROM cfdb.{})
           AND NOT EXISTS (SELECT FROM cfdb.item_aliases)"""

_INDEXES = """
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
           format('%s; ALTER TABLE %s ADD PRIMARY KEY USING INDEX %I', pg_get_indexdef(conindid),
                  conrelid::regclass, conname)
    FROM pg_constraint WHERE conrelid = 'cfdb.{0}'::regclass AND contype = 'p'
    UNION ALL
    SELECT format('DROP INDEX %s', indexrelid::regclass), pg_get_indexdef(indexrelid)
    FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid = 'cfdb.{0}'::regclass AND starts_with(relname, '{0}_by_')"""


class _InUse(CfdbError):
    pass


@contextmanager
def stripped(link: Link, is_large: bool, table: str, *derived: str) -> Iterator[bool]:
    """Takes the indexes and the log trigger off for the block, and says whether it did. It does not
    if a table has rows, is in use, or is not this role's to alter. Needs a transaction."""
    restore = _strip(link, [table, *derived]) if is_large else None
    yield restore is not None
    if restore is not None:
        link.run("SET LOCAL maintenance_work_mem = '256MB'")
        link.script(restore)
        link.run(f"ALTER TABLE cfdb.{table} ENABLE TRIGGER log_inserts")


def _strip(link: Link, tables: list[str]) -> str | None:
    if not link.value(_UNTOUCHED.format(tables[0])):
        return None
    try:
        with link.transaction():
            link.run("SELECT cfdb._lock_builds(), cfdb._lock_upkeep()")
            link.run(f"LOCK {', '.join(f'cfdb.{table}' for table in tables)} NOWAIT")
            # Waiting later for the writer of an id, who may be waiting to rate, would deadlock.
            link.run("LOCK cfdb.users, cfdb.items IN SHARE ROW EXCLUSIVE MODE NOWAIT")
            link.run("SELECT cfdb._fold()")  # This can bring in the rows of a followed table.
            if not all(link.value(_UNTOUCHED.format(table)) for table in tables):
                raise _InUse
            indexes = [row for table in tables for row in link.rows(_INDEXES.format(table))]
            link.script(";".join(drop for drop, _ in indexes))
            link.run(f"ALTER TABLE cfdb.{tables[0]} DISABLE TRIGGER log_inserts")
    except CfdbError:
        return None
    return ";".join(create for _, create in indexes)


def register_ids(link: Link, users: Ids, items: Ids, times: Times) -> None:
    """Adds the ids that rows name, each as old as its first row. That is what _first_rating_of_item
    gives, which for every id would read the whole table out of order."""
    micros = times.view(np.int64)
    is_real = (abs(micros) > _DAY) & (times > np.datetime64("1900-01-02", "us"))
    order = np.where(is_real, micros, micros + _LATER)
    for side, (ids, rows) in ("user", users), ("item", items):
        first = np.full(len(ids) + 1, 2 * _LATER)  # The last is for rows without an id.
        np.minimum.at(first, rows, order)
        named = first[:-1] < 2 * _LATER
        first = np.where(first > _LATER / 2, first - _LATER, first)[:-1][named]
        link.run(
            f"""INSERT INTO cfdb.{side}s AS known ({side}_id, created_at)
                SELECT id, timestamptz 'epoch' + micros * interval '1 microsecond'
                FROM unnest(%b::text[], %b::bigint[]) first (id, micros)
                ON CONFLICT ({side}_id) DO NOTHING""",
            [ids.filter(named).to_pylist(), first.tolist()],
        )
