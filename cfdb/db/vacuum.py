"""Frees the space of churning tables sooner than autovacuum would.

Autovacuum is left to do it inside a transaction, where this role may not vacuum, or where it takes
longer than the role's statement_timeout.
"""

from contextlib import suppress

from cfdb.db.connection import Link
from cfdb.errors import Unavailable

# Any role may read these columns. A standby's sender has no database, and vacuum ignores vacuums.
_HELD_BACK = """
    SELECT max(age(oldest)) > age(%s::text::xid) FROM (
        SELECT unnest(ARRAY[backend_xmin, backend_xid]) FROM pg_stat_activity
        WHERE coalesce(datname = current_database(), true) AND usesysid IS NOT NULL
          AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
        UNION ALL SELECT xmin FROM pg_replication_slots
        UNION ALL SELECT transaction FROM pg_prepared_xacts WHERE database = current_database()
    ) holders (oldest) WHERE oldest IS NOT NULL"""


def is_held_back(link: Link, transaction: str) -> bool:
    """Whether someone still keeps vacuum from freeing what that transaction deleted."""
    return bool(link.value(_HELD_BACK, [transaction]))


def vacuum(link: Link, tables: list[str], *, shrink: bool = True) -> None:
    """To shrink a table that is in use, it waits for up to five seconds."""
    _run(link, tables, "ANALYZE" if shrink else "ANALYZE, TRUNCATE false")


def make_room(link: Link, tables: list[str]) -> None:
    """Before all rows are replaced, so that the new ones reuse the space of the last but one.
    Just after a replacement would be too soon, as others may still see the old rows."""
    _run(link, tables, "TRUNCATE false")


def _run(link: Link, tables: list[str], options: str) -> None:
    if link.outside_transaction:
        names = ", ".join(f"cfdb.{name}" for name in tables)
        with suppress(Unavailable):
            link.run(f"VACUUM (SKIP_LOCKED, {options}) {names}")
