import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import kl_div
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import check_estimator

import steepest
from steepest._backends.neural.losses import losses
from steepest.neural import SGD, Dense, MLPRegressor, Network, Tanh, to_onnx
from tests.parity.harness import assert_parity

dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture
def problem(rng):
    X = rng.normal(size=(600, 3))
    means = np.exp(1 + 0.6 * X[:, 0] - 0.4 * X[:, 1])
    return X, rng.poisson(means), means


def test_the_loss_is_half_the_deviance_and_the_slope_is_its_own_past_the_bend_too():
    scores, counts = np.array([[-30, -1, 0.5, 3, 20, 800], [0, 2, 0, 7.5, 3, 0]])[:, :, None]
    values, slopes = losses("poisson", scores, counts)
    assert_allclose(values[:4], kl_div(counts[:4], np.exp(scores[:4]))[:, 0])
    above, below = (losses("poisson", scores + step, counts)[0] for step in (1e-5, -1e-5))
    assert_allclose(slopes[:, 0], (above - below) / 2e-5, 1e-6)


@dtypes
def test_the_backends_agree_on_both_sides_of_the_bend(dtype, problem):
    X, y, _ = problem

    def step():
        net = Network([Dense(1)], loss="poisson", optimizer=SGD(1e-4), batch_size=600, dtype=dtype)
        net.set_params(random_state=0).build(3).weights_ = [[[300], [0], [1]], [0]]
        net.partial_fit(X, y)
        return dtype(net.loss_), net.weights_[0]

    assert_parity(step)


@pytest.mark.parametrize("factor", [1, 1000])
def test_without_hidden_layers_it_is_poisson_regression(factor, problem, rng):
    X, y, _ = problem
    y, weights = factor * y, rng.uniform(0, 3, len(y))
    model = MLPRegressor("poisson", (), solver="lbfgs", alpha=200, tol=None, random_state=0)
    model.fit(X, y, weights)
    alpha = 200 / weights.sum()
    linear = PoissonRegressor(alpha=alpha, solver="newton-cholesky", tol=1e-10).fit(X, y, weights)
    assert_allclose(model.predict(X), linear.predict(X), 1e-6)
    deviance = np.average(kl_div(y, linear.predict(X)), weights=weights)
    assert model.loss_ == pytest.approx(deviance + alpha / 2 * linear.coef_ @ linear.coef_)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("factor", [1e-30, 1, 1e6, 1e30])
def test_rates_of_any_size_are_learnt(factor, solver, problem):
    X, y, means = problem
    model = MLPRegressor("poisson", 10, solver=solver, learning_rate_init=0.01, random_state=0)
    model.set_params(max_iter=40, tol=None).fit(X.astype(np.float32), factor * y)
    assert r2_score(means, model.predict(X) / factor) > 0.9


def test_several_columns_are_reported_in_their_units(problem):
    X, y, _ = problem
    y = np.column_stack([y, 1e6 * y, 0 * y])
    model = MLPRegressor("poisson", 4, solver="lbfgs", alpha=0, tol=None, max_iter=20)
    model.set_params(random_state=0).fit(X, y)
    assert model.loss_ == pytest.approx(kl_div(y, model.predict(X)).sum(axis=1).mean())


def test_early_stopping_scores_the_means(problem):
    X, y, _ = problem
    model = MLPRegressor("poisson", 10, early_stopping=True, learning_rate_init=0.02)
    model.set_params(validation_fraction=0.4, random_state=0).fit(X, y)
    assert model.best_validation_score_ == pytest.approx(model.score(X, y), abs=0.15)


@dtypes
def test_a_prediction_is_positive_and_finite_also_in_onnx(dtype, problem):
    X, y, _ = problem
    net = Network([Dense()], loss="poisson", random_state=0).fit(X.astype(dtype), 40 * y)
    rows = np.vstack([X[:5], 1e6 * X[:1], -1e6 * X[:1]]).astype(dtype)
    means = net.predict(rows)
    assert ((means > 0) & (means < np.inf)).all()
    runtime = pytest.importorskip("onnxruntime")
    (exported,) = runtime.InferenceSession(to_onnx(net).SerializeToString()).run(None, {"X": rows})
    assert_allclose(exported, means, 1e-5, strict=True)


def test_training_resumes_exactly_from_a_file(problem, tmp_path):
    X, y, _ = problem
    net = Network([Dense(4), Tanh(), Dense()], loss="poisson", random_state=0)
    steepest.save(net.partial_fit(X, 40 * y), tmp_path / "net")
    resumed = steepest.load(tmp_path / "net").partial_fit(X, 40 * y)
    assert_array_equal(resumed.predict(X), net.set_params(max_iter=2).fit(X, 40 * y).predict(X))


def test_a_negative_count_is_refused():
    with pytest.raises(ValueError, match="y holds -2, but loss='poisson' takes no negative y"):
        MLPRegressor("poisson", random_state=0).fit([[0], [1]], [1, -2])


@pytest.mark.global_seed
def test_scikit_learns_checks_pass():
    model = MLPRegressor("poisson", 8, solver="lbfgs", max_iter=50, tol=None, random_state=0)
    excused = {"check_regressor_multioutput": "It ignores the tag that asks for positive y."}
    check_estimator(model, expected_failed_checks=excused, on_skip=None)
