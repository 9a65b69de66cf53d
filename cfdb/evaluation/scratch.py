"""A second cfdb that lives in a transaction which is never committed.

No other session can see it, and neither an error nor a killed process can leave it behind.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from cfdb.db.connection import Link
from cfdb.errors import InvalidInput, NotPermitted
from cfdb.install.migrate import migrate
from cfdb.schema.version import installed

_MAY_CREATE = """
    SELECT coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = %s),
                    has_database_privilege(current_database(), 'CREATE'))"""

_REWRITABLE = """
    SELECT relname::text, pg_relation_size(oid) FROM pg_class
    WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'cfdb.items'::regclass)
      AND relkind = 'r' AND starts_with(relname, '_') AND NOT relhastriggers
      AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = pg_class.oid AND attgenerated <> '')"""
_REWRITE = """
    CREATE UNLOGGED TABLE cfdb.evaluation_kept AS TABLE {table};
    TRUNCATE {table};
    INSERT INTO {table} OVERRIDING SYSTEM VALUE TABLE cfdb.evaluation_kept;
    DROP TABLE cfdb.evaluation_kept;
    ANALYZE {table}"""
_SLACK_BYTES = 65536


@contextmanager
def undone(link: Link) -> Iterator[None]:
    """Whatever is written inside is rolled back."""
    # A name of its own, since an interrupt can leave inner savepoints unreleased.
    savepoint = f"cfdb_{uuid.uuid4().hex}"
    with link.transaction():
        link.script(f"SAVEPOINT {savepoint}")
        try:
            yield
        finally:
            link.script(f"ROLLBACK TO {savepoint}; RELEASE {savepoint}")


@contextmanager
def scratch_schema(live: Link, name: str | None) -> Iterator[Link]:
    """A link to an empty, migrated schema."""
    with undone(live):
        scratch = live.for_schema(name or f"cfdb_scratch_{uuid.uuid4().hex}")
        if not live.value(_MAY_CREATE, [scratch.schema]):
            raise NotPermitted(
                "Evaluation works on a scratch copy, which this role may not create. Grant it CREATE "
                "on the database, or give it an empty schema and name that as scratch_schema "
                "(--scratch-schema)."
            )
        if installed(scratch):
            raise InvalidInput(
                f"Schema {name!r} holds a recommender. Name an empty scratch_schema."
            )
        migrate(scratch)
        yield scratch


class Compactor:
    """Nothing vacuums inside a transaction, so every read would wade through ever more dead rows.
    This rewrites the private tables that have doubled in size."""

    def __init__(self, scratch: Link) -> None:
        self._scratch = scratch
        self._sizes: dict[str, int] = {}

    def run(self) -> None:
        for table, size in self._scratch.rows(_REWRITABLE):
            if size > 2 * self._sizes.get(table, 0) + _SLACK_BYTES:
                self._scratch.run(_REWRITE.format(table=f'cfdb."{table}"'))
                self._sizes[table] = self._scratch.value(
                    f"SELECT pg_relation_size('cfdb.\"{table}\"')"
                )
