import pytest
from sqlalchemy import create_engine

TASTES = {
    "ada": {"dune": 5, "alien": 4, "amelie": 1},
    "bob": {"dune": 5, "alien": 5, "heat": 4, "solaris": 5},
    "cy": {"amelie": 5, "heat": 2, "chocolat": 5},
    "di": {"dune": 4, "solaris": 4, "chocolat": 2},
}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def films(rec):
    rec.rate_many((user, *pair) for user, ratings in TASTES.items() for pair in ratings.items())
    rec.refresh()
    return rec


@pytest.fixture
def engine_url(cfdb_url):
    return cfdb_url.replace("postgresql:", "postgresql+psycopg:", 1)


@pytest.fixture
def engine(engine_url):
    created = create_engine(engine_url)
    yield created
    created.dispose()


@pytest.fixture
def stored(sql):
    """The committed ratings' items."""
    return lambda: [item for (item,) in sql("SELECT item_id FROM cfdb.ratings ORDER BY 1")]


@pytest.fixture
def hang_up(sql):
    """Has the server close every other connection to the test's database."""
    return lambda: sql(
        """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
           WHERE datname = current_database() AND pid <> pg_backend_pid()
             AND backend_type = 'client backend'"""
    )
