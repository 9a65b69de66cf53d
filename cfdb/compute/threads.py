"""Work spread over the cores with plain threads, which are safe across threads and forks."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from numba import njit
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, fastmath: bool = False) -> Function:
    """Machine code that releases the GIL, cached beside its source or else in the user's cache."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return cast(Function, njit(cache=True, **options)(function))
    except RuntimeError:  # Numba can write to neither place, as in a read-only container.
        return cast(Function, njit(**options)(function))


def compiled_loosely(function: Function) -> Function:
    """The same, but free to reorder floating-point sums."""
    return compiled(function, fastmath=True)


def usable_cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


_this_thread = threading.local()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Setting the limit takes milliseconds, so nested uses leave it to the outermost."""
    if getattr(_this_thread, "limited", False):
        yield
        return
    with threadpool_limits(1, user_api="blas"):
        _this_thread.limited = True
        try:
            yield
        finally:
            _this_thread.limited = False


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The results in order, from a thread per core. BLAS keeps to one thread meanwhile."""
    with one_blas_thread(), ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(function, items))
