"""Reads fewer links of older entries of a history. The twin of _taper in ranking/history.sql."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from cfdb.numeric.cases import Cases
from cfdb.numeric.matrices import rows_of


class Taper(NamedTuple):
    """A cost cap. The votes are the product of `seeds` and `links`."""

    most: int
    halving: int
    fewest: int

    @property
    def sizes(self) -> list[int]:
        return sorted({max(self.most >> times, self.fewest) for times in range(31)}, reverse=True)

    def links(self, links: csr_array) -> csr_array:
        """The links once for each size, cut to it."""
        order = np.lexsort((links.indices, -np.abs(links.data), rows_of(links)))
        data, columns, lengths = links.data[order], links.indices[order], np.diff(links.indptr)
        ranks = np.arange(links.nnz) - np.repeat(links.indptr[:-1], lengths)

        def cut(size: int) -> csr_array:
            starts = np.append(0, np.cumsum(np.minimum(lengths, size))).astype(np.int32)
            return csr_array((data[ranks < size], columns[ranks < size], starts), shape=links.shape)

        return vstack([cut(size) for size in self.sizes], format="csr")

    def seeds(self, cases: Cases, weights: NDArray[Any], is_timed: bool) -> csr_array:
        """One weight for each entry, at the copy of its item's links that it reads."""
        seeds, count = cases.seeds(weights), len(self.sizes)
        copies = np.minimum(cases.middles[weights != 0] // self.halving, count - 1) * is_timed
        columns = (seeds.indices + copies * seeds.shape[1]).astype(np.int32)
        shape = len(cases), count * seeds.shape[1]
        return csr_array((seeds.data, columns, seeds.indptr), shape=shape)
