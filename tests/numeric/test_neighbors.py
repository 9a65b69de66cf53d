import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.sparse import csr_array
from threadpoolctl import threadpool_info

import cfdb
from cfdb.errors import InvalidInput
from cfdb.neighbors.kernel import neighbors, pruned, tiled
from cfdb.neighbors.kernel.neighbors import find_neighbors
from cfdb.neighbors.kernel.similarity import MEASURES, vectorize
from cfdb.numeric.heaps import Quota
from tests import reference

MOVIELENS = Path(__file__).parents[3] / "shared/data/ml-latest-small/ratings.csv"
SCALES = {
    "half stars": np.arange(1, 11) / 2,
    "likes": np.array([0.0, 1.0]),
    "signed": np.array([-10, -1, 0, 0.1, 3.7]),
    "counts too large for float32": np.array([1.0, 4097, 4099, 350_001]),
    "continuous": np.random.default_rng(0).normal(1, 2, 1000),
}
_ = np.nan


def sparse(dense):
    dense = np.asarray(dense, dtype=float)
    rated = np.nonzero(~np.isnan(dense))
    return csr_array((dense[rated], rated), dense.shape)


def as_lists(found):
    pairs = list(zip(found.indices.tolist(), found.similarities.tolist(), strict=True))
    return [pairs[start:end] for start, end in pairwise(found.indptr)]


def skewed(rows, columns, scale, seed=0):
    """A few columns that most rows have, and a long tail."""
    random = np.random.default_rng(seed)
    chance = random.lognormal(0, 0.7, (rows, 1)) / np.arange(1, columns + 1) ** 0.8
    rated = random.random((rows, columns)) < chance
    return np.where(rated, random.choice(scale, (rows, columns)), np.nan)


def assert_equals_reference(dense, similarity, k, shrinkage, weights=None):
    found = find_neighbors(sparse(dense), similarity, k, shrinkage, weights=weights)
    expected = reference.similarities(dense, similarity, shrinkage, weights)
    assert as_lists(found) == reference.top_neighbors(expected, k)


