"""Least squares from one pass over a tall dense matrix."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from steepest.linear import LinearRegression, Ridge, RidgeClassifier, RidgeCV

# Large enough for products in float32.
SHAPE = (4000, 48)


def by_qr(X, y, weights, alpha):
    X = X.astype(np.float64)
    means, y_mean = np.average(X, 0, weights), np.average(y, 0, weights)
    roots = np.sqrt(weights)[:, None]
    rows = np.vstack([roots * (X - means), np.sqrt(alpha) * np.eye(X.shape[1])])
    basis, triangle = np.linalg.qr(rows)
    return np.linalg.solve(triangle, basis[: len(X)].T @ (roots * (y - y_mean))).T


@pytest.mark.parametrize("shared", [0, 1, 10, 1000])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e4, 1), (0, 1e-25), (0, 1e25)])
def test_float32_coefficients_are_right_to_their_last_bits(shared, offset, scale, rng):
    X = rng.normal(size=SHAPE) + shared * rng.normal(size=(SHAPE[0], 1))
    y = X @ rng.normal(size=(SHAPE[1], 2)) + rng.normal(1e9, 1, (SHAPE[0], 2))
    X, weights = ((X + offset) * scale).astype(np.float32), rng.random(SHAPE[0])
    expected = by_qr(X, y, weights, scale**2)
    model = Ridge(scale**2).fit(X, y, weights)
    assert_allclose(model.coef_, expected, rtol=0, atol=4e-7 * np.abs(expected).max())


@pytest.mark.parametrize("n_targets", [3, 40])
@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_targets_of_any_number_and_size(n_targets, size, rng):
    X, y = rng.normal(5, 1, (50, 4)), rng.normal(3, 1, (50, n_targets))
    expected = by_qr(X, y, np.ones(50), 1)
    assert_allclose(Ridge().fit(X, y * size).coef_ / size, expected, rtol=1e-9)


@pytest.mark.parametrize("cls", [LinearRegression, Ridge, RidgeCV, RidgeClassifier])
@pytest.mark.parametrize("shape", [SHAPE, (4, 9)])
@pytest.mark.parametrize("container", [np.float32, np.float64, sp.csr_array])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_named_even_with_no_weight(
    cls, shape, container, value, name, rng
):
    X, rows = rng.normal(size=shape), np.arange(shape[0])
    X[1, 2] = value
    with pytest.raises(ValueError, match=f"X contains {name}"):
        cls().fit(container(X), rows % 2, rows != 1)
