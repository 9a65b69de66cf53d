import uuid

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from tests.operations.shop import TABLES


@pytest.fixture
def shop(sql):
    sql(TABLES)


@pytest.fixture
def login(cfdb_url):
    """Makes an ordinary role, and gives its name and the URL that logs in as it."""
    made = []

    def make():
        made.append(f"cfdb_test_{uuid.uuid4().hex[:12]}")
        admin.execute(f"CREATE ROLE {made[-1]} LOGIN PASSWORD 'hunter2'")
        return made[-1], make_conninfo(cfdb_url, user=made[-1], password="hunter2")

    with psycopg.connect(cfdb_url, autocommit=True) as admin:
        yield make
        for role in made:
            admin.execute(f"DROP OWNED BY {role} CASCADE; DROP ROLE {role}")
