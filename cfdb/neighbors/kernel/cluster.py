"""A neighbor search on a Dask cluster, one task per block of rows."""

import warnings
from collections.abc import Callable
from importlib import import_module

from cfdb.errors import Unavailable
from cfdb.neighbors.kernel.search import Advance, Search, Store
from cfdb.numeric.heaps import Heaps
from cfdb.numeric.threads import one_blas_thread

CONNECT_SECONDS = 10
WORKER_SECONDS = 60


def solve_on_cluster(
    scheduler: str, plan: Callable[[], Search], store: Store, advance: Advance
) -> None:
    """Workers need this version of cfdb. Dask repeats the tasks of a worker that dies."""
    try:
        distributed = import_module("distributed")
    except ImportError as error:
        raise Unavailable(
            "A scheduler needs Dask, which is not installed. Install cfdb[dask]."
        ) from error
    try:
        with distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
            with warnings.catch_warnings():
                # Scattered data dies with its workers; the scheduler keeps what is in a task.
                warnings.filterwarnings("ignore", "Sending large graph")
                search = client.submit(plan, pure=False)
            blocks = client.submit(getattr, search, "blocks").result()
            tasks = client.map(_solve, [search] * len(blocks), range(len(blocks)))
            rows = dict(zip(tasks, blocks, strict=True))
            for task in distributed.as_completed(tasks, loop=client.loop):
                store(rows[task], task.result())
                advance(len(rows[task]))
                task.release()
    except Exception as error:
        raise Unavailable(
            f"The Dask cluster at {scheduler} failed: {error!r}. Check that the scheduler is up "
            "and has workers with this version of cfdb and memory for the ratings, or build "
            "without a scheduler."
        ) from error


def _solve(search: Search, block: int) -> Heaps:
    with one_blas_thread():
        return search.solve(block)
