from concurrent.futures import ThreadPoolExecutor

import numpy  # noqa: F401 (loads BLAS)
from threadpoolctl import threadpool_info

from cfdb.numeric.threads import map_in_threads


def blas_threads(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_any_thread_can_limit_blas_after_another_has():
    before = blas_threads()
    assert map_in_threads(blas_threads, [0]) == [{1}]
    with ThreadPoolExecutor(1) as other:
        assert other.submit(map_in_threads, blas_threads, [0]).result() == [{1}]
    assert blas_threads() == before
