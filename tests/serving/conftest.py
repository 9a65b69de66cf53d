"""Stocked recommenders that are made once. What a test writes to one is rolled back."""

from contextlib import ExitStack, contextmanager
from functools import cache

import pytest

from tests.serving.shops import catalog, empty_shop, purchases


@contextmanager
def _stocked(server, implicit, built):
    with empty_shop(server, implicit, built) as shop:
        shop.rec.configure(feedback="implicit" if implicit else "explicit", k=20)
        shop.rec.load_items(catalog())
        shop.rec.load(purchases(implicit), build=False)
        shop.rec.build(learn=built)
        yield shop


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
