import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, neural_network
from sklearn.exceptions import ConvergenceWarning

import steepest
from steepest import neural
from steepest.neural import MLPClassifier, MLPRegressor
from tests.parity.harness import assert_parity
from tests.samples import recent_peer

EXACT = {"solver": "lbfgs", "tol": None, "random_state": 0}


@pytest.fixture
def problem(rng):
    """More rows than a batch, in columns that need no scaling."""
    X = rng.normal(size=(700, 4))
    return X, np.tanh(X[:, 0] * X[:, 1]) + X[:, 2], rng.integers(0, 4, 700)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_without_hidden_layers_it_is_weighted_ridge(form, problem):
    X, y, weights = problem
    model = MLPRegressor(hidden_layer_sizes=(), alpha=30, **EXACT).fit(form(X), y, weights)
    ridge = linear_model.Ridge(30).fit(X, y, weights)
    assert_allclose(model.coefs_[0][:, 0], ridge.coef_, atol=1e-7)
    total = weights @ (ridge.predict(X) - y) ** 2 + 30 * ridge.coef_ @ ridge.coef_
    assert model.loss_ == pytest.approx(total / 2 / weights.sum())


@recent_peer
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("task", ["numbers", "counts", "two classes", "three classes", "labels"])
def test_ten_iterations_are_those_of_scikit_learn(task, problem):
    X, y, weights = problem
    name, y, options = {
        "numbers": ("MLPRegressor", y, {}),
        "counts": ("MLPRegressor", np.round(np.abs(y)), {"loss": "poisson"}),
        "two classes": ("MLPClassifier", y > 0, {}),
        "three classes": ("MLPClassifier", np.digitize(y, [-1, 1]), {}),
        "labels": ("MLPClassifier", (y[:, None] > [-1, 1]).astype(int), {}),
    }[task]
    options |= {"hidden_layer_sizes": (6, 5), "activation": "tanh", "alpha": 3, "max_iter": 10}
    ours, theirs = (
        getattr(library, name)(solver="lbfgs", random_state=0, **options).fit(X, y, weights)
        for library in (neural, neural_network)
    )
    assert (ours.n_iter_, ours.out_activation_) == (theirs.n_iter_, theirs.out_activation_)
    assert ours.loss_ == pytest.approx(theirs.loss_)
    assert_allclose(ours.coefs_[0], theirs.coefs_[0], atol=1e-7)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_the_backends_agree(loss, form, problem):
    X, y, weights = problem
    model = MLPRegressor(loss, 5, "tanh", max_iter=2, **EXACT)
    assert_parity(lambda: model.fit(form(X), np.abs(y), weights).coefs_[0].astype(np.float32))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_targets_of_unlike_scales_are_learnt_and_reported_in_their_units(dtype, problem):
    X, y, _ = problem
    X, y = (1e4 * X).astype(dtype), np.column_stack([1e5 * y, 1e-3 * X[:, 3]])
    model = MLPRegressor(hidden_layer_sizes=20, alpha=0, **EXACT).fit(X, y)
    assert model.score(X, y) > 0.98
    assert model.predict(X).dtype == dtype
    assert model.loss_ == pytest.approx(np.mean((model.predict(X) - y) ** 2) / 2, rel=1e-3)


def test_each_limit_stops_it_and_is_named(problem):
    X, y, _ = problem
    for limit in ("max_iter", "max_fun"):
        with pytest.warns(ConvergenceWarning, match=f"{limit}=5"):
            model = MLPRegressor(solver="lbfgs", random_state=0, **{limit: 5}).fit(X, y)
        assert 0 < model.n_iter_ == len(model.loss_curve_) <= 5
    assert MLPRegressor(solver="lbfgs", tol=1e3, random_state=0).fit(X, y).n_iter_ == 0


def test_a_callback_sees_the_users_units_and_can_stop_it(problem):
    X, y, _ = problem
    X, y, errors = 100 * X, 100 * y, []

    def watch(model):
        errors.append(np.mean((model.predict(X) - y) ** 2) / 2)
        return model.n_iter_ == 3

    model = MLPRegressor(solver="lbfgs", alpha=0, callbacks=watch, random_state=0).fit(X, y)
    assert len(errors) == 3
    assert_allclose(model.loss_curve_, errors)


def test_a_warm_start_goes_on_also_from_a_file(problem, tmp_path):
    X, y, _ = problem
    model = MLPRegressor(max_iter=5, warm_start=True, **EXACT).fit(X, 50 * y)
    steepest.save(model, tmp_path / "net")
    loaded = steepest.load(tmp_path / "net").fit(X, 50 * y)
    assert_array_equal(model.fit(X, 50 * y).predict(X), loaded.predict(X))
    assert len(model.loss_curve_) == 10
    assert (np.diff(model.loss_curve_) < 0).all()
    assert model.set_params(solver="adam").partial_fit(X, 50 * y).t_ == len(X)


def test_no_layer_is_kept_for_all_the_rows(rng):
    X = rng.normal(size=(20_000, 2))
    with steepest.config_context(backend="numpy"):
        tracemalloc.start()
        MLPRegressor(hidden_layer_sizes=100, max_iter=1, **EXACT).fit(X, X[:, 0])
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < len(X) * 100 * X.itemsize / 2


def test_what_needs_batches_is_refused(problem):
    X, y, _ = problem
    assert not hasattr(MLPClassifier(solver="lbfgs"), "partial_fit")
    for name, value in (("dropout", 0.1), ("batch_norm", True)):
        with pytest.raises(ValueError, match=f"{name} makes the loss depend on the batch"):
            MLPRegressor(solver="lbfgs", **{name: value}).fit(X, y)
