"""Creates, upgrades and removes the schema."""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from psycopg.errors import LockNotAvailable
from sqlalchemy.dialects import postgresql
from sqlalchemy.schema import CreateIndex, CreateTable

from cfdb.db.connection import Link
from cfdb.db.names import lock_key, quoted
from cfdb.errors import CfdbError, InvalidInput, NotPermitted, SchemaMismatch, Unavailable
from cfdb.install import routines
from cfdb.schema.columns import Holds, metadata
from cfdb.schema.settings import SETTINGS
from cfdb.schema.tables import VERSION_TABLE, holding
from cfdb.schema.version import VERSION, installed

_PATIENCE_SECONDS = 60

_OWNER = """
    SELECT pg_get_userbyid(relowner), pg_has_role(relowner, 'USAGE')
    FROM pg_class WHERE oid = to_regclass('cfdb.ratings')"""

_PRESENT_OBJECTS = """
    SELECT ARRAY(SELECT oid FROM pg_class WHERE relnamespace = to_regnamespace(%(schema)s)
                 UNION ALL SELECT oid FROM pg_proc WHERE pronamespace = to_regnamespace(%(schema)s))::text"""


def revisions() -> ScriptDirectory:
    # A wheel holds the two folders beside this file; a checkout, at its top level.
    here = Path(__file__).parent
    root = here if (here / "migrations").is_dir() else here.parents[1]
    return ScriptDirectory(root / "alembic", version_locations=[str(root / "migrations/versions")])


def migrate(link: Link) -> None:
    with link.transaction():
        _take_turn(link)
        found = installed(link)
        # A newer schema is left alone, or old code would overwrite newer functions.
        if found and found[0] > VERSION:
            return
        if found and found[2] == routines.digest():
            if link.rows(_OWNER)[0][1]:
                link.run("SELECT cfdb._revoke_from_public()")
        elif found:
            _upgrade_in_use(link)
        else:
            _claim_schema(link)
            _install(link)


def install_routines(link: Link, earlier: str = "{}") -> None:
    """`earlier` is the array of the objects that keep their privileges."""
    _add_missing_tables(link)
    # The functions call each other in no particular order.
    with _setting(link, "check_function_bodies", "off"):
        link.script(routines.render(link.schema))
    link.run("SELECT cfdb._finish_install(%s::oid[])", [earlier])


def uninstall(link: Link) -> None:
    """Drops cfdb's objects, and the schema if that leaves it empty."""
    with link.transaction():
        _take_turn(link)
        found = installed(link)
        if found is None:
            return
        if found[0] > VERSION:
            raise SchemaMismatch(
                f"Schema {link.schema!r} is newer than this client. Upgrade cfdb to uninstall it."
            )
        migrate(link)  # Only the current functions know all that there is to drop.
        drops = link.value("SELECT cfdb._uninstall_sql()")
        _without_waiting(link, "20ms", lambda: link.script(drops))
        if link.value(
            """SELECT pg_has_role(nspowner, 'USAGE') AND nspname <> 'public'
                      AND has_database_privilege(current_database(), 'CREATE')
                      AND NOT EXISTS (SELECT FROM pg_depend WHERE refobjid = pg_namespace.oid)
               FROM pg_namespace WHERE nspname = %s""",
            [link.schema],
        ):
            link.script(f"DROP SCHEMA {quoted(link.schema)}")


@contextmanager
def _setting(link: Link, name: str, value: str) -> Iterator[None]:
    """SET LOCAL would last to the end of a caller's transaction. An error undoes it by rollback."""
    before = link.value("SELECT current_setting(%s)", [name])
    link.run("SELECT set_config(%s, %s, true)", [name, value])
    yield
    link.run("SELECT set_config(%s, %s, true)", [name, before])


def _install(link: Link) -> None:
    earlier = link.value(_PRESENT_OBJECTS, {"schema": quoted(link.schema)})
    _upgrade_tables(link)
    install_routines(link, earlier)


