"""The release, out of the repository's history, and databases that it has filled."""

import io
import os
import pickle
import runpy
import shlex
import subprocess
import sys
import tarfile
import uuid
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from cfdb import Recommender
from tests.release import shop

RELEASE = "5465439"  # 0.1.0
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The folder of the release's files."""
    if not (ROOT / ".git").exists():
        pytest.skip("this copy has no git history to take the release from")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.fail(
            f"git cannot give the release, commit {RELEASE}: {archive.stderr.decode().strip()}. "
            "In a shallow clone, run `git fetch --unshallow`."
        )
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        files.extractall(folder)
    return folder


@pytest.fixture(scope="session")
def as_released(release):
    """Calls a function of shop.py in a process whose cfdb is the release."""

    def call(function, *arguments):
        # A new folder has no compiled kernels, and compiling takes longer than this little data.
        environment = os.environ | {"PYTHONPATH": str(release), "NUMBA_DISABLE_JIT": "1"}
        command = [sys.executable, shop.__file__, function.__name__, *arguments]
        done = subprocess.run(
            command, cwd=release, env=environment, capture_output=True, timeout=200
        )
        assert done.returncode == 0, done.stderr.decode()
        package, result = pickle.loads(done.stdout)
        assert Path(package).is_relative_to(release)
        return result

    return call


@contextmanager
def database(server, template="template0"):
    name = f"cfdb_test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
            yield SimpleNamespace(name=name, url=make_conninfo(server, dbname=name))
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def roles(cfdb_server):
    """A prefix that, with the name of a level, names a role."""
    prefix = f"cfdb_test_{uuid.uuid4().hex[:12]}_"
    with psycopg.connect(cfdb_server, autocommit=True) as admin:
        for level in shop.LEVELS:
            admin.execute(f"CREATE ROLE {prefix}{level} LOGIN PASSWORD 'hunter2'")
        yield prefix
        for level in shop.LEVELS:
            admin.execute(f"DROP ROLE {prefix}{level}")


@pytest.fixture(scope="session")
def upgraded(cfdb_server, as_released, roles):
    """Two databases that the release filled and today's code upgraded: `quiet` with nothing
    pending, and `busy` with a backlog. The `expected` of each is what the release answered."""
    with database(cfdb_server) as quiet:
        quiet.expected = as_released(shop.fill, quiet.url, roles)
        with database(cfdb_server, quiet.name) as busy:
            busy.expected = as_released(shop.leave_backlog, busy.url)
            for url, schema in [
                *((each.url, schema) for each in (quiet, busy) for schema in shop.SCHEMAS),
                (busy.url, shop.ODD_TIMES),
            ]:
                with Recommender(url, schema) as rec:
                    rec.migrate()
            yield SimpleNamespace(quiet=quiet, busy=busy)


@pytest.fixture
def quiet(cfdb_server, upgraded):
    """The URL of a copy that the test may change."""
    with database(cfdb_server, upgraded.quiet.name) as copy:
        yield copy.url


@pytest.fixture
def busy(cfdb_server, upgraded):
    """The URL of a copy that the test may change."""
    with database(cfdb_server, upgraded.busy.name) as copy:
        yield copy.url


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def command(folder, monkeypatch, capsys):
    """Runs `cfdb` with a line of arguments, and gives what it printed. A process for each would
    take a second."""

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["cfdb", *shlex.split(line, comments=True)])
        with pytest.raises(SystemExit) as ended:
            runpy.run_module("cfdb", run_name="__main__")
        printed = capsys.readouterr()
        assert (ended.value.code or 0) == status, printed.err
        return printed.out

    return run
