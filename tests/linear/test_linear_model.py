"""Every pair of a loss and a penalty, against objectives that are written out here."""

import math
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, LinearConstraint, minimize
from scipy.special import huber, kl_div, logsumexp
from sklearn import linear_model as peer
from sklearn.base import is_classifier, is_regressor
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import steepest
from steepest.linear import LinearModel, LogisticRegression, Penalty
from steepest.linear._solvers.registry import SOLVERS

ALPHA = 0.05
SHARES = {None: (0, 0), "l2": (0, 1), "l1": (1, 0), "elasticnet": (0.15, 0.85)}


def pseudo_huber(prediction, target):
    return math.sqrt(1 + (prediction - target) ** 2) - 1


def pseudo_huber_slope(prediction, target):
    return (prediction - target) / math.sqrt(1 + (prediction - target) ** 2)


OWN = (pseudo_huber, pseudo_huber_slope)
# Each row's loss. The targets of a classifier are -1 and 1.
DEFINITIONS = {
    "squared_error": lambda s, y: ((s - y) ** 2 / 2).sum(axis=1),
    "huber": lambda s, y: huber(0.1, s - y).sum(axis=1),
    "poisson": lambda s, y: kl_div(y, np.exp(s)).sum(axis=1),
    "log_loss": lambda s, y: (
        logsumexp(s, axis=1) - s[y > 0] if y.shape[1] > 1 else np.logaddexp(0, -y * s)[:, 0]
    ),
    "squared_hinge": lambda s, y: (np.maximum(1 - y * s, 0) ** 2).sum(axis=1),
    OWN: lambda s, y: (np.hypot(1, s - y) - 1).sum(axis=1),
}


class RowLengths(Penalty):
    def value(self, coef):
        return np.linalg.norm(coef, axis=1).sum()

    def prox(self, coef, step):
        return coef * (1 - step / np.maximum(np.linalg.norm(coef, axis=1, keepdims=True), step))


class RowLengthsWithNorm(RowLengths):
    def dual_norm(self, slopes):
        return np.linalg.norm(slopes, axis=1).max()


class HalfSquares(Penalty):
    def value(self, coef):
        return np.sum(coef**2) / 2

    def prox(self, coef, step):
        return coef / (1 + step)

    conjugate = value


def data(loss, n_scores=1):
    """Return X, y, the targets of the definitions, and weights."""
    if loss is OWN:
        pytest.importorskip("numba")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4)) * (rng.random((60, 4)) < 0.7) * [1, 3, 0.5, 1] + [0, 0, 0, 2]
    scores = (X - X.mean(axis=0)) @ rng.normal(size=(4, n_scores)) / 3
    weights = rng.integers(0, 4, 60)
    if not is_classifier(LinearModel(loss)):
        y = (
            rng.poisson(np.exp(scores))
            if loss == "poisson"
            else scores + rng.gumbel(size=scores.shape)
        )
        return X, y[:, 0] if n_scores == 1 else y, y, weights
    noisy = scores + rng.logistic(size=scores.shape)
    if n_scores == 1:
        return X, noisy[:, 0] > 0, np.sign(noisy), weights
    return X, noisy.argmax(axis=1), 2 * np.eye(n_scores)[noisy.argmax(axis=1)] - 1, weights


def objective(model, X, targets, weights):
    coef = np.atleast_2d(model.coef_)
    losses = DEFINITIONS[model.loss](X @ coef.T + model.intercept_, targets)
    l1, l2 = SHARES[model.penalty]
    penalty = l1 * np.abs(coef).sum() + l2 * np.sum(coef**2) / 2
    return np.average(losses, weights=weights) + model.alpha * penalty


