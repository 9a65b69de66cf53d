import pytest

from tests.ranking.visits import catalog, visits
from tests.serving.shops import empty_shop


@pytest.fixture(scope="session")
def _site(cfdb_server):
    with empty_shop(cfdb_server) as shop:
        shop.rec.load_items(catalog())
        shop.rec.load_events(visits())
        yield shop


@pytest.fixture
def site(_site):
    """Built once from `visits`. What a test writes is rolled back."""
    with _site.connection.transaction(force_rollback=True):
        yield _site
