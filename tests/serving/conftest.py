"""Stocked recommenders that are made once. What a test writes to one is rolled back."""

import uuid
from contextlib import ExitStack, contextmanager
from functools import cache

import psycopg
import pytest

from cfdb import Recommender
from tests.serving.shops import Shop, catalog, purchases


@contextmanager
def _stocked(server, implicit, built):
    schema = f"serving_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        rec = Recommender(connection, schema)
        rec.migrate()
        try:
            rec.configure(feedback="implicit" if implicit else "explicit", k=20)
            rec.load_items(catalog())
            rec.load(purchases(implicit), build=False)
            rec.build(learn=built)
            yield Shop(rec, connection, implicit, built)
        finally:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(scope="session")
def _shops(cfdb_server):
    with ExitStack() as stack:
        yield cache(lambda *kind: stack.enter_context(_stocked(cfdb_server, *kind)))


@pytest.fixture
def open_shop(_shops):
    with ExitStack() as stack:

        def opener(implicit=False, built=True):
            shop = _shops(implicit, built)
            stack.enter_context(shop.connection.transaction(force_rollback=True))
            return shop

        yield opener


@pytest.fixture(params=["stars", "stars-unbuilt", "counts", "counts-unbuilt"])
def shop(request, open_shop):
    return open_shop("counts" in request.param, "unbuilt" not in request.param)
