"""Work divided among the cores with plain threads, which are safe across threads and forks."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, TypeVar, cast

from numba import njit
from threadpoolctl import ThreadpoolController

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


def _in_passing_thread(function: Callable[[], Result]) -> Result:
    """threadpoolctl ignores other threads for as long as the one that set a limit lives."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@lru_cache(maxsize=1)
def _blas_libraries(modules: int) -> Any:
    """Finding them takes milliseconds, so it is done again only after an import."""
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS has one thread count per process, so only the last holder to leave restores it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                libraries = _blas_libraries(len(sys.modules))
                self._limits = _in_passing_thread(lambda: libraries.limit(limits=1))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    _in_passing_thread(self._limits.restore_original_limits)


_blas_limit = _BlasLimit()
os.register_at_fork(after_in_child=_blas_limit.reset)
one_blas_thread = _blas_limit.held


_abandoned: ContextVar[threading.Event] = ContextVar("abandoned")


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The results in order, from a thread per core. BLAS keeps to one thread meanwhile."""
    if (abandoned := _abandoned.get(None)) and abandoned.is_set():
        raise CancelledError
    with one_blas_thread(), ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(function, items))


@contextmanager
def meanwhile(work: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Runs `work` beside the block, and gives a function that waits for its result. Leaving the
    block stops the work at its next `map_in_threads`."""
    abandoned = threading.Event()

    def run() -> Result:
        _abandoned.set(abandoned)
        return work()

    # BLAS may round differently with another number of threads, so that stays fixed throughout.
    with one_blas_thread(), ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(run).result
        finally:
            abandoned.set()
