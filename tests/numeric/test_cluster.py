import os
import signal
import socket
import sys

import numpy as np
import pytest

from cfdb.errors import Unavailable
from cfdb.neighbors.kernel import cluster, neighbors
from cfdb.neighbors.kernel.neighbors import find_neighbors
from cfdb.neighbors.kernel.pruned import PrunedSearch
from cfdb.neighbors.kernel.tiled import TiledSearch
from tests.numeric.test_neighbors import SCALES, as_lists, skewed, sparse
from tests.ranking.visits import item, visits

distributed = pytest.importorskip("distributed")
MATRIX = sparse(skewed(2000, 200, SCALES["half stars"]))


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def running():
    with local_cluster(2) as started:
        yield started


@pytest.mark.parametrize("search", [TiledSearch, PrunedSearch])
@pytest.mark.parametrize("similarity", ["cosine", "pearson"])
def test_a_cluster_gives_the_local_result(running, monkeypatch, search, similarity):
    expected, steps = find_neighbors(MATRIX, similarity, 10, 5), []
    monkeypatch.setattr(neighbors, "_plan", search)
    found = find_neighbors(
        MATRIX, similarity, 10, 5, scheduler=running.scheduler_address, progress=steps.append
    )
    assert as_lists(found) == as_lists(expected)
    assert sum(steps) == MATRIX.shape[0]


def test_a_build_of_events_on_a_cluster_gives_the_local_lists(running, rec, sql):
    def built(**options):
        rec.build(**options)
        lists = [sql(f"TABLE cfdb.{side}_neighbors ORDER BY 1, 2") for side in ("user", "item")]
        return *lists, rec.recommend("u1"), rec.bought_together(item(1))

    rec.load_events(visits(200), build=False)
    rec.rate("u1", item(2), 5)
    tasks = running.scheduler.n_tasks
    on_cluster = built(scheduler=running.scheduler_address)
    assert running.scheduler.n_tasks > tasks
    assert all(on_cluster)
    assert rec.check().ok
    assert built() == on_cluster


def test_a_search_survives_the_death_of_its_workers(running):
    matrix = sparse(skewed(8000, 200, SCALES["half stars"]))
    doomed = [nanny.pid for nanny in running.workers.values()]
    unfinished_at_death = []

    def kill_once(_rows):
        while doomed:
            unfinished_at_death.append(
                sum(w.occupancy > 0 for w in running.scheduler.workers.values())
            )
            os.kill(doomed.pop(), signal.SIGKILL)

    found = find_neighbors(
        matrix, "cosine", 10, 5, scheduler=running.scheduler_address, progress=kill_once
    )
    assert any(unfinished_at_death)
    expected = find_neighbors(matrix, "cosine", 10, 5)
    assert np.array_equal(found.indices, expected.indices)
    assert np.array_equal(found.similarities, expected.similarities)


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(Unavailable, match=address):
            find_neighbors(MATRIX, "cosine", 10, 5, scheduler=address)


def test_a_cluster_without_workers_is_refused(monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 0.3)
    with local_cluster(0) as empty, pytest.raises(Unavailable, match="has workers"):
        find_neighbors(MATRIX, "cosine", 10, 5, scheduler=empty.scheduler_address)


def test_missing_dask_names_the_extra(running, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(Unavailable, match=r"cfdb\[dask\]"):
        find_neighbors(MATRIX, "cosine", 10, 5, scheduler=running.scheduler_address)
