"""Several threads start each working set with conjugate gradients, where one starts with sweeps."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import steepest
from steepest.linear import ElasticNet, Lasso, LogisticRegression, Ridge

pytestmark = pytest.mark.filterwarnings("error")


def texts(rng):
    """Common and rare columns, some of them copied, sorted by frequency, with one full row."""
    chances = np.minimum(40 / np.arange(1, 1501), 0.9)
    X = (rng.random((2500, 1500)) < chances) * rng.random((2500, 1500))
    X[0] = 1
    X[:, 100:140] = X[:, 20:60]
    X[:, 140] = 3
    return sp.csr_array(X)


def correlated(rng):
    return (
        (rng.normal(size=(600, 900)) + rng.normal(size=(600, 1))).astype(np.float32).astype(float)
    )


def tall(rng):
    X = rng.normal(size=(17_000, 60)) + 100
    X[:, 7] = 5
    return X


def fits_on_threads(model, X, y, weights):
    found = []
    for n_threads in (1, 3, 16, 64, 16):
        with steepest.config_context(backend="native", n_threads=n_threads):
            model.fit(X, y, weights)
        found.append((model.coef_.ravel(), X @ model.coef_.ravel() + model.intercept_))
    np.testing.assert_array_equal(found[2][0], found[4][0])
    return found


def problem(make, rng):
    X = make(rng)
    scores = X @ (rng.normal(size=X.shape[1]) * (rng.random(X.shape[1]) < 0.3))
    y = (scores - scores.mean()) / scores.std() + 0.3 * rng.normal(size=len(scores))
    return X, y, rng.integers(0, 3, len(y)).astype(float)


@pytest.mark.parametrize("make", [texts, correlated, tall])
@pytest.mark.parametrize(
    "model",
    [Lasso(2e-3), Lasso(2e-3, positive=True), ElasticNet(4e-3, fit_intercept=False)],
    ids=["lasso", "positive", "elastic"],
)
def test_the_lasso_is_within_its_gap_on_any_threads(model, make, rng):
    X, y, weights = problem(make, rng)
    l1 = model.alpha * model.get_params().get("l1_ratio", 1)
    values = [
        np.average((y - scores) ** 2, weights=weights) / 2
        + l1 * np.abs(coef).sum()
        + (model.alpha - l1) * coef @ coef / 2
        for coef, scores in fits_on_threads(model, X, y, weights)
    ]
    assert values[-1] - min(values) <= model.dual_gap_ + 1e-12
    assert np.ptp(values) <= 1e-5 * min(values)


@pytest.mark.parametrize("make", [texts, correlated, tall])
def test_l1_logistic_regression_agrees_on_any_threads(make, rng):
    X, y, weights = problem(make, rng)
    values = [
        weights @ np.logaddexp(0, -np.sign(y) * scores) + np.abs(coef).sum()
        for coef, scores in fits_on_threads(LogisticRegression(l1_ratio=1), X, y > 0, weights)
    ]
    assert np.ptp(values) <= 1e-5 * min(values)


def test_ridge_by_conjugate_gradients_agrees_on_any_threads(rng):
    model = Ridge(solver="sparse_cg", tol=1e-8)
    (first, _), *others = fits_on_threads(model, *problem(texts, rng))
    for coef, _ in others:
        np.testing.assert_allclose(coef, first, atol=1e-6)


def awkward_tall(rng):
    """Far from zero, with a constant column, a copy, a near copy, and units that differ."""
    X = tall(rng)
    X[:, 8] = X[:, 9]
    X[:, 10] = X[:, 11] + 1e-7 * rng.normal(size=len(X))
    X[:, 12] *= 1e-6
    return X


def objective(model, X, y, weights):
    coef = model.coef_.astype(np.float64)
    l1 = model.alpha * model.get_params().get("l1_ratio", 1)
    errors = np.average((y - X @ coef - model.intercept_) ** 2, weights=weights)
    return errors / 2 + l1 * np.abs(coef).sum() + (model.alpha - l1) * coef @ coef / 2


@pytest.fixture
def reducing(monkeypatch):
    """Lets a matrix of a million entries be reduced to its Gram matrix."""
    return lambda: monkeypatch.setattr("steepest.linear._lasso.tall._LEAST_ENTRIES", 0)


@pytest.mark.parametrize(
    "model",
    [
        Lasso(2e-3),
        Lasso(2e-3, positive=True),
        Lasso(2e-3, tol=1e-13),
        ElasticNet(4e-3, fit_intercept=False),
    ],
    ids=["lasso", "positive", "finer than the Gram matrix", "elastic"],
)
def test_a_fit_to_the_gram_matrix_is_within_its_gap_on_any_threads(model, reducing, rng):
    X, y, weights = problem(awkward_tall, rng)
    by_columns = objective(model.fit(X, y, weights), X, y, weights)
    reducing()
    (_, first), *others = fits_on_threads(model, X, y, weights)
    for _, scores in others:
        np.testing.assert_allclose(scores, first, atol=1e-3)
    assert objective(model, X, y, weights) - by_columns <= model.dual_gap_ + 1e-12
    assert model.dual_gap_ <= 1e-6 * by_columns


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_gram_matrix_serves_several_targets_with_no_copy_of_x(dtype, reducing, rng):
    X, y, _ = problem(tall, rng)
    X, targets = X.astype(dtype), np.c_[y, 1000 + X[:, 3]]
    expected = Lasso(2e-3).fit(X, targets).predict(X)
    reducing()
    with steepest.config_context(backend="native"):
        tracemalloc.start()
        model = Lasso(2e-3).fit(X, targets)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 0.75 * X.nbytes
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ridge_by_dual_descent_leaves_residuals_of_mean_zero(dtype, rng):
    X, y, weights = problem(texts, rng)
    X = X.astype(dtype)
    for _, scores in fits_on_threads(model := Ridge(300), X, y + 5, weights):
        assert abs(np.average(y + 5 - scores, weights=weights)) < 100 * np.finfo(dtype).eps
    assert model.solver_ == "dual_cd"


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_rare_columns_that_are_left_out_could_not_enter(n_classes, l1_ratio, rng):
    X, y, weights = problem(texts, rng)
    rare = sp.random_array(
        (len(y), 9000), density=6e-4, random_state=rng, data_sampler=rng.standard_normal
    )
    X = sp.hstack([rare, X[:, :200]], format="csr")
    y = np.digitize(y, [0, 1][: n_classes - 1])
    model = LogisticRegression(l1_ratio=l1_ratio, C=0.5, tol=1e-6, warm_start=True)
    for n_threads in (1, 16):
        with steepest.config_context(backend="native", n_threads=n_threads):
            model.fit(X, y, weights)
        errors = model.predict_proba(X) - (y[:, None] == model.classes_)
        slopes = model.C * (X.T @ (weights[:, None] * errors)).T[-len(model.coef_) :]
        slopes += (1 - l1_ratio) * model.coef_
        is_used = model.coef_ != 0
        assert is_used[:, :9000].any()
        assert np.abs(slopes[~is_used]).max() <= l1_ratio + 1e-3
        expected = -l1_ratio * np.sign(model.coef_[is_used])
        np.testing.assert_allclose(slopes[is_used], expected, atol=1e-2)
        model.C *= 0.8
