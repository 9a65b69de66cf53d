"""Which schemas this release can use."""

from cfdb.db.connection import Link
from cfdb.errors import SchemaMismatch

# Raise VERSION with every release that changes a table or a function. Raise OLDEST_CLIENT only
# when older clients would go wrong on the new schema, since that rules out a rolling deploy.
VERSION = 2
OLDEST_CLIENT = 1


def installed(link: Link) -> tuple[int, int, str] | None:
    """The version, oldest client and digest of the installed functions, if there are any."""
    if not link.value("SELECT to_regprocedure('cfdb._version()') IS NOT NULL"):
        return None
    version, oldest_client, digest = link.rows("SELECT * FROM cfdb._version()")[0]
    if oldest_client > VERSION:
        raise SchemaMismatch(
            f"Schema {link.schema!r} is at version {version}, too new for this client. Upgrade cfdb."
        )
    return version, oldest_client, digest


def require_usable(link: Link) -> None:
    found = installed(link)
    if found is None or found[0] < VERSION:
        state = "is not installed" if found is None else f"is at version {found[0]} of {VERSION}"
        raise SchemaMismatch(
            f"cfdb {state} in schema {link.schema!r}. Run `cfdb migrate` or call migrate()."
        )
