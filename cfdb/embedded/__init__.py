"""A private PostgreSQL in a folder. It listens only on a socket and outlives its starter."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cfdb.errors import Unavailable

_DATA = "pgdata"


def start(folder: str | os.PathLike[str]) -> str:
    """Create and start the folder's server as needed, and return its libpq URL."""
    data = Path(folder).expanduser().resolve() / _DATA
    with _explained(f"start PostgreSQL in {folder}"):
        from cfdb.embedded import address

        if not address.answers(data):
            from cfdb.embedded import server  # Only a cold start pays for this import.

            server.start(data)
        return address.url(data)


def stop(folder: str | os.PathLike[str]) -> bool:
    """Shut the folder's server down, and say whether it was running. The data stays."""
    data = Path(folder).expanduser().resolve() / _DATA
    with _explained(f"stop PostgreSQL in {folder}"):
        from cfdb.embedded import server

        return data.exists() and server.stop(data)


def program(name: str) -> Path:
    """Find a PostgreSQL program, such as psql or pg_dump, of the newest version at hand."""
    with _explained(f"find {name}"):
        from cfdb.embedded import programs

        path = programs.find() / name
        if not path.exists():
            raise Unavailable(f"{path.parent} has no {name}. Install PostgreSQL's client programs.")
        return path


@contextmanager
def _explained(task: str) -> Iterator[None]:
    if sys.platform == "win32":
        raise Unavailable(f"Cannot {task} on Windows. Use WSL, or set CFDB_URL to a server.")
    try:
        yield
    except OSError as error:
        raise Unavailable(f"Cannot {task}: {error}. Check the path and its permissions.") from error
