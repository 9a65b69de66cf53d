"""Runs PostgreSQL's programs, which refuse to run as root, and takes turns at it."""

import fcntl
import os
import pwd
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from cfdb.errors import Unavailable


def is_root() -> bool:
    return os.geteuid() == 0


def server_account() -> pwd.struct_passwd:
    """The unprivileged account that runs a server for root."""
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            return pwd.getpwnam(name)
    raise Unavailable("PostgreSQL does not run as root. Add a user named postgres.")


def run(
    command: Sequence[str | Path], owner: os.stat_result | None = None, keep: Sequence[int] = ()
) -> subprocess.CompletedProcess[str]:
    """Run a program that inherits the descriptors in `keep`. Root runs it as a file's owner."""
    user = group = None
    if is_root():
        user, group = (owner.st_uid, owner.st_gid) if owner else server_account()[2:4]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        cwd="/",
        env=environment | {"LC_ALL": "C"},
        pass_fds=keep,
        user=user,
        group=group,
        extra_groups=[] if is_root() else None,
        start_new_session=True,
    )


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[int]:
    """Lock a folder. A child that inherits the descriptor holds the lock until it exits."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield descriptor
    finally:
        os.close(descriptor)