@pytest.fixture(scope="class", params=[tiled.TiledSearch, pruned.PrunedSearch])
def each_search(request):
    """Forces one search, with limits so low that small inputs take all of its paths."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbors, "_plan", request.param)
        patch.setattr(tiled, "BLOCK", 64)
        patch.setattr(tiled, "PANEL_FEATURES", 3)
        patch.setattr(pruned, "MIN_BLOCK", 50)
        patch.setattr(pruned, "RARE", 4)
        yield


@pytest.mark.usefixtures("each_search")
class TestEachSearch:
    @pytest.mark.parametrize("similarity", MEASURES)
    @pytest.mark.parametrize("scale", SCALES)
    def test_skewed_data_equals_the_reference(self, similarity, scale):
        dense = skewed(300, 150, SCALES[scale])
        assert_equals_reference(dense, similarity, 3, 0)
        assert_equals_reference(dense, similarity, 20, 10)

    @pytest.mark.parametrize("choices", [[0, 1, 2, 7], [0.1, 2.5], [1 / 128, 3], [1, 2**24 + 1]])
    def test_agreement_is_weighted(self, choices):
        weights = np.random.default_rng(1).choice(choices, 60).astype(float)
        assert_equals_reference(skewed(300, 60, SCALES["likes"]), "agreement", 5, 0, weights)

    @pytest.mark.parametrize("similarity", MEASURES)
    def test_a_threshold_drops_exactly_the_pairs_below_it(self, similarity):
        dense = skewed(300, 60, SCALES["likes"])
        exact = reference.similarities(dense, similarity, 1)
        least = np.sort(exact[exact > 0])[-2000]
        found = find_neighbors(sparse(dense), similarity, 20, 1, min_similarity=least)
        assert as_lists(found) == reference.top_neighbors(exact * (exact >= least), 20)

    def test_any_small_matrix_equals_the_reference(self):
        cells = st.sampled_from([_, _, -1, 0, 0.1, 1, 2.5, 5])
        matrices = arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=16), elements=cells)

        @settings(max_examples=100, deadline=None, derandomize=True, database=None)
        @given(matrices, st.sampled_from(MEASURES), st.integers(1, 20), st.sampled_from([0, 3]))
        def check(dense, similarity, k, shrinkage):
            assert_equals_reference(dense, similarity, k, shrinkage)

        check()

    @pytest.mark.skipif(not MOVIELENS.exists(), reason="needs ml-latest-small")
    @pytest.mark.parametrize("similarity", MEASURES)
    def test_movielens_equals_the_reference(self, similarity):
        table = pd.read_csv(MOVIELENS).pivot(index="userId", columns="movieId", values="rating")
        assert_equals_reference(table.to_numpy()[:300], similarity, 50, 10)
        assert_equals_reference(table.to_numpy().T[::12], similarity, 50, 0)

    @pytest.mark.parametrize(
        ("dense", "similarity"),
        [
            ([[0, _], [1, 0]], "cosine"),
            ([[1, -1], [-1, 1]], "cosine"),
            ([[0.1, 0.1, 0.1], [0.1, 0.1, 0.1]], "pearson"),
            ([[0.1], [0.1], [0.1]], "adjusted_cosine"),
            ([[1, 1e-7, _], [_, 1, 1]], "cosine"),
        ],
    )
    def test_zeros_opposites_and_noise_make_no_neighbors(self, dense, similarity):
        assert as_lists(find_neighbors(sparse(dense), similarity, 5, 0)) == [[]] * len(dense)

    @pytest.mark.parametrize("similarity", MEASURES)
    @pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (3, 3)])
    def test_no_ratings(self, similarity, shape):
        assert as_lists(find_neighbors(csr_array(shape), similarity, 5, 0)) == [[]] * shape[0]

    def test_progress_adds_up_to_the_rows(self):
        steps = []
        matrix = sparse(skewed(333, 40, SCALES["likes"]))
        find_neighbors(matrix, "cosine", 5, 0, progress=steps.append)
        assert sum(steps) == 333
        assert min(steps) >= 0
        assert max(steps) < 333

    @pytest.mark.parametrize("similarity", MEASURES)
    def test_the_matrix_is_left_alone(self, similarity):
        matrix = sparse(skewed(50, 20, SCALES["likes"]))
        before = matrix.copy()
        find_neighbors(matrix, similarity, 5, 0, weights=np.full(20, 2.0))
        assert np.array_equal(matrix.data, before.data)
        assert np.array_equal(matrix.indices, before.indices)


def test_devin_agrees_most_with_chris():
    likes = [[1, 0, 1, 1], [0, 1, 1, 1], [1, 1, 1, 0], [1, 1, 1, _]]
    assert as_lists(find_neighbors(sparse(likes), "agreement", 3, 0))[3] == [(2, 3), (0, 2), (1, 2)]


def test_a_crowd_on_one_item_is_tied_by_index():
    stars = np.arange(150_000) % 5 + 1.0
    found = find_neighbors(sparse(stars[:, None]), "cosine", 3, 10)
    assert (found.indices.reshape(-1, 3)[15:] == [4, 9, 14]).all()
    assert np.allclose(found.similarities[::3], 5 * stars / (5 * stars + 10), atol=1e-6)


def test_the_search_suits_the_data():
    def plan(matrix):
        return neighbors._plan(vectorize(matrix, "cosine", 0, None), Quota(5))

    assert isinstance(plan(csr_array(np.ones((1000, 50)))), tiled.TiledSearch)
    assert isinstance(plan(csr_array(np.ones((50_000, 1)))), pruned.PrunedSearch)


@pytest.mark.parametrize("arguments", [("euclid", 5, 0), ("cosine", 0, 0), ("cosine", 5, -1)])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InvalidInput, match="Use"):
        find_neighbors(sparse([[1], [1]]), *arguments)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_search():
    arguments = (sparse(skewed(100, 20, SCALES["half stars"])), "cosine", 5, 1)
    expected = as_lists(find_neighbors(*arguments))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert as_lists(pool.apply_async(find_neighbors, arguments).get(60)) == expected


def test_concurrent_calls_agree_and_restore_blas():
    matrix = sparse(skewed(1500, 100, SCALES["half stars"]))
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(find_neighbors, matrix, "pearson", 5, 1) for _call in range(4)]
    assert threadpool_info() == before
    expected = as_lists(find_neighbors(matrix, "pearson", 5, 1))
    assert all(as_lists(call.result()) == expected for call in calls)


@pytest.mark.parametrize("has_user_cache", [True, False])
def test_kernels_compile_where_the_package_is_read_only(tmp_path, has_user_cache):
    package = shutil.copytree(
        Path(cfdb.__file__).parent, tmp_path / "cfdb", ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file in the folder's place stops root too, which permissions would not.
    (package / "numeric/__pycache__").touch()
    if not has_user_cache:
        (tmp_path / "home").touch()
    code = "from cfdb.numeric.heaps import beats; assert beats(2.0, 0, 1.0, 0)"
    environment = {**os.environ, "HOME": str(tmp_path / "home")}
    for name in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        environment.pop(name, None)
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert any(tmp_path.rglob("*.nbi")) == has_user_cache
