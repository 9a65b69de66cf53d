"""How clients reach the server, whose socket lies in its own data folder."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from psycopg.pq import PGconn, Ping

from cfdb.errors import Unavailable

SUPERUSER = "postgres"
PORT = 5432
SOCKET = f".s.PGSQL.{PORT}"
_MAX_SOCKET_PATH_BYTES = 100


def url(data: Path) -> str:
    # The port is spelled out because PGPORT would otherwise change the socket's name.
    return f"postgresql://{SUPERUSER}@/postgres?host={quote(str(_host(data)))}&port={PORT}"


def answers(data: Path) -> bool:
    """Whether the server takes logins. One that is recovering connects, but refuses."""
    return PGconn.ping(f"{url(data)}&connect_timeout=10".encode()) == Ping.OK


def _host(data: Path) -> Path:
    """The data folder, or a short link to it where libpq cannot take its path."""
    if len(os.fsencode(data / SOCKET)) <= _MAX_SOCKET_PATH_BYTES and "," not in str(data):
        return data
    links = Path(f"/tmp/cfdb-{os.geteuid()}")  # TMPDIR can itself be too long.
    links.mkdir(mode=0o700, exist_ok=True)
    found = links.lstat()
    if found.st_uid != os.geteuid() or found.st_mode & 0o077 or not stat.S_ISDIR(found.st_mode):
        raise Unavailable(f"{links} is not a private folder. Remove it, or use a shorter path.")
    link = links / hashlib.sha256(os.fsencode(data)).hexdigest()[:20]
    with suppress(FileExistsError):
        link.symlink_to(data)
    return link
