from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

from steepest import _native
from steepest._backends import squares
from tests.parity.harness import ENGINES, accumulated, assert_parity, running_on

floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])
orders = pytest.mark.parametrize("order", [np.asarray, np.asfortranarray, lambda X: X[::-1, ::-1]])


@floats
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("of_rows", [False, True])
@pytest.mark.parametrize(
    ("shape", "density"), [((1, 1), 1), ((9, 4), 0), ((500, 700), 0.25), ((1100, 30), 0.3)]
)
def test_sparse_gram_with_unsorted_rows(rng, dtype, index_type, of_rows, shape, density):
    X = sp.random_array(shape, density=density, format="csr", dtype=dtype, random_state=rng)
    X.indices = rng.permutation(shape[1])[X.indices].astype(index_type)
    roots = rng.random(shape[0])
    assert_parity(lambda: squares.sparse_gram(X, roots, of_rows=of_rows), accumulated(max(shape)))


@pytest.mark.parametrize("of_rows", [False, True])
@pytest.mark.parametrize("column", [-1, 2])
def test_a_column_out_of_range_is_refused(of_rows, column):
    with pytest.raises(ValueError, match="out of range"):
        _native.sparse_gram(np.arange(2), np.array([column]), np.ones(1), 2, np.ones(1), of_rows)


@orders
@pytest.mark.parametrize(("shape", "n_targets"), [((1, 1), 1), ((70, 16), 3), ((9000, 47), 2)])
def test_residual_sums(rng, order, shape, n_targets):
    X, y = order(rng.normal(1, 1, shape)), rng.normal(size=(shape[0], n_targets))
    weights, model = rng.random(shape[0]), rng.normal(size=(shape[1] + 1, n_targets))
    assert_parity(lambda: squares.residual_sums(X, y, weights, model))


@pytest.mark.parametrize("engine", [("numpy", None, 1), *ENGINES])
def test_residuals_that_cancel_keep_extra_digits(rng, engine):
    X, model = rng.normal(size=(30, 5)), rng.normal(size=(6, 1))
    A = np.c_[X, np.ones(30)]
    y = A @ model
    exact = np.vectorize(Fraction, otypes=[object])
    expected = (exact(A).T @ (exact(y) - exact(A) @ exact(model))).astype(float)
    with running_on(*engine):
        found = squares.residual_sums(X, y, np.ones(30), model)
    # The residuals are only y's rounding, of which plain sums would keep no digit.
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("shape", [(1, 1), (9, 2), (30, 40), (60, 45)])
@pytest.mark.parametrize("max_solves", [3, 1000])
def test_lawson_hanson(rng, shape, max_solves):
    columns = rng.normal(size=shape) + rng.normal(size=shape[1])
    target, least = rng.normal(size=shape[1]) + columns[0], np.full(shape[0], 1e-12)
    # A least-squares solve magnifies rounding by up to the square of the condition number.
    coef = squares.lawson_hanson(columns, target, least, least, max_solves)[0]
    allowed = accumulated(max(shape)) * (np.linalg.cond(columns[coef > 0]) ** 2 if any(coef) else 1)
    assert_parity(lambda: squares.lawson_hanson(columns, target, least, least, max_solves), allowed)
