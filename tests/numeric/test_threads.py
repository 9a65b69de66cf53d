import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy  # noqa: F401 (loads BLAS)
import pytest
from threadpoolctl import threadpool_info

from cfdb.numeric.threads import map_in_threads, meanwhile


def blas_threads(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_any_thread_can_limit_blas_after_another_has():
    before = blas_threads()
    assert map_in_threads(blas_threads, [0]) == [{1}]
    with ThreadPoolExecutor(1) as other:
        assert other.submit(map_in_threads, blas_threads, [0]).result() == [{1}]
    assert blas_threads() == before


def test_work_runs_beside_the_block_and_gives_its_result_or_error():
    both = threading.Barrier(2, timeout=20)
    with meanwhile(lambda: (both.wait(), map_in_threads(abs, [-1, -2]))[1]) as result:
        both.wait()
        assert result() == [1, 2]
    with pytest.raises(ZeroDivisionError), meanwhile(lambda: 1 / 0) as result:
        result()


def test_an_interrupted_block_stops_the_work_beside_it():
    before, deadline = blas_threads(), time.monotonic() + 20

    def endless():
        while time.monotonic() < deadline:
            map_in_threads(time.sleep, [0.001])

    with pytest.raises(KeyboardInterrupt), meanwhile(endless):
        raise KeyboardInterrupt
    assert time.monotonic() < deadline
    assert blas_threads() == before
