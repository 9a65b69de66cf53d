"""A first large load, which builds its indexes afterwards and logs no rows."""

from collections.abc import Iterator
from contextlib import contextmanager

from cfdb.db.connection import Link
from cfdb.errors import CfdbError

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
def stripped(link: Link, table: str, is_large: bool) -> Iterator[bool]:
    """Takes the indexes and the log trigger off for the block, and says whether it did. It does not
    if the table has rows, is in use, or is not this role's to alter. Needs a transaction."""
    restore = _strip(link, table) if is_large else None
    yield restore is not None
    if restore is not None:
        link.run("SET LOCAL maintenance_work_mem = '256MB'")
        link.script(restore)
        link.run(f"ALTER TABLE cfdb.{table} ENABLE TRIGGER log_inserts")


def _strip(link: Link, table: str) -> str | None:
    if not link.value(_UNTOUCHED.format(table)):
        return None
    try:
        with link.transaction():
            link.run("SELECT cfdb._lock_builds(), cfdb._lock_upkeep()")
            link.run(f"LOCK cfdb.{table} NOWAIT")
            # Waiting later for the writer of an id, who may be waiting to rate, would deadlock.
            link.run("LOCK cfdb.users, cfdb.items IN SHARE ROW EXCLUSIVE MODE NOWAIT")
            link.run("SELECT cfdb._fold()")  # This can bring in the rows of a followed table.
            if not link.value(_UNTOUCHED.format(table)):
                raise _InUse
            indexes = link.rows(_INDEXES.format(table))
            link.script(";".join(drop for drop, _ in indexes))
            link.run(f"ALTER TABLE cfdb.{table} DISABLE TRIGGER log_inserts")
    except CfdbError:
        return None
    return ";".join(create for _, create in indexes)
