import uuid

import psycopg
import pytest

from cfdb import Recommender
from tests.ranking.visits import catalog, visits
from tests.serving.shops import Shop


@pytest.fixture(scope="session")
def _site(cfdb_server):
    schema = f"ranking_{uuid.uuid4().hex}"
    with psycopg.connect(cfdb_server, autocommit=True) as connection:
        rec = Recommender(connection, schema)
        rec.migrate()
        try:
            rec.load_items(catalog())
            rec.load_events(visits())
            yield Shop(rec, connection, False, True)
        finally:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def site(_site):
    """Built once from `visits`. What a test writes is rolled back."""
    with _site.connection.transaction(force_rollback=True):
        yield _site
