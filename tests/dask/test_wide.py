"""Wide sparse rows, whose vectors travel rounded, give the answer of one machine."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.preprocessing import normalize

from steepest import dask as sd
from steepest.dask._rounding import Multiples, sum_of
from tests.samples import random_csr

pytestmark = pytest.mark.usefixtures("in_this_thread")

RNG = np.random.default_rng(0)
N_ROWS, N_COLUMNS = 900, 4000
X = normalize(abs(random_csr(RNG, N_ROWS, N_COLUMNS, per_row=30)))
SIGNAL = X @ RNG.normal(size=N_COLUMNS) + RNG.normal(size=N_ROWS) / 3
# Sorted, so that each block has few of the classes, and a gradient far from the others'.
X, SIGNAL = X[SIGNAL.argsort()], np.sort(SIGNAL)
WEIGHTS = np.r_[np.zeros(20), RNG.exponential(size=N_ROWS - 20)]


@pytest.fixture(autouse=True)
def few_columns_are_wide(monkeypatch):
    monkeypatch.setattr("steepest.dask._wide._FEWEST_COLUMNS", 1000)


def lazy(X):
    return da.from_array(sp.csr_matrix(X), ((20, 500, 1, 379), -1), asarray=False)


def classes(n_classes):
    return np.arange(N_ROWS) * n_classes // N_ROWS


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (sd.Ridge(), SIGNAL + 1000),
        (sd.Ridge([0.3, 50]), np.c_[SIGNAL, 1e9 * SIGNAL**2]),
        (sd.Ridge(fit_intercept=False), SIGNAL),
        (sd.LogisticRegression(C=5), classes(2)),
        (sd.LogisticRegression(class_weight="balanced"), classes(4).clip(0, 2)),
        (sd.LogisticRegression(fit_intercept=False), classes(3)),
    ],
)
def test_the_fit_is_that_of_one_machine(model, y):
    found = clone(model).fit(lazy(X), y, WEIGHTS)
    expected = model.to_local().set_params(tol=1e-8).fit(X, y, WEIGHTS)
    assert found.solver_ == "lbfgs"
    errors = np.linalg.norm(found.coef_ - expected.coef_, axis=-1)
    assert np.all(errors < 1e-3 * np.linalg.norm(expected.coef_, axis=-1))
    assert_allclose(found.intercept_, expected.intercept_, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("tol", [0.3, 1e-2, 1e-5])
def test_the_gap_bounds_the_distance_from_the_minimum(tol, fit_intercept):
    def objective(model):
        margins = (2 * classes(2) - 1) * (X @ model.coef_[0] + model.intercept_)
        return np.logaddexp(0, -margins).sum() + (model.coef_**2).sum() / 2

    found = sd.LogisticRegression(tol=tol, fit_intercept=fit_intercept).fit(lazy(X), classes(2))
    least = objective(found.to_local().set_params(tol=1e-8).fit(X, classes(2)))
    assert objective(found) - least <= found.dual_gap_ <= tol**2 * objective(found)


def test_a_fraction_of_the_bytes_travels():
    rounded, exact = (sd.Ridge(0.3, solver=s).fit(lazy(X), SIGNAL) for s in ("auto", "sparse_cg"))
    assert rounded.n_bytes_ < exact.n_bytes_ / 3


@pytest.mark.parametrize("model", [sd.Ridge(0.03), sd.LogisticRegression(C=100)])
def test_most_steps_take_one_round(model):
    model.fit(lazy(X), classes(2))
    n_rounds_beside_steps = 10
    assert model.n_iter_.max() > n_rounds_beside_steps
    assert model.n_rounds_ - n_rounds_beside_steps < 1.5 * model.n_iter_.max()


@pytest.mark.parametrize("size", [1e3, 1e30])
def test_a_column_of_another_size_does_not_spoil_the_answer(size):
    stretched = sp.hstack([X, size * (1 + RNG.random((N_ROWS, 1)))], format="csr")
    expected = sd.Ridge(tol=1e-8).to_local().fit(stretched, SIGNAL)
    found = sd.Ridge().fit(lazy(stretched), SIGNAL)
    assert_allclose(found.predict(stretched), expected.predict(stretched), atol=2e-3)


@pytest.mark.parametrize("spread", [10, 1e3, 1e8, 1e13])
def test_multiples_travel_and_add_exactly(spread, rng):
    a, b = np.rint(spread * rng.standard_cauchy((2, 3, 200)).clip(-100, 100))
    assert_array_equal(Multiples.of(a).numbers(), a)
    assert_array_equal(sum_of([Multiples.of(a), Multiples.of(b)]), a + b)
