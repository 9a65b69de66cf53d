"""The neighbor kernel beside its peers: cosine, k = 50, MovieLens 1M, users and items together."""

import time
import warnings

import numpy as np
import pandas as pd
import similaripy
from implicit.nearest_neighbours import all_pairs_knn
from scipy.sparse import csr_array, csr_matrix, diags
from sparse_dot_topn import sp_matmul_topn

from benchmarks import datasets
from benchmarks.harness import row, show
from cfdb.neighbors.kernel.neighbors import find_neighbors
from cfdb.numeric.threads import usable_cores

K = 50
ROUNDS = 5
CORES = usable_cores()


def _unit_rows(matrix):
    norms = np.sqrt(matrix.power(2) @ np.ones(matrix.shape[1], matrix.dtype))
    return csr_matrix(diags(1 / norms) @ matrix)


# The peers count a row as its own neighbor, so they are asked for one more.
def _similaripy(block_size):
    return lambda matrix: similaripy.cosine(
        matrix, k=K + 1, verbose=False, num_threads=CORES, block_size=block_size
    )


def _implicit(matrix):
    with warnings.catch_warnings(action="ignore"):
        by_feature = _unit_rows(matrix).T.tocsr()
        return all_pairs_knn(by_feature, K + 1, show_progress=False, num_threads=CORES)


def _sparse_dot_topn(matrix):
    unit = _unit_rows(matrix)
    return sp_matmul_topn(unit, unit.T.tocsr(), top_n=K + 1, n_threads=CORES)


def _ours(matrix):
    return find_neighbors(matrix, "cosine", K, 0)


# Each takes its input in the precision that it is fastest with, converted off the clock.
CONTENDERS = {
    "cfdb": (_ours, np.float64),
    "similaripy": (_similaripy(0), np.float32),
    "similaripy, unblocked": (_similaripy(None), np.float32),
    "implicit": (_implicit, np.float64),
    "sparse_dot_topn": (_sparse_dot_topn, np.float32),
}


def _assert_equal(name, ours, theirs):
    """Rank by rank the similarities must match; tied neighbors may differ."""
    theirs = csr_array(theirs)
    for owner in range(theirs.shape[0]):
        span = slice(*theirs.indptr[owner : owner + 2])
        values = theirs.data[span][(theirs.indices[span] != owner) & (theirs.data[span] > 0)]
        expected = ours.similarities[ours.indptr[owner] : ours.indptr[owner + 1]]
        np.testing.assert_allclose(np.sort(values)[::-1][:K], expected, atol=1e-5, err_msg=name)


def run():
    ratings = datasets.load("ml-1m").ratings
    cells = tuple(
        pd.factorize(ratings[side])[0].astype(np.int32) for side in ("user_id", "item_id")
    )
    by_user = csr_array((ratings["rating"].to_numpy(), cells))
    sides = [by_user, csr_array(by_user.T)]
    seconds, results = dict.fromkeys(CONTENDERS, np.inf), {}
    for _ in range(ROUNDS):
        for name, (search, dtype) in CONTENDERS.items():
            inputs = [side.astype(dtype) for side in sides]
            time.sleep(0.1)  # The last contender's idle threads stop spinning.
            start = time.perf_counter()
            results[name] = [search(side) for side in inputs]
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    ours, found = seconds.pop("cfdb"), results.pop("cfdb")
    for name, theirs in results.items():
        for pair in zip(found, theirs, strict=True):
            _assert_equal(name, *pair)
    fastest = min(seconds, key=seconds.get)
    return [row(f"neighbor kernel against {fastest}", ours, seconds[fastest], "s", 2)]


if __name__ == "__main__":
    show(run())
