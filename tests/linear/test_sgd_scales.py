"""The default schedules reach the minimum of the objective, whatever the scale of the data.

The penalty and the loss's epsilon are in the data's own units, so the minimum itself depends on it.
"""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest.linear import LogisticRegression, Ridge, SGDClassifier, SGDRegressor
from steepest.linear._sgd import guard

N, ALPHA = 400, 1e-4
COLUMNS = {
    "as they are": lambda X: X,
    "large": lambda X: X * 1e9,
    "small": lambda X: X * 0.02,
    "mixed": lambda X: X * [0.05, 1, 1e3, 1e5] + [0, 50, 0, 5e5],
    "timestamps": lambda X: X * [1e15, 1, 1, 1] + [1.7e18, 0, 0, 0],
    "sparse": lambda X: sp.csr_array(X * (np.abs(X) > 0.3) * [0.05, 1, 1e3, 1e5]),
    "float32": lambda X: (X * 1e5 + 5e5).astype(np.float32),
    "constant": lambda X: np.column_stack([X, np.full(N, 1e6 / 3), np.zeros(N)]),
}
WEIGHTS = {
    "shares": lambda rng: np.full(N, 1 / N),
    "large": lambda rng: np.full(N, 1e9),
    "heavy-tailed": lambda rng: 1 + rng.pareto(0.7, N),
}


@pytest.fixture
def data(rng):
    X = rng.normal(size=(N, 4))
    return X, X @ [1, 2, -1, 1] + rng.normal(size=N)


def assert_as_good_as_ridge(X, y, weights=None):
    model = SGDRegressor(random_state=0).fit(X, y, sample_weight=weights)
    best = Ridge(ALPHA * N).fit(X, y, weights)
    assert model.score(X, y, weights) == pytest.approx(best.score(X, y, weights), abs=0.02)


def assert_as_good_as_logistic(X, y, weights=None):
    best = LogisticRegression(C=1 / ALPHA / N).fit(X, y, weights).score(X, y, weights)
    for loss in ("hinge", "log_loss", "squared_hinge"):
        model = SGDClassifier(loss, random_state=0).fit(X, y, sample_weight=weights)
        assert model.score(X, y, weights) > best - 0.04


@pytest.mark.parametrize("kind", COLUMNS)
def test_columns_of_any_scale(kind, data):
    X, y = COLUMNS[kind](data[0]), data[1]
    assert_as_good_as_ridge(X, y)
    assert_as_good_as_logistic(X, y > 0)


@pytest.mark.parametrize("kind", WEIGHTS)
def test_weights_of_any_scale(kind, data, rng):
    (X, y), weights = data, WEIGHTS[kind](rng)
    assert_as_good_as_ridge(X, y, weights)
    assert_as_good_as_logistic(X, y > 0, weights)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9), (1e-3, 1)])
@pytest.mark.parametrize("n_rows", [30, N])
def test_targets_of_any_scale(scale, shift, n_rows, data):
    X, y = data[0][:n_rows], data[1][:n_rows] * scale + shift
    best = Ridge(ALPHA * n_rows).fit(X, y).score(X, y)
    assert SGDRegressor(random_state=0).fit(X, y).score(X, y) > best - 0.02


@pytest.mark.parametrize("loss", ["huber", "epsilon_insensitive"])
def test_a_loss_of_bounded_slope_reaches_distant_targets(loss, data):
    X, y = data[0], 30 * data[1] + 1e6
    assert SGDRegressor(loss, random_state=0).fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("cls", [SGDRegressor, SGDClassifier])
def test_rescaled_steps_are_the_same_on_dense_and_sparse_rows(cls, rng):
    X = 1e3 * rng.normal(size=(800, 200)) * (rng.random((800, 200)) < 0.01)
    y = X.sum(axis=1) > 0
    dense, sparse = (cls(tol=0.1, random_state=0).fit(given, y) for given in (X, sp.csr_array(X)))
    assert_allclose(dense.coef_, sparse.coef_, atol=1e-10)


def test_several_classes_on_large_columns(data, backend):
    X = data[0]
    y = X[:, :3].argmax(axis=1)
    assert SGDClassifier(random_state=0).fit(X * 1e4 + 1e6, y).score(X * 1e4 + 1e6, y) > 0.9


def test_rescaled_steps_keep_the_penalty_in_the_columns_own_units(data):
    X, y = data[0] * [0.3, 1, 1e3, 0.01], data[1]
    model = SGDRegressor(alpha=0.3, tol=1e-5, random_state=0).fit(X, y)
    assert_allclose(model.coef_, Ridge(0.3 * N).fit(X, y).coef_, rtol=0.03)
    coef = model.set_params(penalty="l1").fit(X, y).coef_
    slopes = (y - model.predict(X)) @ X / N
    assert coef[3] == 0
    assert slopes[1] == pytest.approx(0.3, rel=0.1)