def least_objective(model, X, targets, weights):
    """By SciPy, with each coefficient as the difference of two that are not negative."""
    shape = (2, X.shape[1], targets.shape[1])
    size = math.prod(shape)
    l1, l2 = SHARES[model.penalty]

    def function(x):
        up, down = x[:size].reshape(shape)
        losses = DEFINITIONS[model.loss](X @ (up - down) + x[size:], targets)
        penalty = l1 * x[:size].sum() + l2 * np.sum((up - down) ** 2) / 2
        return np.average(losses, weights=weights) + model.alpha * penalty

    bounds = [(0, None)] * (size // 2) + [(0, 0 if model.positive else None)] * (size // 2)
    bounds += [(None, None) if model.fit_intercept else (0, 0)] * targets.shape[1]
    options = {"ftol": 1e-13, "maxiter": 500}
    with np.errstate(over="ignore", invalid="ignore"):
        start = np.zeros(len(bounds))
        return minimize(function, start, method="SLSQP", bounds=bounds, options=options).fun


def name_of(loss):
    return loss if isinstance(loss, str) else "own"


@pytest.mark.parametrize("loss", DEFINITIONS, ids=name_of)
@pytest.mark.parametrize("penalty", SHARES)
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(("n_scores", "fit_intercept"), [(1, True), (3, True), (1, False)])
def test_every_pair_reaches_the_optimum(loss, penalty, positive, n_scores, fit_intercept):
    X, y, targets, weights = data(loss, n_scores)
    model = LinearModel(loss, penalty, alpha=ALPHA, positive=positive, fit_intercept=fit_intercept)
    best = least_objective(model, X, targets, weights)
    for solver, given in [("auto", X), ("auto", sp.csr_array(X)), ("proximal-gradient", X)]:
        model.set_params(solver=solver, max_iter=10_000).fit(given, y, weights)
        assert objective(model, X, targets, weights) == pytest.approx(best, rel=2e-6)
        assert model.dual_gap_ <= 2e-6 * best
        assert not positive or model.coef_.min() >= 0
        if penalty:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.set_params(max_iter=2).fit(given, y, weights)
            assert objective(model, X, targets, weights) - best <= model.dual_gap_ + 1e-10


@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")  # from SciPy 1.14's SLSQP
@pytest.mark.parametrize(("n_scores", "fit_intercept"), [(1, True), (3, True), (1, False)])
def test_the_hinge_reaches_the_value_of_its_dual_programme(n_scores, fit_intercept):
    X, y, targets, weights = data("hinge", n_scores)
    shares = weights / weights.sum()

    def dual_value(signs):
        def negated(duals):
            pull = X.T @ (duals * signs)
            return pull @ pull / (2 * ALPHA) - duals.sum(), signs * (X @ pull) / ALPHA - 1

        balance = [LinearConstraint(signs, 0, 0)] if fit_intercept else []
        options = {"bounds": Bounds(0, shares), "constraints": balance, "tol": 1e-13}
        return -minimize(negated, 0 * shares, jac=True, method="SLSQP", **options).fun

    best = sum(map(dual_value, targets.T))
    for given in (X, sp.csr_array(X)):
        model = LinearModel("hinge", alpha=ALPHA, fit_intercept=fit_intercept).fit(
            given, y, weights
        )
        losses = np.maximum(1 - targets * (X @ model.coef_.T + model.intercept_), 0).sum(axis=1)
        assert shares @ losses + ALPHA * np.sum(model.coef_**2) / 2 == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("loss", ["squared_error", "log_loss", "hinge", "squared_hinge"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("positive", [False, True])
def test_a_solver_that_is_asked_for_agrees_or_is_refused(loss, form, positive):
    X, y, _, weights = data(loss)
    model = LinearModel(loss, alpha=ALPHA, positive=positive and loss != "hinge")
    expected = model.fit(X, y, weights).coef_
    refusals = []
    names = {solver.name for solver in SOLVERS}
    for name in names:
        try:
            model.set_params(solver=name).fit(form(X), y, weights)
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert_allclose(model.coef_, expected, atol=1e-3, err_msg=name)
    assert len(refusals) <= len(names) - 2
    assert all(message.startswith("solver=") for message in refusals)


def test_the_objectives_are_scikit_learns():
    X, y, _, weights = data("poisson")
    theirs = peer.PoissonRegressor(alpha=ALPHA, solver="newton-cholesky", tol=1e-10)
    ours = LinearModel("poisson", alpha=ALPHA).fit(X, y, weights)
    assert_allclose(ours.predict(X), theirs.fit(X, y, weights).predict(X), rtol=1e-6)
    X, y, _, _ = data("log_loss", 3)
    ours = LinearModel("log_loss", alpha=1 / 60).fit(X, y)
    assert_allclose(ours.predict_proba(X), LogisticRegression().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("penalty", [RowLengths(), RowLengthsWithNorm()])
def test_a_users_group_penalty_equals_the_multitask_lasso(penalty):
    X, y, _, _ = data("squared_error", 3)
    expected = peer.MultiTaskLasso(0.3, tol=1e-12, random_state=0).fit(X, y).coef_
    model = LinearModel(penalty=penalty, alpha=0.3).fit(X, y)
    assert model.solver_ == "proximal-gradient"
    assert_allclose(model.coef_, expected, atol=1e-4)
    assert_array_equal(model.coef_ == 0, expected == 0)
    assert (expected == 0).any()


@pytest.mark.parametrize("loss", DEFINITIONS, ids=name_of)
@pytest.mark.parametrize(("own", "name"), [(HalfSquares(), "l2"), (RowLengthsWithNorm(), "l1")])
@pytest.mark.parametrize("max_iter", [3, 10_000])
def test_a_users_penalty_gets_a_true_gap(loss, own, name, max_iter):
    X, y, targets, weights = data(loss)
    best = least_objective(LinearModel(loss, name, alpha=ALPHA), X, targets, weights)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LinearModel(loss, own, alpha=ALPHA, max_iter=max_iter).fit(X, y, weights)
    excess = objective(model.set_params(penalty=name), X, targets, weights) - best
    assert excess <= model.dual_gap_ + 1e-10
    assert max_iter == 3 or model.dual_gap_ <= 2e-6 * best


@pytest.mark.parametrize("loss", DEFINITIONS, ids=name_of)
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_scales_origins_and_constant_columns_do_not_matter(loss, positive, form):
    X, y, _, weights = data(loss)
    moved = form(np.column_stack([X * [1e9, 1e-9, 1, 1] + [1e15, 0, 0, 1e6], np.full(60, 0.1)]))
    found, expected = (
        LinearModel(loss, None, positive=positive).fit(given, y, weights)._scores(given)
        for given in (moved, X)
    )
    assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "poisson"])
@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize("positive", [False, True])
def test_the_scale_of_the_targets_does_not_matter(loss, scale, positive):
    X, y, _, _ = data(loss)
    found, expected = (
        LinearModel(loss, None, epsilon=0.1 * s, positive=positive).fit(X, s * y).predict(X) / s
        for s in (scale, 1)
    )
    assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "poisson"])
