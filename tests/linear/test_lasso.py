import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn import linear_model as peer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold

from steepest.linear import ElasticNet, ElasticNetCV, Lasso, LassoCV
from tests.samples import random_csr, recent_peer

FORMS = [np.asarray, sp.csr_array]
CONVERGED = {"tol": 1e-12, "max_iter": 100_000, "random_state": 0}


def targets(rng, X):
    scores = X @ (rng.normal(size=X.shape[1]) * (rng.random(X.shape[1]) < 0.5))
    return 3 + scores + rng.normal(size=len(scores)) * (scores.std() + 0.1) / 3


def objective(model, X, y, weights=None):
    coef = model.coef_.astype(float)
    penalty = model.l1_ratio * np.abs(coef).sum() + (1 - model.l1_ratio) * (coef @ coef) / 2
    errors = X @ coef + model.intercept_ - y
    return np.average(errors**2, weights=weights) / 2 + model.alpha * penalty


def violation(model, X, y, weights=None):
    """The largest failure of the optimality conditions, for columns and targets of size one."""
    X = X.toarray() if sp.issparse(X) else X
    shares = np.ones(len(y)) / len(y) if weights is None else weights / weights.sum()
    errors = shares * (model.predict(X) - y)
    X = X - shares @ X * model.fit_intercept
    l1, coef = model.alpha * model.l1_ratio, model.coef_
    slopes = errors @ X + (model.alpha - l1) * coef
    pulls = -slopes if model.positive else np.abs(slopes)
    excess = np.where(coef != 0, slopes + l1 * np.sign(coef), np.maximum(pulls - l1, 0))
    sizes = np.sqrt(shares @ X**2 + model.alpha)
    return max(np.abs(excess / sizes).max(), abs(errors.sum()) * model.fit_intercept) / y.std()


@pytest.mark.parametrize("form", FORMS)
def test_on_orthogonal_columns_the_fit_is_a_soft_threshold(form, backend):
    model = ElasticNet(2, fit_intercept=False).fit(form(2 * np.eye(4)), [10, -6, 1, 0])
    assert_allclose(model.coef_, [2, -1, 0, 0], atol=1e-6)
    assert_array_equal(model.sparse_coef_.indices, [0, 1])


@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(12, 40), (80, 6), (300, 25), (60, 300)]),
    l1_ratio=st.sampled_from([0, 0.5, 1, 1]),
    alpha=st.sampled_from([1e-5, 1e-2, 0.3]),
    flags=st.tuples(*[st.booleans()] * 5),
)
def test_the_answer_is_optimal_and_every_gap_is_a_bound(seed, shape, l1_ratio, alpha, flags):
    rng = np.random.default_rng(seed)
    sparse, fit_intercept, positive, unscaled, correlated = flags
    X = rng.normal(size=shape) * (rng.random(shape) < rng.random(shape[1]))
    X = X + 30 * correlated * X[:, :1]
    y, weights = targets(rng, X), np.append(rng.integers(0, 4, len(X) - 3), [1, 1, 1])
    if unscaled:
        X = (X + 100 * (rng.random(shape[1]) < 0.3)) * 10 ** rng.uniform(-3, 3, shape[1])
    X = sp.csr_array(X) if sparse else X
    model = ElasticNet(alpha, l1_ratio=l1_ratio, fit_intercept=fit_intercept, positive=positive)
    best = objective(model.fit(X, y, weights), X, y, weights)
    assert violation(model, X, y, weights) < 1e-3
    assert model.coef_.min() >= 0 or not positive
    assert model.dual_gap_ <= 1e-6 * best + 1e-12 * np.mean(y**2)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.set_params(max_iter=1 + seed % 3).fit(X, y, weights)
    assert objective(model, X, y, weights) - best <= model.dual_gap_ + 1e-9 * best


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
@pytest.mark.parametrize(
    "options", [{}, {"positive": True}, {"fit_intercept": False}, {"selection": "random"}]
)
@pytest.mark.parametrize("shape", [(50,), (50, 1), (50, 3)])
def test_the_attributes_are_scikit_learns(form, name, options, shape, rng):
    X, y, weights = form(rng.random((50, 7))), rng.normal(size=shape), rng.random(50)
    ours = globals()[name](0.01, tol=1e-8, **options).fit(X, y, weights)
    theirs = getattr(peer, name)(0.01, **CONVERGED, **options).fit(X, y, weights)
    for attribute in ("coef_", "intercept_"):
        assert_allclose(
            getattr(ours, attribute), getattr(theirs, attribute), atol=1e-6, strict=True
        )
    for attribute in ("n_iter_", "dual_gap_", "sparse_coef_"):
        assert np.shape(getattr(ours, attribute)) == np.shape(getattr(theirs, attribute))
    assert ours.predict(X).shape == theirs.predict(X).shape


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_many_sparse_columns(l1_ratio, rng):
    X = random_csr(rng, 4000, 6000)
    y = targets(rng, X)
    model = ElasticNet(1e-3, l1_ratio=l1_ratio).fit(X, y)
    theirs = peer.ElasticNet(1e-3, l1_ratio=l1_ratio, random_state=0).fit(X, y)
    assert np.count_nonzero(model.coef_) > 500
    assert objective(model, X, y) <= objective(theirs, X, y) * (1 + 1e-8)


