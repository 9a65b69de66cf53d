"""Finds PostgreSQL's programs on the machine, or else installs conda-forge's."""

import glob
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from cfdb.embedded.processes import is_root, locked, run
from cfdb.errors import Unavailable

_OLDEST = 15
_DOWNLOADED = 18
_USUAL_PLACES = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/local/pgsql/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
)


def find(major: int | None = None) -> Path:
    """The folder of programs of that major version, or else of the newest supported one."""

    def fits(version: int) -> bool:
        return version == major if major else version >= _OLDEST

    if chosen := os.environ.get("CFDB_PG_BIN"):
        folder = Path(chosen).resolve()
        if not fits(version := _major_version(folder)):
            found = f"PostgreSQL {version}" if version else "no postgres that can be run"
            raise Unavailable(
                f"CFDB_PG_BIN ({chosen}) holds {found}, and {major or f'{_OLDEST} or later'} is "
                "needed. Change it or unset it."
            )
        return folder
    versions = {folder: _major_version(folder) for folder in _installed()}
    if fitting := [folder for folder, version in versions.items() if fits(version)]:
        return max(fitting, key=versions.__getitem__)
    return _download(major or _DOWNLOADED)


def _installed() -> list[Path]:
    on_path = shutil.which("postgres")
    folders = [Path(on_path).resolve().parent] if on_path else []
    folders += [Path(folder) for place in _USUAL_PLACES for folder in glob.glob(place)]
    return folders + [mark.parent / "bin" for mark in _downloads().glob("*/complete")]


def _major_version(folder: Path) -> int:
    """0 where the server's account cannot run the program."""
    try:
        found = re.search(r"\d+", run([folder / "postgres", "--version"]).stdout)
    except OSError:
        return 0
    return int(found[0]) if found else 0


def _downloads() -> Path:
    if is_root():  # The server's account cannot read root's home.
        return Path("/var/cache/cfdb")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cfdb"


def _download(major: int) -> Path:
    remedy = f"Install PostgreSQL {major}, or set CFDB_URL to a server"
    if importlib.util.find_spec("rattler") is None:
        raise Unavailable(
            f"PostgreSQL is not installed. {remedy}, or `pip install 'cfdb[embedded]'` to have "
            "cfdb download it."
        )
    prefix = _downloads() / f"postgresql-{major}"
    prefix.mkdir(parents=True, exist_ok=True)
    with locked(prefix) as turn:
        if not (prefix / "complete").exists():
            # In a process of its own, since the caller may be inside an event loop, or fork later.
            script = Path(__file__).with_name("download.py")
            command = [sys.executable, "-P", str(script), f"postgresql={major}", str(prefix)]
            result = subprocess.run(
                command, capture_output=True, errors="replace", pass_fds=[turn], umask=0o022
            )
            if not (prefix / "complete").exists():
                cause = result.stderr.strip().rpartition("\n")[2]
                raise Unavailable(
                    f"Cannot download PostgreSQL from conda-forge: {cause}. {remedy}."
                )
    return prefix / "bin"
