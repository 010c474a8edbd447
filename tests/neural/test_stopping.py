"""A fit stops for a sound reason, and its batches suit its layers."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from steepest.neural import BatchNorm, Conv2D, Dense, Flatten, MLPClassifier, MLPRegressor, Network

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("kind", "chance"), [(MLPClassifier, 0.5), (MLPRegressor, 0)])
def test_copies_do_not_flatter_the_held_out_score(kind, chance, container, rng):
    X, y = np.tile(rng.normal(size=(200, 40)), (3, 1)), np.tile(rng.integers(2, size=200), 3)
    options = {"learning_rate_init": 0.01, "max_iter": 30, "random_state": 0}
    model = kind(early_stopping=True, validation_fraction=0.4, **options).fit(container(X), y)
    assert model.best_validation_score_ < chance + 0.15


def test_common_cases_are_all_learnt_under_early_stopping(rng):
    X, y = np.tile(np.eye(30), (40, 1)), np.tile(rng.integers(2, size=30), 40)
    model = MLPClassifier(early_stopping=True, learning_rate_init=0.01, random_state=0)
    assert model.fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("seed", range(3))
def test_early_stopping_waits_while_the_held_out_loss_falls(seed):
    X, y = load_iris(return_X_y=True)  # sorted by class
    assert MLPClassifier(early_stopping=True, random_state=seed).fit(X, y).score(X, y) > 0.85


def test_a_plateau_at_the_start_is_not_convergence(rng):
    X = rng.normal(size=(200, 2))
    options = {"activation": "logistic", "solver": "sgd", "learning_rate_init": 0.05}
    model = MLPClassifier((10, 10), max_iter=1500, random_state=0, **options)
    assert model.fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) > 0.95


def test_a_net_that_learns_nothing_says_so(rng):
    X, y = rng.normal(size=(100, 2)), rng.normal(size=100)
    with pytest.warns(ConvergenceWarning, match="no better than a constant"):
        MLPRegressor(learning_rate_init=1e-9, max_iter=30, random_state=0).fit(X, y)


def test_batch_normalisation_refuses_batches_of_one_row(rng):
    X, y = rng.normal(size=(8, 3)), np.arange(8) % 2
    net = Network([Dense(2), BatchNorm()], random_state=0)
    for call in (
        lambda: MLPClassifier(batch_norm=True, batch_size=1, random_state=0).fit(X, y),
        lambda: MLPRegressor(batch_norm=True, random_state=0).partial_fit(X[:1], y[:1]),
        lambda: net.backward(net.forward(X[:1])),
    ):
        with pytest.raises(ValueError, match="batch of one sample"):
            call()
    assert net.backward(net.forward(X[:1], training=False)).any()


def test_one_image_is_batch_enough(rng):
    X, layers = rng.normal(size=(8, 4, 4)), [Conv2D(2, 2), BatchNorm(), Flatten(), Dense()]
    net = Network(layers, batch_size=1, random_state=0).fit(X, X[:, 0, 0])
    assert net.loss_curve_[-1] < net.loss_curve_[0]


@pytest.mark.parametrize("rest", [1, 2])
def test_a_small_last_batch_joins_the_one_before(rest, rng):
    X = rng.normal(size=(20 + rest, 2))
    net = Network([BatchNorm(1), Dense()], batch_size=10, shuffle=False, random_state=0)
    assert net.fit(X, X[:, 0]).running_statistics_[0] == pytest.approx(X[10:].mean(axis=0))


def test_a_class_too_rare_to_hold_out_is_refused(rng):
    y = ["common"] * 19 + ["rare"]
    with pytest.raises(ValueError, match="validation_fraction"):
        MLPClassifier(early_stopping=True, random_state=0).fit(rng.normal(size=(20, 2)), y)


def test_a_lone_class_is_always_predicted(rng):
    X = rng.normal(size=(20, 2))
    model = MLPClassifier(early_stopping=True, random_state=0).fit(X, ["only"] * 20)
    assert model.n_iter_ < model.max_iter
    assert set(model.predict(100 * X)) == {"only"}
