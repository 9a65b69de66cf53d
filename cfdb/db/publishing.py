"""The one way to change a cache from Python."""

from collections.abc import Iterator
from contextlib import contextmanager

from cfdb.db.connection import Link


@contextmanager
def publishing(link: Link, *, as_build: bool = False) -> Iterator[None]:
    """A transaction that holds the upkeep lock and starts with the log folded. Readers see all of
    what it stores or none. With `as_build`, it first takes its turn among builds and settings."""
    with link.transaction():
        if as_build:
            link.run("SELECT cfdb._lock_builds()")
        link.run("SELECT cfdb._lock_upkeep()")
        link.run("SELECT cfdb._fold()")
        yield