def test_a_row_with_no_weight_may_hold_anything(loss):
    X, y, _, weights = data(loss)
    expected = LinearModel(loss).fit(X, y, weights).coef_
    found = LinearModel(loss).fit(np.r_[X, 1e6 * X[:1]], np.r_[y, 1e300], np.r_[weights, 0]).coef_
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("scale", [1, 1e4])
def test_a_narrow_huber_loss_on_unscaled_data_is_proved_optimal(scale):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = LinearModel("huber", "l1").fit(X, scale * y)
    assert model.dual_gap_ <= 1e-6 * objective(model, X, scale * y[:, None], None)


def test_the_loss_decides_the_kind_of_model():
    assert is_regressor(LinearModel("poisson"))
    assert is_classifier(LinearModel("hinge"))
    assert hasattr(LinearModel("log_loss"), "predict_proba")
    assert not hasattr(LinearModel("hinge"), "predict_proba")


@pytest.mark.global_seed
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([LinearModel("log_loss", alpha=0.01)])
def test_scikit_learns_checks_of_a_classifier(estimator, check):
    check(estimator)


def test_counts_that_are_all_zero_have_no_best_intercept():
    with pytest.raises(ValueError, match="y must have a positive count"):
        LinearModel("poisson").fit(np.eye(3), [0, 0, 5], [1, 1, 0])


class Misshapen(RowLengths):
    def prox(self, coef, step):
        return coef[:, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "hinge", "penalty": "l1"}, "No solver serves the loss hinge with the penalty l1"),
        ({"loss": "hinge", "penalty": RowLengths()}, "hinge with the penalty RowLengths"),
        ({"penalty": "l1", "solver": "newton-cg"}, "'newton-cg' does not serve the loss squared"),
        ({"penalty": RowLengths(), "positive": True}, "positive=True needs a built-in"),
        ({"penalty": RowLengths}, "penalty must be"),
        ({"penalty": Misshapen()}, r"Misshapen.prox must return numbers, in the shape \(2, 1\)"),
        ({"loss": "cubic"}, "loss must be one of"),
        ({"loss": "poisson"}, "y must not be negative"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        LinearModel(**options).fit(np.eye(2), [-1, 1])


@pytest.mark.parametrize(
    ("value", "message"),
    [(lambda p, y: (p - y) ** 2 - 5, "value is negative"), (lambda p, y: 1 / p, "ZeroDivision")],
)
def test_a_faulty_loss_is_named(value, message):
    X, y, _, _ = data(OWN)
    with pytest.raises(ValueError, match=message):
        LinearModel((value, pseudo_huber_slope)).fit(X, y)


@pytest.mark.parametrize(("name", "value"), [("loss", OWN), ("penalty", RowLengths())])
def test_save_points_to_pickle_which_works(name, value, tmp_path):
    X, y, _, _ = data(OWN)
    model = LinearModel(**{name: value}).fit(X, y)
    with pytest.raises(ValueError, match=rf"LinearModel\.{name} .*pickle"):
        steepest.save(model, tmp_path / "model")
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_a_saved_classifier_predicts_the_same(tmp_path):
    X, y, _, _ = data("log_loss", 3)
    model = LinearModel("log_loss").fit(X, np.array(list("abc"))[y])
    steepest.save(model, tmp_path / "model")
    assert_array_equal(steepest.load(tmp_path / "model").predict(X), model.predict(X))
