"""Creates, starts and stops the server of one data folder.

Starters take turns by locking the parent folder. Every process of the server inherits a lock on
the data folder, so that lock tells whether any is alive, where a process id could be reused.
"""

import os
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cfdb.embedded import address, programs
from cfdb.embedded.processes import is_root, locked, run, server_account
from cfdb.errors import Unavailable

_TIMEOUT_SECONDS = 120
_LOG = "server.log"
_PID = "postmaster.pid"


def start(data: Path) -> None:
    with suppress(FileExistsError):
        data.parent.mkdir(mode=0o700, parents=True)
        (data.parent / ".gitignore").write_text("*\n")
    with locked(data.parent) as turn:
        if not data.exists():
            _create(data, turn)
        _wait(data, lambda: address.answers(data) or not _is_alive(data))
        if not address.answers(data):
            _launch(data)


def stop(data: Path) -> bool:
    with locked(data.parent):
        if not _is_alive(data):
            return False
        with suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int((data / _PID).read_text().split()[0]), signal.SIGINT)
        _wait(data, lambda: not _is_alive(data))
        return True


def _create(data: Path, turn: int) -> None:
    """Build the data folder aside, so that a killed starter leaves no half of one."""
    initdb = programs.find() / "initdb"
    draft = data.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700)
    _hand_over(draft)
    with locked(draft) as descriptor:
        options = ["--username", address.SUPERUSER, "--auth=trust", "-E", "UTF8", "--no-locale"]
        command = [str(initdb), "-D", _path_for_owner(draft, descriptor), *options]
        result = run(command, draft.stat(), keep=[descriptor, turn])
    if result.returncode:
        raise Unavailable(f"Cannot create a database in {data.parent}: {result.stderr.strip()}")
    with (draft / "postgresql.conf").open("a") as configuration:
        configuration.writelines(f"{name} = '{value}'\n" for name, value in _settings().items())
        configuration.flush()
        os.fsync(configuration.fileno())
    draft.rename(data)


def _settings() -> dict[str, str | int]:
    megabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    return {
        "listen_addresses": "",
        "port": address.PORT,
        "unix_socket_directories": ".",
        "unix_socket_permissions": "0700",
        "shared_buffers": f"{min(megabytes // 8, 1024)}MB",
        "maintenance_work_mem": f"{min(megabytes // 16, 512)}MB",
        "work_mem": f"{min(megabytes // 128, 64)}MB",
        "max_wal_size": "4GB",
        "random_page_cost": "1.1",
        "timezone": "UTC",
        "log_checkpoints": "off",
    }


def _launch(data: Path) -> None:
    pg_ctl = programs.find(int((data / "PG_VERSION").read_text())) / "pg_ctl"
    _hand_over(data)
    for leftover in (_PID, _LOG, f"{address.SOCKET}.lock"):
        (data / leftover).unlink(missing_ok=True)
    with locked(data) as descriptor:
        path = _path_for_owner(data, descriptor)
        options = ["-D", path, "-l", f"{path}/{_LOG}", f"--timeout={_TIMEOUT_SECONDS}"]
        result = run([pg_ctl, "start", *options], data.stat(), keep=[descriptor])
    if result.returncode:
        log = data / _LOG
        output = log.read_text(errors="replace") if log.exists() else result.stderr
        cause = " ".join(output.splitlines()[-3:])
        raise Unavailable(f"PostgreSQL did not start: {cause} (see {log})")


def _hand_over(data: Path) -> None:
    """Give a data folder that root made, or copied, to the account that runs the server."""
    if is_root() and data.stat().st_uid == 0:
        account = server_account()
        for path in [*data.rglob("*"), data]:
            os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)


def _path_for_owner(data: Path, descriptor: int) -> str:
    """The server's account may not cross /root, but it can enter a folder that is open already."""
    through_descriptor = f"/proc/self/fd/{descriptor}"
    return through_descriptor if os.path.exists(through_descriptor) else str(data)


def _is_alive(data: Path) -> bool:
    with suppress(BlockingIOError), locked(data, wait=False):
        return address.answers(data)  # One that was started by hand holds no lock.
    return True


def _wait(data: Path, done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise Unavailable(f"PostgreSQL neither answers nor exits. See {data / _LOG}.")
        time.sleep(0.02)
