import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning

from steepest.linear import LinearSVC
from tests.linear.topics import topical_rows


def dense_rows(rng, n_classes):
    X = rng.normal(size=(150, 6))
    return X, (X @ rng.normal(size=(6, n_classes)) + rng.normal(size=(150, n_classes))).argmax(1)


def objective(model, X, y, weights=1.0):
    """The sum over the classes, divided by C."""
    factors = np.array([(model.class_weight or {}).get(label, 1) for label in model.classes_])
    is_binary = len(factors) == 2
    signs = np.where(y[:, None] == model.classes_[is_binary:], 1, -1)
    factors = factors[y, None] if is_binary else np.where(signs > 0, factors, 1)
    losses = np.maximum(1 - signs * (X @ model.coef_.T + model.intercept_), 0)
    losses **= 1 if model.loss == "hinge" else 2
    every = np.append(model.coef_, np.divide(model.intercept_, model.intercept_scaling))
    penalty = np.abs(every).sum() if model.penalty == "l1" else every @ every / 2
    return np.sum(weights * (factors * losses).sum(axis=1)) + penalty / model.C


@pytest.mark.filterwarnings("ignore:Liblinear failed to converge")
@pytest.mark.parametrize("make", [dense_rows, topical_rows])
@pytest.mark.parametrize("n_classes", [2, 10])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "hinge", "C": 0.3},
        {"penalty": "l1", "C": 0.5},
        {"fit_intercept": False},
        {"intercept_scaling": 3, "class_weight": {0: 4, 1: 0.5}},
        {"loss": "hinge", "intercept_scaling": 0.1, "class_weight": {0: 4, 1: 0.5}},
    ],
    ids=str,
)
def test_it_reaches_scikit_learns_minimum_within_its_gap(make, n_classes, options, rng):
    X, y = make(rng, n_classes)
    weights = rng.integers(0, 3, len(y)).astype(float)
    ours = LinearSVC(**options).fit(X, y, weights)
    theirs = svm.LinearSVC(tol=1e-7, max_iter=20_000, random_state=0, **options).fit(X, y, weights)
    reached, least = objective(ours, X, y, weights), objective(theirs, X, y, weights)
    assert reached - least <= ours.dual_gap_ + 1e-12 * least
    assert ours.dual_gap_ <= (1e-6 if ours.penalty == "l1" else 1e-8) * reached
    assert reached == pytest.approx(least, 1e-4)
    assert np.shape(ours.intercept_) == np.shape(theirs.intercept_)
    assert (ours.solver_ == "dual_cd") == (sp.issparse(X) and ours.penalty == "l2")


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("C", [1e-3, 1, 100])
def test_columns_need_no_scaling(load, loss, C):
    X, y = load(return_X_y=True)
    model = LinearSVC(loss=loss, C=C).fit(X, y)
    assert model.dual_gap_ <= 1e-8 * objective(model, X, y)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wide_dense_rows(loss, dtype, rng):
    X, y = rng.normal(size=(40, 300)).astype(dtype), np.arange(40) % 3
    ours = LinearSVC(loss=loss).fit(X, y)
    theirs = svm.LinearSVC(loss=loss, tol=1e-8, random_state=0).fit(X, y)
    assert ours.solver_ == "dual_cd"
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)


def test_the_hinge_finds_the_widest_margin():
    X = np.array([[1, 2], [5, 5], [0, 7], [-1, -2], [-6, -1]])
    model = LinearSVC(loss="hinge", C=100, fit_intercept=False).fit(X, [1, 1, 1, 0, 0])
    assert_allclose(model.coef_, [[0.2, 0.4]], atol=1e-4)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_stiff_sparse_problem_passes_to_another_solver(loss, rng):
    X = sp.random_array((900, 210), density=0.05, format="csr", random_state=rng) * 100
    y = rng.integers(0, 2, 900)
    model = LinearSVC(loss=loss).fit(X, y)
    assert model.solver_ != "dual_cd"
    assert model.dual_gap_ <= 1e-8 * objective(model, X, y)


@pytest.mark.parametrize("make", [dense_rows, topical_rows])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_row_with_no_weight_may_hold_anything(make, loss, rng):
    X, y = make(rng, 3)
    weights = np.arange(len(y)) > 0
    wild = sp.diags_array(np.where(weights, 1, 1e30)) @ X
    found, wanted = (
        LinearSVC(loss=loss).fit(wild, y, weights),
        LinearSVC(loss=loss).fit(X[1:], y[1:]),
    )
    assert_allclose(found.coef_, wanted.coef_, atol=5e-3)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_sparse_columns_of_any_scale(scale, rng):
    X, y = topical_rows(rng, 3)
    scaled = LinearSVC(C=scale**-2, intercept_scaling=scale).fit(X * scale, y)
    assert_allclose(scaled.coef_ * scale, LinearSVC().fit(X, y).coef_, atol=2e-3)


@pytest.mark.parametrize("make", [dense_rows, topical_rows])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_fit_cut_short_warns_and_still_bounds_its_error(make, loss, rng):
    X, y = make(rng, 2)
    with pytest.warns(ConvergenceWarning, match="stopped short"):
        short = LinearSVC(loss=loss, max_iter=1).fit(X, y)
    excess = objective(short, X, y) - objective(LinearSVC(loss=loss).fit(X, y), X, y)
    assert 0 < excess <= short.dual_gap_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"multi_class": "crammer_singer"}, "crammer_singer"),
        ({"loss": "hinge", "penalty": "l1"}, "loss hinge with the penalty l1"),
        ({"intercept_scaling": 0}, "intercept_scaling"),
        ({"C": 1e200}, "C times the largest weight"),
    ],
)
def test_refusals(options, message, rng):
    with pytest.raises(ValueError, match=message):
        LinearSVC(**options).fit(*dense_rows(rng, 2))


@pytest.mark.parametrize("C", [1e3, 1e6])
def test_a_nearly_hard_margin_on_raw_pixels_converges(C):
    X, digits = load_digits(return_X_y=True)
    signs = np.where(digits == 3, 1, -1)
    model = LinearSVC(C=C).fit(X, signs)
    weights = np.append(model.coef_, model.intercept_)
    shortfalls = np.maximum(1 - signs * model.decision_function(X), 0)
    objective = weights @ weights / 2 + C * shortfalls @ shortfalls
    hinge = LinearSVC(C=C, loss="hinge").fit(X, signs)
    hard = np.append(hinge.coef_, hinge.intercept_)
    # The rows are separable, so the hard margin's objective is a bound that a large C nears.
    assert 0.98 * hard @ hard / 2 < objective <= hard @ hard / 2 * (1 + 1e-6)
