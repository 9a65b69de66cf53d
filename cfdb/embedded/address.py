"""How clients reach the server, whose socket lies in its own data folder."""

import os
import socket
import stat
import struct
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from cfdb.errors import Unavailable

SUPERUSER = "postgres"
PORT = 5432
_SOCKET = f".s.PGSQL.{PORT}"
_MAX_SOCKET_PATH_BYTES = 100
_PROTOCOL = 3 << 16


def url(data: Path) -> str:
    # The port is spelled out because PGPORT would otherwise change the socket's name.
    return f"postgresql://{SUPERUSER}@/postgres?host={quote(str(_host(data)))}&port={PORT}"


def answers(data: Path) -> bool:
    """Whether a login succeeds. A server that is recovering connects, but refuses."""
    login = f"user\0{SUPERUSER}\0\0".encode()
    logout = struct.pack("!ci", b"X", 4)
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(10)
        try:
            client.connect(str(_host(data) / _SOCKET))
            client.sendall(struct.pack("!ii", len(login) + 8, _PROTOCOL) + login + logout)
            with client.makefile("rb") as stream:
                reply = stream.read()
        except (FileNotFoundError, ConnectionError, TimeoutError):
            return False
    return reply.startswith(b"R")


def _host(data: Path) -> Path:
    """The data folder, or a short link to it where libpq cannot take its path."""
    if len(os.fsencode(data / _SOCKET)) <= _MAX_SOCKET_PATH_BYTES and "," not in str(data):
        return data
    import hashlib

    links = Path(f"/tmp/cfdb-{os.geteuid()}")  # TMPDIR can itself be too long.
    links.mkdir(mode=0o700, exist_ok=True)
    found = links.lstat()
    if found.st_uid != os.geteuid() or found.st_mode & 0o077 or not stat.S_ISDIR(found.st_mode):
        raise Unavailable(f"{links} is not a private folder. Remove it, or use a shorter path.")
    link = links / hashlib.sha256(os.fsencode(data)).hexdigest()[:20]
    with suppress(FileExistsError):
        link.symlink_to(data)
    return link
