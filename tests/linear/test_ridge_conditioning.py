"""Least squares with tiny penalties, uneven weights and huge columns."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import make_regression
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_predict

from steepest.linear import LinearRegression, Ridge, RidgeClassifier, RidgeCV, _ridge_search
from steepest.linear._ridge import SOLVERS
from steepest.linear._solvers.squares import heavy
from steepest.text import TfidfVectorizer
from tests.linear.test_ridge import CONTAINERS, exact_fit
from tests.samples import random_csr, reviews

NOW = 1.7e18  # in nanoseconds


def by_svd(X, y, alpha, intercept, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    roots = np.sqrt(weights)
    X, y = (a - intercept * np.average(a, axis=0, weights=weights) for a in (X, y))
    left, values, right = np.linalg.svd(roots[:, None] * X, full_matrices=False)
    factors = np.where(values > 1e-11 * values[0], values, 0) / (values**2 + alpha + 1e-300)
    return right.T @ (factors * (left.T @ (roots * y)))


def dependent(kind, rng):
    if kind == "one-hot":
        return np.hstack([np.eye(n)[rng.zipf(1.5, 80) % n] for n in (12, 7)])
    if kind == "tall":
        X = rng.normal(size=(60, 8)) * rng.uniform(0.1, 10, 8)
        return np.column_stack([X, 3 * X[:, 0], X[:, 1] + X[:, 2]])
    X = rng.normal(size=(20, 50)) * rng.uniform(0.1, 10, 50)
    return X if kind == "wide" else np.vstack([X, X[:3]])


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_tiny_alpha_gives_the_least_norm(solver):
    X, y = make_regression(50, 100, bias=10, random_state=42)
    model = Ridge(1e-16, fit_intercept=False, solver=solver).fit(X, y)
    assert_allclose(model.coef_[:2], [7.087, 0.745], atol=5e-4)
    assert_allclose(model.coef_, np.linalg.pinv(X) @ y, atol=1e-7)


@CONTAINERS
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", ["wide", "repeated rows", "tall", "one-hot"])
@pytest.mark.parametrize("intercept", [False, True])
def test_dependence_at_every_small_alpha(container, solver, kind, intercept, rng):
    X = dependent(kind, rng)
    y = X[:, 0] + rng.normal(3, 1, len(X))
    for alpha in (1e-4, 1e-8, 1e-12, 1e-16, 1e-30):
        model = Ridge(alpha, fit_intercept=intercept, solver=solver).fit(container(X), y)
        allowed = 1e-3 if solver == "sparse_cg" else 1e-7
        assert error(model.coef_, by_svd(X, y, alpha, intercept)) < allowed


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("scale", [1e-25, 1e25])
@pytest.mark.parametrize("shape", [(60, 8), (20, 50)])
def test_float32_whose_squares_leave_its_range(solver, scale, shape, rng):
    X, y = 3 + rng.normal(size=shape), rng.normal(size=shape[0])
    model = Ridge(scale**2, solver=solver).fit(np.float32(X * scale), y)
    assert error(np.float64(model.coef_) * scale, by_svd(X, y, 1, True)) < 1e-4


@pytest.mark.parametrize(
    ("x", "degree", "digits"),
    [(np.linspace(-8.8, -3.1, 82), 10, 7), (np.tile(np.arange(1, 21) * 1.5e5, 2), 2, 11)],
    ids=["as NIST's Filip", "as NIST's Pontius"],
)
def test_polynomials_far_from_zero_keep_their_digits(x, degree, digits, rng):
    X, y = (
        x[:, None] ** np.arange(1, degree + 1),
        np.tanh(x / x.std()) + rng.normal(0, 0.01, len(x)),
    )
    model, (coef, intercept) = LinearRegression().fit(X, y), exact_fit(X, y, 0)
    assert_allclose([*model.coef_, model.intercept_], [*coef, intercept], rtol=10.0**-digits)


def test_every_class_gives_the_least_norm_of_text():
    texts, scores = reviews(360)
    X, y = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(texts), np.where(scores > 3, 1, -1)
    expected = by_svd(X.toarray(), y, 0, True)
    for model in (Ridge(1e-16), RidgeClassifier(1e-16), RidgeCV([1e-16]), LinearRegression()):
        assert error(model.fit(X, y).coef_, expected) < 1e-6


def test_a_best_fit_that_may_lack_the_least_norm_warns(rng):
    X = rng.normal(size=(200, 40)) * np.logspace(-5, 5, 40)
    X, y = np.column_stack([X, 3 * X[:, 0]]), rng.normal(size=200)
    with pytest.warns(ConvergenceWarning, match="best fit, but not the one of least norm"):
        model = Ridge(1e-30, solver="sparse_cg", max_iter=300).fit(X, y)
    assert_allclose(model.predict(X), LinearRegression().fit(X, y).predict(X), atol=1e-8)


@pytest.mark.parametrize("shape", [(360, 3000), (3000, 360)])
def test_weights_and_alpha_scaled_alike_change_neither_the_model_nor_the_steps(shape, rng):
    X, y = random_csr(rng, *shape, per_row=20), rng.normal(size=shape[0])
    weights = rng.integers(1, 9, len(y))
    first, *others = (Ridge(scale).fit(X, y, scale * weights) for scale in (1, 1e-9, 1e9))
    for other in others:
        assert error(other.coef_, first.coef_) < 1e-3
        assert other.n_iter_[0] == pytest.approx(first.n_iter_[0], rel=0.1)


def test_a_wide_problem_takes_few_steps_whatever_its_weights(rng):
    X, y = random_csr(rng, 360, 3600, per_row=40), rng.normal(size=360)
    for weights in (np.full(360, 100.0), np.full(360, 1e9), 1 + rng.pareto(0.5, 360)):
        model = Ridge().fit(X, y, weights)
        assert model.solver_ == "sparse_cg"
        assert model.n_iter_[0] < 150
        assert error(model.coef_, by_svd(X.toarray(), y, 1, True, weights)) < 1e-3


@CONTAINERS
@pytest.mark.parametrize("base", [1, 0.1])
@pytest.mark.parametrize("noise", [0, 1e3, 1e5])
def test_wamplers_polynomials_keep_ten_digits(container, base, noise, rng):
    X = np.arange(21.0)[:, None] ** np.arange(1, 6)
    y = 1 + X @ base ** np.arange(1, 6) + np.round(noise * rng.normal(size=21))
    model, (coef, intercept) = LinearRegression().fit(container(X), y), exact_fit(X, y, 0)
    assert_allclose([*model.coef_, model.intercept_], [*coef, intercept], rtol=1e-10)


@CONTAINERS
@pytest.mark.parametrize("shape", [(30, 60), (60, 10)])
@pytest.mark.parametrize("spread", [1e16, 1e11])
def test_a_column_of_timestamps_hides_no_other(container, shape, spread, rng):
    X, times = rng.normal(size=shape), NOW + spread * rng.normal(size=shape[0])
    y = X[:, 0] + (times - NOW) / spread + rng.normal(size=len(X))
    # At this size the penalty already leaves the column alone.
    mild, huge = np.c_[X, (times - NOW) / spread * 1e4], container(np.c_[X, times])
    best = Ridge().fit(mild, y)

    def objective(model, data):
        return np.sum((y - model.predict(data)) ** 2) + model.coef_ @ model.coef_

    for solver in SOLVERS:
        model = Ridge(solver=solver).fit(huge, y)
        assert_allclose(model.predict(huge), best.predict(mild), atol=1e-3)
        assert objective(model, huge) < objective(best, mild) + 1e-6
        # The gap is a looser bound, since it squares the rounding of the huge column's slope.
        assert model.dual_gap_[0] < 1e-3
    for cv in (None, 3):
        found, expected = (RidgeCV(cv=cv).fit(given, y).cv_scores_ for given in (huge, mild))
        assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("alpha", [1e-9, 1e-12, 1e-16])
def test_leave_one_out_with_categories_of_one_row(alpha, rng):
    X, y = np.eye(9)[np.r_[0:9, np.arange(11) % 4]], rng.normal(size=20)
    errors = cross_val_predict(Ridge(alpha), X, y, cv=20) - y
    assert RidgeCV([alpha]).fit(X, y).best_score_ == pytest.approx(-np.mean(errors**2))


def test_folds_of_large_sparse_data_score_a_tiny_alpha_rightly(rng):
    X, y = random_csr(rng, 500, 210), rng.normal(size=500)
    found, expected = (RidgeCV([1e-16, 1], cv=2).fit(A, y).cv_scores_ for A in (X, X.toarray()))
    assert_allclose(found, expected, rtol=1e-3)


@CONTAINERS
def test_copies_do_not_flatter_the_folds_of_large_data(container, rng, monkeypatch):
    monkeypatch.setattr(_ridge_search, "AFFORDABLE_SIDE", 10)
    X, y = rng.normal(size=(120, 150)), rng.normal(size=120)
    model = RidgeCV([1e-3, 1e5]).fit(container(np.tile(X, (3, 1))), np.tile(y, 3))
    assert model.alpha_ == 1e5
    assert -model.best_score_ > 0.9 * y.var()


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("n_targets", [1, 3])
def test_heavy_columns_are_kept_whole_for_fewer_steps(intercept, n_targets, rng, monkeypatch):
    counts = rng.poisson(60 / np.arange(1, 901), (150, 900)).astype(float)
    counts[:, 2] *= 100
    y, weights = rng.normal(size=(150, n_targets)), rng.integers(0, 3, 150).astype(float)
    model = Ridge(solver="sparse_cg", tol=1e-7, fit_intercept=intercept)
    n_steps = model.fit(sp.csr_array(counts), y, weights).n_iter_.max()
    for coef, target in zip(np.atleast_2d(model.coef_), y.T, strict=True):
        assert error(coef, by_svd(counts, target, 1, intercept, weights)) < 1e-5
    monkeypatch.setattr(heavy, "_MOST_COLUMNS", 0)
    assert model.fit(sp.csr_array(counts), y, weights).n_iter_.max() > 2 * n_steps


@pytest.mark.parametrize(("alpha", "solver"), [(1, "dual_cd"), (1e-3, "cholesky")])
def test_few_short_rows_take_dual_descent_unless_they_are_stiff(alpha, solver, rng):
    X = rng.random((250, 1200)) * (rng.random((250, 1200)) < 0.02) / 3
    y = rng.normal(size=250)
    model = Ridge(alpha).fit(sp.csr_array(X), y)
    assert model.solver_ == solver
    assert error(model.coef_, by_svd(X, y, alpha, True)) < 1e-3
