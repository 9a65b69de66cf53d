"""Creates, upgrades and removes the schema."""

import io
from pathlib import Path

from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from cfdb.connection import Link
from cfdb.errors import InvalidInput
from cfdb.schema import routines
from cfdb.schema.caches import metadata
from cfdb.schema.names import lock_key, quoted
from cfdb.schema.version import VERSION, installed

VERSION_TABLE = "_alembic_version"

_OWN_FUNCTIONS = """
    SELECT format('%%s.%%I(%%s)', pronamespace::regnamespace, proname,
                  pg_get_function_identity_arguments(oid))
    FROM pg_proc WHERE pronamespace = to_regnamespace(%s) AND proname = ANY (%s)"""
_NOT_JUST_DEFINED = " AND xmin <> (SELECT xmin FROM pg_proc WHERE oid = 'cfdb._version'::regproc)"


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
        if found and (found[0] > VERSION or found[2] == routines.digest()):
            return
        if found:
            link.run("SELECT cfdb._lock_builds(), cfdb._lock_upkeep()")
        else:
            _claim_schema(link)
        _upgrade_tables(link)
        install_routines(link)


def install_routines(link: Link) -> None:
    # The functions call each other in no particular order.
    checking = link.value("SELECT current_setting('check_function_bodies')")
    link.run("SET LOCAL check_function_bodies = off")
    link.script(routines.render(link.schema))
    link.run("SELECT set_config('check_function_bodies', %s, true)", [checking])
    # An old signature left beside a new one would make calls ambiguous.
    if outdated := _functions(link, _NOT_JUST_DEFINED):
        link.script(f"DROP FUNCTION {outdated}")
    link.script(f"REVOKE ALL ON FUNCTION {_functions(link)} FROM PUBLIC")


def uninstall(link: Link) -> None:
    """Drops cfdb's objects, and the schema if that leaves it empty."""
    with link.transaction():
        _take_turn(link)
        if installed(link) is None:
            return
        schema = quoted(link.schema)

        def listed(names: list[str]) -> str:
            return ", ".join(f"{schema}.{name}" for name in names)

        _refuse_if_depended_on(link)
        link.script(
            f"DROP FUNCTION {_functions(link)} CASCADE;"
            f"DROP VIEW IF EXISTS {listed(routines.defined('VIEW'))} CASCADE;"
            f"DROP TYPE {listed(routines.defined('TYPE'))};"
            f"DROP TABLE {listed(_tables())}"
        )
        if link.value(
            """SELECT pg_has_role(nspowner, 'USAGE') AND nspname <> 'public'
                      AND has_database_privilege(current_database(), 'CREATE')
                      AND NOT EXISTS (SELECT FROM pg_depend WHERE refobjid = pg_namespace.oid)
               FROM pg_namespace WHERE nspname = %s""",
            [link.schema],
        ):
            link.script(f"DROP SCHEMA {schema}")


def _refuse_if_depended_on(link: Link) -> None:
    """Uninstalling must not take an application's own view or column along."""
    relations = _tables() + routines.defined("VIEW")
    dependents = link.rows(
        """WITH ours AS (
               SELECT oid FROM pg_class WHERE relnamespace = to_regnamespace(%(schema)s)
                 AND relname = ANY (%(relations)s)
               UNION ALL
               SELECT oid FROM pg_proc WHERE pronamespace = to_regnamespace(%(schema)s)
                 AND proname = ANY (%(functions)s))
           SELECT DISTINCT ev_class::regclass::text
           FROM pg_depend JOIN pg_rewrite ON pg_rewrite.oid = objid
           WHERE refobjid IN (TABLE ours) AND ev_class NOT IN (TABLE ours)""",
        {
            "schema": quoted(link.schema),
            "relations": relations,
            "functions": routines.defined("FUNCTION"),
        },
    )
    if dependents:
        names = ", ".join(name for (name,) in dependents)
        raise InvalidInput(f"These views depend on cfdb: {names}. Drop them, then uninstall.")


def _tables() -> list[str]:
    return [table.name for table in metadata.tables.values()] + [VERSION_TABLE]


def _functions(link: Link, condition: str = "") -> str:
    arguments = [quoted(link.schema), routines.defined("FUNCTION")]
    return ", ".join(name for (name,) in link.rows(_OWN_FUNCTIONS + condition, arguments))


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
            "relations": _tables() + routines.defined("VIEW"),
            "functions": routines.defined("FUNCTION"),
        },
    )
    if taken and (VERSION_TABLE,) not in taken:
        names = ", ".join(sorted(name for (name,) in taken))
        raise InvalidInput(
            f"Schema {link.schema!r} already holds {names}. Give cfdb a schema of its own."
        )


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
    link.run(f"DELETE FROM cfdb.{VERSION_TABLE}")
    link.run(f"INSERT INTO cfdb.{VERSION_TABLE} VALUES (%s)", [current])
