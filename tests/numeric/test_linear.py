import numpy as np
import pytest
from scipy.sparse import csr_array

from cfdb.numeric.matrices import first_in_rows
from cfdb.numeric.products import dense_product, top_of_product
from cfdb.sources.linear import weights as linear
from cfdb.sources.linear.weights import LINEAR, LinearFit, head_size
from tests.numeric.tastes import GROUPS, from_table, grouped


@pytest.mark.parametrize("seed", range(10))
def test_products_equal_dense_arithmetic(seed):
    random = np.random.default_rng(seed)
    rows, inner, width, k = random.integers(1, 30, 4)
    left, right = random.integers(-1, 3, (rows, inner)), random.integers(-1, 2, (inner, width))
    skip = random.random((rows, width)) < 0.2
    assert np.array_equal(dense_product(csr_array(left), csr_array(right)), left @ right)

    top = top_of_product(csr_array(left), csr_array(right), k, csr_array(skip))
    for row, scores in enumerate(left @ right * ~skip):
        best = [column for column in np.argsort(-scores, kind="stable")[:k] if scores[column] > 0]
        cells = slice(*top.indptr[row : row + 2])
        assert top.indices[cells].tolist() == best
        assert top.data[cells].tolist() == scores[best].tolist()


@pytest.mark.parametrize("seed", range(5))
def test_the_first_in_rows_have_the_lowest_keys_and_then_columns(seed):
    random = np.random.default_rng(seed)
    dense, limits = random.integers(0, 4, (20, 30)), random.integers(0, 30, 20)
    shuffled = top_of_product(csr_array(np.eye(20)), csr_array(dense), 30)
    kept = first_in_rows(shuffled, shuffled.data % 2, limits)
    for row, found, limit in zip(dense, kept.toarray(), limits, strict=True):
        first = sorted(np.flatnonzero(row), key=lambda column: row[column] % 2)[:limit]
        assert np.array_equal(found, row * np.isin(range(30), first))


@pytest.mark.parametrize(
    ("values", "implicit", "expected"),
    [
        ([1, 2, 5], False, [0, 0.125, 1]),
        ([-10, -5, 10], False, [0, 0.125, 1]),
        ([3, 3], False, [1, 1]),
        ([0, 9], True, [0, np.log(10) ** 1.5]),
    ],
)
def test_signal(values, implicit, expected):
    assert from_table([values], implicit).signals(LINEAR.signal_power).toarray()[
        0
    ] == pytest.approx(expected)


@pytest.mark.parametrize("size", [12, 60, 500])
def test_weights_lead_to_items_of_the_same_taste_inside_and_outside_the_head(size):
    fit = LinearFit(grouped(), size)
    weights = (fit.head_weights(2.0) + fit.tail_weights()).toarray()
    assert not weights.diagonal().any()
    assert np.array_equal(weights.argmax(axis=1) % GROUPS, np.arange(120) % GROUPS)


def test_rows_are_bounded_and_head_and_tail_do_not_overlap():
    fit = LinearFit(grouped(items=400), 250)
    head, tail = fit.head_weights(2.0), fit.tail_weights()
    assert np.diff(head.indptr).max() == LINEAR.head_targets
    assert np.diff(tail.indptr).max() == LINEAR.tail_targets
    assert head.data.min() < 0
    assert head[fit.head][:, fit.head].nnz == head.nnz
    assert tail[fit.head][:, fit.head].nnz == 0


def test_refit_makes_up_for_the_dropped_weights(monkeypatch):
    ratings = grouped(items=400)
    fit, histories = LinearFit(ratings, 400), ratings.signals(LINEAR.signal_power)
    exact = fit.dense_scores(fit.project(histories), 2.0)
    monkeypatch.setattr(linear, "LINEAR", LINEAR._replace(head_targets=30))

    def error():
        return np.linalg.norm(histories @ fit.head_weights(2.0) - exact)

    refitted = error()
    monkeypatch.setattr(linear, "LINEAR", LINEAR._replace(head_targets=30, refit_steps=0))
    assert refitted < error() / 2


def test_dense_block_is_bounded():
    assert head_size(10**12) ** 2 * 4 <= 100e6
