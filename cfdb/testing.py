"""A pytest plugin: each test gets a clean, migrated recommender on real PostgreSQL.

The server is CFDB_TEST_URL if that is set; else a container of CFDB_TEST_IMAGE (or postgres:18)
where Docker can get it; else an embedded one.
"""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import pytest

if TYPE_CHECKING:
    from cfdb import Recommender

_FAST = {"fsync": "off", "synchronous_commit": "off", "full_page_writes": "off"}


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
        return "the server at CFDB_TEST_URL"
    return f"a container of {_image()}" if _image() else "an embedded server"


@contextmanager
def _server() -> Iterator[str]:
    if url := os.environ.get("CFDB_TEST_URL"):
        yield url
    elif image := _image():
        from testcontainers.postgres import PostgresContainer

        options = " ".join(f"-c {name}={value}" for name, value in _FAST.items())
        with PostgresContainer(image, driver=None).with_command(f"postgres {options}") as container:
            yield container.get_connection_url()
    else:
        from cfdb import embedded

        with tempfile.TemporaryDirectory(prefix="cfdb") as folder, ExitStack() as cleanup:
            cleanup.callback(embedded.stop, folder)
            yield embedded.start(folder)


@contextmanager
def _database(server: str, template: str) -> Iterator[tuple[str, str]]:
    import psycopg

    from cfdb.repository.targets import connection_arguments

    name = f"cfdb_test_{uuid.uuid4().hex}"
    parts = urlsplit(server)
    url = f"postgresql://{parts.netloc}/{name}" + (f"?{parts.query}" if parts.query else "")
    with psycopg.connect(**connection_arguments(server), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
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


@pytest.fixture
def cfdb_url(cfdb_server: str, _cfdb_template: str) -> Iterator[str]:
    """The URL of a new database with cfdb migrated."""
    with _database(cfdb_server, _cfdb_template) as (_, url):
        yield url


@pytest.fixture
def recommender(cfdb_url: str) -> Iterator["Recommender"]:
    """A recommender with no data and default settings."""
    from cfdb import Recommender

    with Recommender(cfdb_url) as opened:
        yield opened
