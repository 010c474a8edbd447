import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from steepest._linalg.moments import Moments, mean_and_scatter


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_a_shift_of_a_column_leaves_the_scatter(container, rng):
    X, shift = rng.integers(0, 9, (50, 3)) * (rng.random((50, 3)) < 0.4), np.array([1e12, 0, 0])
    found = Moments.of(container(X + shift))
    assert_allclose(found.mean, X.mean(axis=0) + shift)
    assert_allclose(found.scatter, 50 * np.cov(X.T, bias=True), rtol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sorted_data_far_from_the_origin_loses_no_digits(dtype, rng):
    X = np.sort(rng.normal(1e4, 1, (50_000, 5)), axis=0).astype(dtype)
    expected = np.cov(X.astype(np.longdouble).T, bias=True) * len(X)
    assert_allclose(Moments.of(X).scatter, expected, rtol=20 * np.finfo(dtype).eps)


def test_weight_on_rows_that_the_guess_misses_loses_no_digits(rng):
    X, weights = rng.normal(size=(1000, 3)), np.full(1000, 1e-40)
    X[1:6] += 1e8
    weights[1:6] = 1
    y = X[:, :1] * 2
    mean, scatter = mean_and_scatter(X, weights, y)
    kept = np.c_[X, y][1:6] - [1e8, 1e8, 1e8, 2e8]
    assert_allclose(mean, np.c_[X, y][1:6].mean(axis=0), rtol=1e-15)
    assert_allclose(scatter, 5 * np.cov(kept.T, bias=True), rtol=1e-12)


def test_a_column_that_is_constant_where_there_is_weight_has_no_scatter(rng):
    X, weights = rng.normal(size=(500, 2)), rng.random(500)
    X[100:, 0] = 0.1
    weights[:100] = 0
    mean, scatter = mean_and_scatter(X, weights)
    assert mean[0] == 0.1
    assert not scatter[0].any()
