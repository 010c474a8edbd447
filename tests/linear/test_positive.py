"""Least squares with no negative coefficient."""

import itertools

import numpy as np
import pytest
import scipy
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from sklearn import linear_model as peer
from sklearn.datasets import load_iris

from steepest.linear import LinearRegression, Ridge, RidgeClassifier
from steepest.linear._solvers.squares import active_set
from tests.linear.test_ridge import CONTAINERS, objective
from tests.samples import random_csr


@pytest.fixture(autouse=True, scope="module", params=["either", "many at once"])
def method(request):
    """Most of these problems are so small that the kernel would take them."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "many at once":
            patch.setattr(active_set, "_FEW_ENTRIES", 0)
            patch.setattr(active_set, "_MOST_ENTRIES", 0)
        yield


def by_nnls(X, y, alpha):
    """Return the coefficients of a fit with an intercept, by SciPy's Lawson and Hanson."""
    rows = np.vstack([X - X.mean(axis=0), np.sqrt(alpha) * np.eye(X.shape[1])])
    targets = np.r_[y - y.mean(), np.zeros(X.shape[1])]
    return nnls(rows, targets, maxiter=100 * X.shape[1])[0]


def least_objective(X, y, alpha):
    coef = by_nnls(X, y, alpha)
    return np.sum(((X - X.mean(axis=0)) @ coef - y + y.mean()) ** 2) + alpha * coef @ coef


@CONTAINERS
def test_a_bound_worked_by_hand(container, backend):
    X, y = container(np.array([[1.0, 0], [1, 1], [0, 1]])), [4, 2, -2]
    model = LinearRegression(positive=True, fit_intercept=False).fit(X, y)
    assert model.coef_.tolist() == [pytest.approx(3), 0]
    assert model.dual_gap_.tolist() == [0]
    assert not hasattr(model, "rank_")


@given(st.integers(1, 12), st.integers(1, 14), st.integers(0, 1000), st.booleans(), st.booleans())
def test_only_the_bounds_resist_the_gradient(n_rows, n_columns, seed, sparse, intercept):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(1, 1, (n_rows, n_columns)), rng.normal(size=(n_rows, 3))
    X[:, -1] = X[:, 0]
    weights, alphas = np.r_[1, rng.integers(0, 3, n_rows - 1)], np.array([0, 3, 1e-6])
    model = Ridge(alphas, fit_intercept=intercept, positive=True)
    model.fit(sp.csr_array(X) if sparse else X, y, weights)
    errors = weights[:, None] * (model.predict(X) - y)
    gradient = errors.T @ X + alphas[:, None] * model.coef_
    assert model.solver_ == "active_set"
    assert model.coef_.min() >= 0
    assert gradient.min() > -1e-8
    assert_allclose(gradient[model.coef_ > 0], 0, atol=1e-8)
    assert_allclose(errors.sum(axis=0) * intercept, 0, atol=1e-8)


def test_no_other_set_of_free_coefficients_fits_better(rng):
    X, y = rng.normal(size=(12, 6)) + rng.normal(size=(12, 1)), rng.normal(size=12)
    fits = []
    for free in itertools.product([False, True], repeat=6):
        A = np.c_[np.ones(12), X[:, free]]
        solution = np.linalg.lstsq(A, y)[0]
        if (solution[1:] >= 0).all():
            fits.append(np.sum((A @ solution - y) ** 2))
    model = LinearRegression(positive=True).fit(X, y)
    assert objective(model, X, y, 0) == pytest.approx(min(fits), rel=1e-12)


@pytest.mark.parametrize("alpha", [0, 1e-10, 1e-3])
@pytest.mark.parametrize("shape", [(120, 60), (40, 90)])
def test_a_blurred_spectrum_is_fitted_exactly(alpha, shape, rng):
    times, peaks = np.linspace(0, 1, shape[0]), np.linspace(0, 1, shape[1])
    X = np.exp(-(((times[:, None] - peaks) / 0.1) ** 2))
    y = X @ rng.random(shape[1]) + rng.normal(0, 1e-3, shape[0])
    model = Ridge(alpha, positive=True).fit(X, y)
    assert model.coef_.min() >= 0
    assert objective(model, X, y, alpha) <= least_objective(X, y, alpha) * (1 + 1e-8)


@CONTAINERS
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_columns_units_and_origins_change_no_prediction(container, dtype, rng):
    X = np.c_[rng.integers(-99, 99, (50, 5)), np.ones(50)]
    y = X @ [1, -2, 3, 1, 0, 0] + rng.normal(0, 9, 50)
    units = np.array([2.0**-30, 1, 1, 2.0**40, 1, 0.1])
    moved = container(((X + np.array([0, 0, 2**22, 0, 0, 0])) * units).astype(dtype))
    model = LinearRegression(positive=True).fit(moved, y)
    assert model.coef_.dtype == dtype
    assert_allclose(model.coef_ * units, by_nnls(X, y, 0), rtol=1e-6)


@pytest.mark.parametrize("alpha", [0, 1e-8, 1])
@pytest.mark.parametrize("shape", [(900, 250), (250, 400)])
def test_the_certificate_bounds_the_gap_on_large_sparse_data(alpha, shape, rng):
    if alpha == 0 and shape[0] < shape[1] and np.lib.NumpyVersion(scipy.__version__) < "1.15.0":
        pytest.skip("an older nnls does not converge on dependent columns")
    X, y = random_csr(rng, *shape), rng.normal(3, 1, (shape[0], 2)) * [1, 1e6]
    model = Ridge(alpha, positive=True).fit(X, y)
    assert model.coef_.min() >= 0
    errors = model.predict(X) - y
    reached = (errors**2).sum(axis=0) + alpha * (model.coef_**2).sum(axis=1)
    least = [least_objective(X.toarray(), column, alpha) for column in y.T]
    assert np.all(reached - least <= model.dual_gap_ + 1e-12 * reached)
    assert np.all(model.dual_gap_ <= 1e-8 * reached)


def test_the_exact_method_takes_over_where_coordinate_descent_stalls(rng):
    X, y = abs(random_csr(rng, 600, 220)), rng.normal(size=600)
    assert Ridge(positive=True).fit(X, y).solver_ == "cd"
    model = Ridge(positive=True, max_iter=1, tol=1e-7).fit(X, y)
    assert model.solver_ == "active_set"
    assert_allclose(model.coef_, by_nnls(X.toarray(), y, 1), atol=1e-10)


def test_the_answers_are_scikit_learns():
    X, y = load_iris(return_X_y=True)
    ours, theirs = (cls(positive=True) for cls in (LinearRegression, peer.LinearRegression))
    assert_allclose(ours.fit(X, y).coef_, theirs.fit(X, y).coef_, atol=1e-12)
    ours, theirs = (
        cls(positive=True, solver="lbfgs", tol=1e-12).fit(X, y)
        for cls in (RidgeClassifier, peer.RidgeClassifier)
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