def _upgrade_in_use(link: Link) -> None:
    owner, may_upgrade = link.rows(_OWNER)[0]
    if not may_upgrade:
        raise NotPermitted(f"Only its owner can upgrade cfdb. Run `cfdb migrate` as {owner!r}.")
    link.run("SELECT cfdb._lock_builds(), cfdb._lock_upkeep()")

    def upgrade() -> None:
        # What a superuser's upgrade adds must belong to the owner too.
        with _setting(link, "role", owner):
            # Every call and write starts at one of these, so new ones wait here, holding nothing.
            link.run("LOCK cfdb._levels, cfdb.item_aliases, cfdb.ratings, cfdb.settings")
            _install(link)
            link.run("SELECT cfdb._rescale('Infinity'), cfdb._review_everyone()")

    _without_waiting(link, "100ms", upgrade)


def _without_waiting(link: Link, lock_timeout: str, change: Callable[[], None]) -> None:
    """A change that locks tables one by one holds up live calls, and can deadlock with them. So each
    attempt lets go of everything long before PostgreSQL would look for a victim."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            with link.transaction(), _setting(link, "lock_timeout", lock_timeout):
                return change()
        except CfdbError as error:
            if not isinstance(error.__cause__, LockNotAvailable):
                raise
        time.sleep(0.1)
    raise Unavailable("A long transaction is using cfdb's tables. Try again when it has ended.")


def _take_turn(link: Link) -> None:
    link.run("SELECT pg_advisory_xact_lock(%s::integer, 0)", [lock_key(link.schema)])
    # An advisory lock does not refresh the catalog caches, as a first lock on a table does.
    link.run("SELECT FROM pg_catalog.pg_namespace LIMIT 0")


def _claim_schema(link: Link) -> None:
    # IF NOT EXISTS fails for a role that owns the schema but may not create one.
    if not link.value("SELECT to_regnamespace(%s) IS NOT NULL", [quoted(link.schema)]):
        link.script(f"CREATE SCHEMA {quoted(link.schema)}")
    taken = link.rows(
        """SELECT relname FROM pg_class
           WHERE relnamespace = to_regnamespace(%(schema)s) AND relname = ANY (%(relations)s)
           UNION SELECT proname FROM pg_proc
           WHERE pronamespace = to_regnamespace(%(schema)s) AND proname = ANY (%(functions)s)""",
        {
            "schema": quoted(link.schema),
            "relations": routines.relations(),
            "functions": routines.defined("FUNCTION"),
        },
    )
    if taken and (VERSION_TABLE,) not in taken:
        names = ", ".join(sorted(name for (name,) in taken))
        raise InvalidInput(
            f"Schema {link.schema!r} already holds {names}. Give cfdb a schema of its own."
        )


def _add_missing_tables(link: Link) -> None:
    """A new setting, and a new source's tables, need no revision, since they start out empty."""
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    for name in holding(Holds.learned):
        if link.value("SELECT to_regclass(%s) IS NULL", [f"{quoted(link.schema)}.{name}"]):
            table = metadata.tables[f"cfdb.{name}"]
            link.run(str(CreateTable(table).compile(dialect=dialect)))
            for index in table.indexes:
                link.run(str(CreateIndex(index).compile(dialect=dialect)))
    columns = (f"ADD IF NOT EXISTS {each.name} {each.sql_type}" for each in SETTINGS)
    link.run(f"ALTER TABLE cfdb._settings {', '.join(columns)}")


def _upgrade_tables(link: Link) -> None:
    """Has Alembic write the revisions as SQL. That needs none of its process-wide state, so it
    works on any connection, from any thread, and inside the host's own migration."""
    # No key, so that a data-only dump can restore its row beside the one that is there.
    link.run(
        f"CREATE TABLE IF NOT EXISTS cfdb.{VERSION_TABLE} (version_num varchar(32) NOT NULL);"
        f"ALTER TABLE cfdb.{VERSION_TABLE} REPLICA IDENTITY FULL"
    )
    current = link.value(f"SELECT max(version_num) FROM cfdb.{VERSION_TABLE}")
    script = io.StringIO()
    context = MigrationContext.configure(
        dialect_name="postgresql",
        dialect_opts={"paramstyle": "named"},
        opts={"as_sql": True, "output_buffer": script},
    )
    for revision in reversed(list(revisions().iterate_revisions("head", current or "base"))):
        revision.module.upgrade(Operations(context), link.schema)
        current = revision.revision
    link.script(script.getvalue())
    link.run(f"DELETE FROM cfdb.{VERSION_TABLE} WHERE true")
    link.run(f"INSERT INTO cfdb.{VERSION_TABLE} VALUES (%s)", [current])
