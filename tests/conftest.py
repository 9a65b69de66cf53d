import sys
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, Phase, settings

from cfdb.cli import main
from cfdb.testing import describe_server

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # Shrinking takes minutes on a database.
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_report_header(config):
    # The plugin says this after collecting, which only the workers do in a parallel run.
    return describe_server() if config.getoption("numprocesses", None) else []


@pytest.fixture
def rec(recommender):
    return recommender


@pytest.fixture
def connect(cfdb_url):
    """Opens connections to the test's database. A warning from cfdb's upkeep fails the test."""
    opened, warnings = [], []

    def note(notice):
        if notice.severity_nonlocalized == "WARNING":
            warnings.append(notice.message_primary)

    def opener(autocommit=True, **options):
        opened.append(psycopg.connect(cfdb_url, autocommit=autocommit, **options))
        opened[-1].add_notice_handler(note)
        return opened[-1]

    yield opener
    for connection in opened:
        connection.close()
    assert not warnings


@pytest.fixture
def sql(connect):
    """Runs one statement on a connection of its own, and gives its rows."""
    connection = connect()

    def run(statement, parameters=None):
        cursor = connection.execute(statement, parameters)
        return None if cursor.description is None else cursor.fetchall()

    return run


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs the command line in this process, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CFDB_URL", raising=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["cfdb", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder
