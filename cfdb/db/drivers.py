"""Connects with psycopg as an engine of another driver would, or refuses to."""

from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any

from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Conninfo

from cfdb.errors import InvalidInput, Unavailable

if TYPE_CHECKING:
    from sqlalchemy import Engine

_REMEDY = "Pass a postgresql:// URL, or an engine made with a postgresql+psycopg:// URL."
_RENAMED = {"database": "dbname", "ssl": "sslmode", "timeout": "connect_timeout"}
# These bear on neither where a connection goes nor how it is secured.
_DRIVERS_OWN = {
    *("autocommit", "context", "prepare_threshold", "row_factory"),
    *("connection_factory", "cursor_factory"),
    *("command_timeout", "server_settings", "statement_cache_size"),
    *("max_cacheable_statement_size", "max_cached_statement_lifetime"),
    *("prepared_statement_cache_size", "prepared_statement_name_func"),
}
_SESSION_SETTINGS = """
    SELECT name, setting FROM pg_settings WHERE source = 'session'
      AND name NOT IN ('transaction_isolation', 'transaction_read_only', 'transaction_deferrable')
    UNION ALL SELECT 'role', current_setting('role')"""
_SET = """
    SELECT set_config(%(name)s, %(value)s, false)
    WHERE current_setting(%(name)s, true) IS DISTINCT FROM %(value)s"""


def libpq_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Takes those of psycopg, psycopg2, asyncpg or pg8000."""
    known = {option.keyword.decode() for option in Conninfo.get_defaults()}
    found = {"connect_timeout": 10, **conninfo_to_dict(arguments.get("dsn") or "")}
    for name, value in arguments.items():
        if name in _DRIVERS_OWN or name == "dsn" or value is None:
            continue
        if name == "ssl":
            value = {False: "disable", "true": "require"}.get(value, value)
        # A function or an SSLContext has no equal in libpq.
        usable = not callable(value) and (name != "ssl" or isinstance(value, str))
        if not usable or _RENAMED.get(name, name) not in known:
            raise InvalidInput(f"cfdb cannot apply the connection's `{name}` setting. {_REMEDY}")
        found[_RENAMED.get(name, name)] = (
            ",".join(map(str, value)) if isinstance(value, list | tuple) else value
        )
    return found | {"client_encoding": "utf8"}


def new_engine(arguments: Mapping[str, Any], is_async: bool) -> "Engine":
    from sqlalchemy import create_engine

    return create_engine(
        "postgresql+psycopg_async://" if is_async else "postgresql+psycopg://",
        connect_args={**arguments, "prepare_threshold": None},
        pool_size=32,
        pool_reset_on_return=None,  # Pooled gives back only what is outside any transaction.
        use_native_hstore=False,
    )


def engine_like(theirs: "Engine", is_async: bool) -> "Engine":
    """Each new connection copies a new one of theirs, since a password may be a short-lived token."""
    from sqlalchemy import event

    if not event.contains(theirs, "do_connect", _note_arguments):
        event.listen(theirs, "do_connect", _note_arguments)
    ours = new_engine({}, is_async)

    @event.listens_for(ours, "do_connect")
    def copy_arguments(dialect: Any, record: Any, _: Any, arguments: dict[str, Any]) -> None:
        given, record.info["settings"] = _observe(theirs)
        arguments.update(given)

    @event.listens_for(ours, "connect")
    def copy_settings(connection: Any, record: Any) -> None:
        with closing(connection.cursor()) as cursor:
            for name, value in record.info["settings"].items():
                cursor.execute(_SET, {"name": name, "value": value})
        connection.commit()

    return ours


def _note_arguments(dialect: Any, record: Any, _: Any, arguments: dict[str, Any]) -> None:
    record.info[__name__] = arguments


def _observe(engine: "Engine") -> tuple[dict[str, Any], dict[str, str]]:
    """The arguments that the engine connects with, and what its listeners then set."""
    pool = engine.pool.recreate()  # The engine's own may be used up.
    try:
        with closing(pool.connect()) as connection, closing(connection.cursor()) as cursor:
            arguments = connection.info.get(__name__)
            cursor.execute(_SESSION_SETTINGS)
            settings = dict(cursor.fetchall())
    except Exception as error:  # Each driver has its own.
        raise Unavailable(f"No connection to PostgreSQL could be had: {error}") from None
    finally:
        pool.dispose()
    if arguments is None:
        raise InvalidInput(f"cfdb cannot see how this engine's own creator connects. {_REMEDY}")
    return libpq_arguments(arguments), (arguments.get("server_settings") or {}) | settings