@pytest.mark.parametrize("cls", [SGDRegressor, SGDClassifier])
def test_a_stream_of_large_columns_learns_and_resumes(cls, data, tmp_path):
    X, y = COLUMNS["mixed"](data[0]), data[1] if cls is SGDRegressor else data[1] > 0
    model, extra = cls(random_state=0), {} if cls is SGDRegressor else {"classes": [False, True]}
    for rows in np.split(np.tile(np.arange(N), 3), 12):
        model.partial_fit(X[rows], y[rows], **extra)
    assert model.score(X, y) > 0.8
    steepest.save(model, tmp_path / "model")
    loaded = steepest.load(tmp_path / "model")
    assert_array_equal(
        loaded.partial_fit(X[:1], y[:1]).coef_, model.partial_fit(X[:1], y[:1]).coef_
    )


@pytest.mark.parametrize("cls", [SGDRegressor, SGDClassifier])
def test_early_stopping_holds_out_every_copy_of_a_row(cls, rng):
    # Each row has a column of its own, which gets a coefficient only if some copy trains.
    X, y = sp.csr_array(np.tile(np.eye(200), (3, 1))), np.tile(np.arange(200) % 2, 3)
    options = {"learning_rate": "constant", "tol": None, "max_iter": 1, "random_state": 0}
    model = cls(early_stopping=True, **options).fit(X, 2 * y - 1)
    assert np.count_nonzero(model.coef_ == 0) == 20


def test_early_stopping_on_sorted_rows_and_large_columns(data):
    X, y = data[0][np.argsort(data[1])] * 1e4, np.sort(data[1])
    model = SGDRegressor(early_stopping=True, random_state=0).fit(X, y)
    assert model.score(X, y) > Ridge().fit(X, y).score(X, y) - 0.01


def test_rescaled_steps_are_averaged_from_the_chosen_step(data):
    X, y = data[0] * 1e4, data[1]
    model = SGDRegressor(max_iter=3, tol=None, random_state=0)
    plain = model.fit(X, y).coef_
    assert_array_equal(model.set_params(average=3 * N + 1).fit(X, y).coef_, plain)
    # Sums of the weights after the last 2N steps, and after the first and second half of those.
    both = model.set_params(average=N + 1).fit(X, y).coef_
    third = model.set_params(average=2 * N + 1).fit(X, y).coef_
    second = model.set_params(average=N + 1, max_iter=2).fit(X, y).coef_
    assert_allclose(both, (second + third) / 2)
    assert not np.allclose(second, third, rtol=1e-4, atol=0)
    assert_allclose(both, Ridge().fit(X, y).coef_, rtol=0.1)


def test_rescaled_steps_wait_for_n_iter_no_change_epochs(data):
    X, y = data[0] * 1e4, data[1]
    hasty, usual, patient = (
        SGDRegressor(n_iter_no_change=n, random_state=0).fit(X, y).n_iter_ for n in (1, 5, 60)
    )
    assert hasty < usual < 60 <= patient


def test_separable_counts_reach_an_objective_near_zero_in_one_run(rng, monkeypatch):
    X = sp.csr_array(rng.poisson(20 / np.arange(1, 1501), (100, 1500)).astype(float))
    signs = rng.choice([-1, 1], 100)
    monkeypatch.delattr(guard, "run_epochs")
    model = SGDClassifier(random_state=0).fit(X, signs)
    losses = np.maximum(1 - signs * model.decision_function(X), 0)
    assert losses.mean() + ALPHA * np.sum(model.coef_**2) / 2 < 0.01


@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
def test_raw_counts_take_one_short_run_to_near_the_minimum(loss, rng, monkeypatch):
    X = sp.csr_array(rng.poisson(20 / np.arange(1, 1501), (300, 1500)).astype(float))
    signs = rng.choice([-1, 1], 300)
    best = LogisticRegression(C=1 / ALPHA / 300).fit(X, signs)

    def objective(model):
        margins = signs * model.decision_function(X)
        losses = np.maximum(1 - margins, 0) if loss == "hinge" else np.logaddexp(0, -margins)
        return losses.mean() + ALPHA * np.sum(model.coef_**2) / 2

    monkeypatch.delattr(guard, "run_epochs")
    model = SGDClassifier(loss, random_state=0).fit(X, signs)
    assert model.n_iter_ < 100
    assert objective(model) < objective(best) + 0.01


def test_a_rare_class_is_learnt_though_a_constant_has_a_small_loss(rng):
    X = rng.normal(size=(2000, 4))
    y = np.arange(2000) < 6
    X[y, 0] += 8
    assert_array_equal(SGDClassifier(random_state=0).fit(100 * X, y).predict(100 * X), y)


@pytest.mark.parametrize("unread", [{}, {"eta0": 0.001}, {"power_t": 0.1}])
@pytest.mark.parametrize("tol", [1e-3, None])
def test_the_squared_hinge_learns_on_standardised_columns(unread, tol, data):
    X, y = data[0], data[1] > 0
    model = SGDClassifier("squared_hinge", tol=tol, max_iter=100, random_state=0, **unread)
    assert model.fit(X, y).score(X, y) > LogisticRegression().fit(X, y).score(X, y) - 0.02
