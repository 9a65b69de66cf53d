"""A pytest plugin: each test gets a clean, migrated recommender on real PostgreSQL.

The server is CFDB_TEST_URL if that is set; else a container of CFDB_TEST_IMAGE (or postgres:18)
where Docker can get it; else an embedded one.
"""

import os
import re
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

import pytest

if TYPE_CHECKING:
    from cfdb import Recommender
    from cfdb.testing.spare import Spare

_FAST = {"fsync": "off", "synchronous_commit": "off", "full_page_writes": "off"}
# cfdb adds the last two by itself, and other drivers refuse them.
_NOT_IN_URL = "dbname", "connect_timeout", "client_encoding"


@cache
def _image() -> str | None:
    image = os.environ.get("CFDB_TEST_IMAGE") or "postgres:18"
    try:
        import docker

        images = docker.from_env().images
        if not images.list(image):
            images.pull(image)
    except Exception:  # No client, no daemon or no registry: each has its own error.
        return None
    return image


def describe_server() -> str:
    if os.environ.get("CFDB_TEST_URL"):
        return "cfdb: the server at CFDB_TEST_URL"
    return f"cfdb: a container of {_image()}" if _image() else "cfdb: an embedded server"


def pytest_report_collectionfinish(items: Sequence[pytest.Item]) -> list[str]:
    """Only a run that needs a server pays for looking for one."""
    needed = any("cfdb_server" in getattr(item, "fixturenames", ()) for item in items)
    return [describe_server()] if needed else []


@contextmanager
def _server() -> Iterator[str]:
    if url := os.environ.get("CFDB_TEST_URL"):
        yield url
    elif image := _image():
        from testcontainers.community.postgres import PostgresContainer

        options = " ".join(f"-c {name}={value}" for name, value in _FAST.items())
        with PostgresContainer(image, driver=None).with_command(f"postgres {options}") as container:
            yield container.get_connection_url()
    else:
        import psycopg

        from cfdb import embedded

        with tempfile.TemporaryDirectory(prefix="cfdb") as folder, ExitStack() as cleanup:
            cleanup.callback(embedded.stop, folder)
            url = embedded.start(folder)
            with psycopg.connect(url, autocommit=True) as admin:
                for name, value in _FAST.items():
                    admin.execute(f"ALTER SYSTEM SET {name} = {value}")
                admin.execute("SELECT pg_reload_conf()")
            yield url


def _url(server: dict[str, Any], database: str) -> str:
    """In the usual form where it can be, since applications' own URL parsers will read it."""
    rest = {name: str(value) for name, value in server.items() if name not in _NOT_IN_URL}
    login = quote(rest.pop("user", ""), safe="")
    if login and "password" in rest:
        login += ":" + quote(rest.pop("password"), safe="")
    address = ""
    if re.fullmatch(r"[\w.-]+", rest.get("host", "")):
        address = rest.pop("host") + (f":{rest.pop('port')}" if "port" in rest else "")
    query = "?" + urlencode(rest, quote_via=quote) if rest else ""
    return f"postgresql://{login and login + '@'}{address}/{database}{query}"


@contextmanager
def _database(server: str, template: str) -> Iterator[tuple[str, str]]:
    import psycopg

    from cfdb.db.targets import connection_arguments

    name, arguments = f"cfdb_test_{uuid.uuid4().hex}", connection_arguments(server)
    url = _url(arguments, name)
    with psycopg.connect(**arguments, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
            with psycopg.connect(**connection_arguments(url), autocommit=True) as connection:
                [(reached,)] = connection.execute("SELECT current_database()")
            if reached != name:
                pytest.fail(
                    f"A connection to {name} reached the database {reached!r}, which is left alone. "
                    "Point CFDB_TEST_URL at the server itself, not at a pooler.",
                    pytrace=False,
                )
            yield name, url
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def cfdb_server() -> Iterator[str]:
    """The URL of the PostgreSQL server that the tests use."""
    with _server() as url:
        yield url


@pytest.fixture(scope="session")
def _cfdb_template(cfdb_server: str) -> Iterator[str]:
    from cfdb import Recommender

    with _database(cfdb_server, "template0") as (name, url):
        with Recommender(url) as recommender:
            recommender.migrate()
        yield name


@pytest.fixture(scope="session")
def _cfdb_spare(cfdb_server: str, _cfdb_template: str) -> Iterator["Spare"]:
    from cfdb.testing.spare import Spare

    with closing(Spare(lambda: _database(cfdb_server, _cfdb_template))) as spare:
        yield spare


@pytest.fixture
def _cfdb_database(
    request: pytest.FixtureRequest, cfdb_server: str, _cfdb_template: str, _cfdb_spare: "Spare"
) -> Iterator[tuple[str, Any]]:
    """The test's URL and what to give Recommender. A test with the URL could change anything."""
    if "cfdb_url" in request.fixturenames:
        with _database(cfdb_server, _cfdb_template) as (_, url):
            yield url, url
    else:
        yield _cfdb_spare.take()
        if "cfdb_url" in request.fixturenames:  # The test asked for it while running.
            _cfdb_spare.close()
        else:
            _cfdb_spare.clear()


@pytest.fixture
def cfdb_url(_cfdb_database: tuple[str, Any]) -> str:
    """The URL of a new database with cfdb migrated."""
    return _cfdb_database[0]


@pytest.fixture
def recommender(_cfdb_database: tuple[str, Any]) -> Iterator["Recommender"]:
    """A recommender with no data and default settings, in the database of `cfdb_url`."""
    from cfdb import Recommender

    with Recommender(_cfdb_database[1]) as opened:
        yield opened
