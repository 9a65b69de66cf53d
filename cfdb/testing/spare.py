"""A test database that is emptied and used again.

A new database takes tens of milliseconds to copy, and each new connection as long again to compile
cfdb's functions. This keeps both for as long as tests change only rows.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing

import psycopg
from sqlalchemy import Engine

from cfdb.db.targets import connection_arguments, engine_for

# Any DDL writes one of these catalogs. Objects from initdb have ids below 16384.
_CATALOGS = "pg_class", "pg_proc", "pg_trigger", "pg_rewrite", "pg_constraint", "pg_attrdef"
_DEFINITIONS = " UNION ALL ".join(
    [f"SELECT oid, xmin::text FROM {name} WHERE oid >= 16384" for name in _CATALOGS]
    + ["SELECT oid, xmin::text FROM pg_namespace WHERE nspname !~ '^pg_' ORDER BY 1, 2"]
)
_DELETES = """
    SELECT string_agg(format('DELETE FROM cfdb.%I', tablename), ';') FROM pg_tables
    WHERE schemaname = 'cfdb' AND tablename <> '_alembic_version'"""
_OTHERS_AT_WORK = """
    SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
      AND backend_type = 'client backend' AND state <> 'idle'"""


class Spare:
    def __init__(self, create: Callable[[], AbstractContextManager[tuple[str, str]]]) -> None:
        self._create = create
        self._held = ExitStack()
        self._ready: tuple[str, Engine] | None = None

    def take(self) -> tuple[str, Engine]:
        """The URL of a clean database, and a pool of connections to it."""
        if self._ready is None:
            _, url = self._held.enter_context(self._create())
            admin = psycopg.connect(**connection_arguments(url), autocommit=True)
            self._admin = self._held.enter_context(closing(admin))
            self._definitions = admin.execute(_DEFINITIONS).fetchall()
            engine = engine_for(url)
            self._held.callback(engine.dispose)
            self._ready = url, engine
        return self._ready

    def clear(self) -> None:
        """Deletes every row, or else gives the database up."""
        try:
            if not self._emptied():
                self.close()
        except psycopg.Error:  # Such as a role that may not turn triggers off.
            self.close()

    def close(self) -> None:
        self._ready = None
        self._held.close()

    def _emptied(self) -> bool:
        run = self._admin.execute
        if run(_OTHERS_AT_WORK).rowcount or run(_DEFINITIONS).fetchall() != self._definitions:
            return False
        [(deletes,)] = run(_DELETES)
        run(f"SET session_replication_role = replica; SET synchronous_commit = off; {deletes}")
        run("SELECT cfdb._add_built_in_kinds(), setval('cfdb.events_seq_seq', 1, false)")
        return True
