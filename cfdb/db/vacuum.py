"""Frees the space of churning tables sooner than autovacuum would.

Autovacuum is left to do it inside a transaction, where this role may not vacuum, or where it takes
longer than the role's statement_timeout.
"""

from contextlib import suppress

from cfdb.db.connection import Link
from cfdb.errors import Unavailable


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
