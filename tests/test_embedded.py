import os
import shutil
import signal
import subprocess
import sys
import time

import psycopg
import pytest

from cfdb import embedded
from cfdb.errors import Unavailable

START = "import sys; from cfdb import embedded; print(embedded.start(sys.argv[1]))"


def ask(url, query):
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchone()[0]


def starter(folder):
    return subprocess.Popen(
        [sys.executable, "-c", START, folder], stdout=subprocess.PIPE, text=True
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Under a private parent, with a path too long for a socket and awkward in a URL."""
    folder = tmp_path_factory.mktemp("embedded") / ("long " * 25) / "a,b&c=$é'"
    with psycopg.connect(embedded.start(folder)) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 42 AS answer")
    yield folder
    embedded.stop(folder)


@pytest.fixture
def new_folder(tmp_path):
    yield tmp_path / "db"
    embedded.stop(tmp_path / "db")


def test_is_private_and_durable(folder, monkeypatch):
    monkeypatch.setenv("PGPORT", "1")
    url = embedded.start(folder)
    assert ask(url, "SHOW listen_addresses") == ""
    assert ask(url, "SHOW server_encoding") == "UTF8"
    assert ask(url, "SHOW fsync") == ask(url, "SHOW synchronous_commit") == "on"
    assert folder.stat().st_mode & 0o077 == 0


def test_keeps_data_across_a_stop(folder):
    url = embedded.start(folder)
    assert embedded.stop(folder)
    assert not embedded.stop(folder)
    with pytest.raises(psycopg.OperationalError):
        ask(url, "SELECT 1")
    assert ask(embedded.start(folder), "TABLE kept") == 42


def test_recovers_from_a_killed_server_whose_process_id_is_reused(folder):
    embedded.start(folder)
    record = folder / "pgdata" / "postmaster.pid"
    pid, rest = record.read_text().split("\n", 1)
    os.kill(int(pid), signal.SIGKILL)
    record.write_text(f"{os.getpid()}\n{rest}")
    assert ask(embedded.start(folder), "TABLE kept") == 42


def test_a_copy_of_a_folder_is_its_own_database(folder, new_folder):
    embedded.stop(folder)
    shutil.copytree(folder, new_folder)
    with psycopg.connect(embedded.start(new_folder)) as connection:
        connection.execute("UPDATE kept SET answer = answer + 1")
    assert ask(embedded.start(new_folder), "TABLE kept") == 43
    assert ask(embedded.start(folder), "TABLE kept") == 42


def test_starters_share_one_server_after_one_was_killed_midway(new_folder):
    with starter(new_folder) as killed:
        while killed.poll() is None and not (new_folder / "pgdata.draft" / "base").exists():
            time.sleep(0.005)
        killed.kill()
    starters = [starter(new_folder) for _ in range(3)]
    (url,) = {process.communicate()[0].strip() for process in starters}
    assert ask(url, "SELECT 1") == 1


def test_finding_a_running_server_imports_nothing_heavy(folder):
    embedded.start(folder)
    script = f"{START}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, folder], text=True).split()
    assert "cfdb.embedded.address" in modules
    assert not {"cfdb.embedded.server", "rattler", "pandas"} & set(modules)


def test_programs_reach_the_server(folder):
    command = [embedded.program("psql"), "-XAtc", "TABLE kept", embedded.start(folder)]
    assert subprocess.check_output(command, text=True) == "42\n"
    with pytest.raises(Unavailable, match="has no pg_nothing"):
        embedded.program("pg_nothing")


def test_refuses_programs_of_another_version(new_folder, monkeypatch):
    monkeypatch.setenv("CFDB_PG_BIN", str(embedded.program("postgres").parent))
    (new_folder / "pgdata").mkdir(parents=True)
    (new_folder / "pgdata" / "PG_VERSION").write_text("99\n")
    with pytest.raises(Unavailable, match=r"CFDB_PG_BIN .* 99 is needed"):
        embedded.start(new_folder)


def test_explains_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Unavailable, match="Not a directory"):
        embedded.start(tmp_path / "file")
    assert not embedded.stop(tmp_path / "absent")