def test_with_no_penalty_it_is_least_squares(rng):
    X = rng.normal(size=(40, 6)) + rng.normal(size=(40, 1))
    y = targets(rng, X)
    free, bounded = (Lasso(0, fit_intercept=False, positive=p).fit(X, y) for p in (False, True))
    assert_allclose(free.coef_, np.linalg.lstsq(X, y)[0], atol=1e-8)
    assert_allclose(bounded.coef_, nnls(X, y)[0], atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("degree", [4, 12])
def test_powers_of_one_column(dtype, degree, rng):
    x = rng.uniform(1, 3, 500)
    X, y = (x[:, None] ** np.arange(1, degree + 1)).astype(dtype), np.sin(3 * x)
    model = Lasso(1e-4).fit(X, y)
    assert model.coef_.dtype == dtype
    assert model.dual_gap_ <= 1e-6 * objective(model, X, y)
    assert dtype is np.float32 or violation(model, X, y) < 1e-8


@pytest.mark.parametrize("form", FORMS)
def test_timestamps_and_constant_and_repeated_columns(form, rng):
    x = rng.normal(size=(200, 2))
    y, times = 1e9 + targets(rng, x) + x.sum(axis=1), 1.7e18 + 1e12 * x[:, 0]
    mild = np.column_stack([(times - 1.7e18) / 1e6, x[:, 1]])
    X = form(np.column_stack([times, x[:, 1], x[:, 1], np.full(200, 1e9 / 3), np.zeros(200)]))
    model = Lasso(0.1).fit(X, y)
    assert_allclose(model.predict(X), Lasso(0.1).fit(mild, y).predict(mild), rtol=0, atol=1e-4)
    assert not model.coef_[3:].any()


@pytest.mark.parametrize("factor", [1e-140, 1e140])
def test_alpha_has_the_units_of_the_columns_times_the_targets(factor, rng):
    X = rng.normal(size=(40, 5))
    y = targets(rng, X)
    expected = Lasso(0.1).fit(X, y).coef_
    assert_allclose(Lasso(0.1 * factor).fit(X, factor * y).coef_ / factor, expected, atol=1e-6)
    assert_allclose(Lasso(0.1 * factor).fit(factor * X, y).coef_ * factor, expected, atol=1e-6)


def test_values_whose_squares_overflow_are_refused(backend):
    with pytest.raises(ValueError, match="Rescale X"):
        Lasso().fit([[1e200], [-1e200]], [0, 1])


def test_a_warm_start_goes_on_from_the_last_fit(rng):
    X = rng.normal(size=(100, 400))
    y = targets(rng, X)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        Lasso(0.1, max_iter=1).fit(X, y)
    model = Lasso(0.1, warm_start=True).fit(X, y)
    coef = model.coef_
    assert_array_equal(model.set_params(max_iter=1).fit(X, y).coef_, coef)
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :2], y)


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNet"])
@recent_peer
def test_the_path_is_scikit_learns(name, rng):
    X = rng.normal(size=(30, 8))
    y = targets(rng, X)
    alphas, coefs, gaps = globals()[name].path(X, y, alphas=12, tol=1e-8)
    expected = getattr(peer, name).path(X, y, alphas=12, **CONVERGED)
    assert_allclose(alphas, expected[0])
    assert_allclose(coefs, expected[1], atol=1e-6)
    assert gaps.shape == (12,)


# The first dense shape is solved through its rows, and the second through its Gram matrix.
@pytest.mark.parametrize(
    ("form", "shape"), [(np.asarray, (40, 6)), (np.asarray, (3000, 12)), (sp.csc_array, (40, 6))]
)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {"alphas": 7}),
        ("LassoCV", {"alphas": [0.01, 1, 0.1], "fit_intercept": False, "cv": 3}),
        ("ElasticNetCV", {"alphas": 5, "l1_ratio": [0.2, 1], "positive": True}),
    ],
)
@recent_peer
def test_the_search_is_scikit_learns(form, shape, name, options, rng):
    X = form(rng.normal(size=shape) + 1)
    y, weights = targets(rng, X), rng.integers(0, 4, shape[0])
    ours = globals()[name](tol=1e-12, **options).fit(X, y, weights)
    theirs = getattr(peer, name)(**CONVERGED, **options).fit(X, y, weights)
    for attribute in ("alphas_", "alpha_", "mse_path_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), 1e-5, 1e-6)
    assert getattr(ours, "l1_ratio_", None) == getattr(theirs, "l1_ratio_", None)


def test_copies_of_a_row_stay_in_one_fold(rng):
    X, y = rng.normal(size=(120, 300)), rng.normal(size=120)
    rows = np.tile(np.arange(120), 2)
    once, twice = (LassoCV(alphas=8, tol=1e-8).fit(X[own], y[own]) for own in (rows[:120], rows))
    assert_allclose(twice.mse_path_, once.mse_path_, rtol=1e-4)
    assert LassoCV(alphas=8, cv=KFold()).fit(X[rows], y[rows]).alpha_ < twice.alpha_ / 10


def test_groups_go_to_the_splitter(rng):
    X, y, groups = rng.normal(size=(30, 3)), rng.normal(size=30), np.arange(30) % 6
    found = ElasticNetCV(alphas=3, cv=GroupKFold(3)).fit(X, y, groups=groups)
    expected = ElasticNetCV(alphas=3, cv=GroupKFold(3).split(X, y, groups)).fit(X, y)
    assert_array_equal(found.mse_path_, expected.mse_path_)
    with pytest.raises(ValueError, match="groups needs"):
        LassoCV().fit(X, y, groups=groups)


def test_a_tolerance_below_the_objectives_rounding_still_gains_digits(rng):
    X = rng.normal(size=(300, 100)) * np.geomspace(1, 1e-3, 100) @ rng.normal(size=(100, 100))
    y = X @ rng.normal(size=100) + rng.normal(size=300)
    expected = np.linalg.solve(X.T @ X + 3 * np.eye(100), X.T @ y)
    model = ElasticNet(0.01, l1_ratio=0, fit_intercept=False, tol=1e-11).fit(X, y)
    assert np.abs(model.coef_ - expected).max() < 1e-9 * np.abs(expected).max()
