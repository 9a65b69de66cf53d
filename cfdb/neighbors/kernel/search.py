"""What the two neighbor searches have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from cfdb.numeric.heaps import Heaps
from cfdb.numeric.matrices import Indices
from cfdb.numeric.threads import map_in_threads

# Both may be called from any thread.
Store = Callable[[Indices, Heaps], None]  # takes some rows and their final heaps
Advance = Callable[[float], None]  # takes the rows' worth of work just done


class Sparse(NamedTuple):
    """A compressed matrix as compiled code takes it. Unsigned indices are faster there."""

    starts: NDArray[np.uint32]
    indices: NDArray[np.uint32]
    values: NDArray[Any]


def unpack(matrix: csr_array | csc_array) -> Sparse:
    starts, indices = (
        part.astype(np.int32, copy=False).view(np.uint32)
        for part in (matrix.indptr, matrix.indices)
    )
    return Sparse(starts, indices, matrix.data)


def split(rows: NDArray[np.intp], size: int) -> list[Indices]:
    """The rows in blocks of `size`."""
    return [rows[start : start + size].astype(np.int32) for start in range(0, len(rows), size)]


class Search(ABC):
    """An exact search whose rows come in blocks that can be solved apart, on any machine."""

    blocks: list[Indices]

    @abstractmethod
    def solve(self, block: int) -> Heaps:
        """The best of all rows for each row of one block."""

    def solve_all(self, store: Store, advance: Advance) -> None:
        """Solves every block on this machine's cores."""

        def solve_and_store(block: int) -> None:
            store(self.blocks[block], self.solve(block))
            advance(len(self.blocks[block]))

        map_in_threads(solve_and_store, range(len(self.blocks)))
