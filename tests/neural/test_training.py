import pickle
import signal

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network as peer
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

import steepest
from steepest import plot
from steepest.neural import (
    SGD,
    Adam,
    BatchNorm,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    MaxPool2D,
    MLPClassifier,
    MLPRegressor,
    Network,
    ReLU,
)
from steepest.text import TfidfVectorizer
from tests.samples import reviews

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
PIXELS, DIGITS = load_digits(return_X_y=True)
IMAGES = np.float32(PIXELS / 16).reshape(-1, 8, 8, 1)


def image_net(**options):
    layers = [
        Conv2D(8, 3),
        ReLU(),
        MaxPool2D(2),
        Flatten(),
        Dense(32),
        BatchNorm(),
        ReLU(),
        Dropout(0.2),
        Dense(10),
    ]
    options = {"optimizer": Adam(0.01), "batch_size": 64, "random_state": 0} | options
    return Network(layers, loss="cross_entropy", **options)


def test_a_convolutional_net_reads_digits():
    net = image_net().fit(IMAGES[::2], DIGITS[::2])
    assert net.score(IMAGES[1::2, :, :, 0], DIGITS[1::2]) > 0.95
    probabilities = net.predict_proba(IMAGES)
    assert probabilities.dtype == np.float32
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
    assert_array_equal(net.predict_proba(IMAGES[7:8]), probabilities[7:8])


def test_a_net_learns_from_a_bag_of_words():
    (texts, scores), (new_texts, new_scores) = reviews(), reviews(seed=1)
    model = make_pipeline(TfidfVectorizer(), MLPRegressor(learning_rate_init=0.02, random_state=0))
    assert model.fit(texts, scores).score(new_texts, new_scores) > 0.9


@pytest.mark.parametrize("how", ["warm_start", "partial_fit", "pickle"])
@pytest.mark.parametrize("optimizer", [Adam(0.01, schedule="inverse_sqrt"), SGD(0.1, momentum=0.9)])
def test_three_epochs_and_then_three_more_are_six(how, optimizer, tmp_path):
    X, y = IMAGES[:300], DIGITS[:300]
    whole = image_net(max_iter=6, optimizer=optimizer).fit(X, y)
    steepest.save(half := image_net(max_iter=3, optimizer=optimizer).fit(X, y), tmp_path / "net")
    net = pickle.loads(pickle.dumps(half)) if how == "pickle" else steepest.load(tmp_path / "net")
    for _ in range(3 if how == "partial_fit" else 1):
        (net.partial_fit if how == "partial_fit" else net.set_params(warm_start=True).fit)(X, y)
    np.testing.assert_equal(
        [*net.weights_, *net.running_statistics_], [*whole.weights_, *whole.running_statistics_]
    )
    assert net.loss_curve_ == whole.loss_curve_


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "tanh", "epsilon": 1e-300},
        {"solver": "sgd", "activation": "logistic", "alpha": 0.5},
        {"solver": "sgd", "momentum": 0, "learning_rate": "invscaling", "learning_rate_init": 0.1},
        {
            "solver": "sgd",
            "momentum": 0,
            "learning_rate": "adaptive",
            "tol": 1,
            "n_iter_no_change": 1,
        },
    ],
)
@pytest.mark.parametrize("targets", ["two", "three", "several labels", "one number", "numbers"])
def test_from_the_same_seed_the_perceptrons_follow_scikit_learns(options, targets, rng):
    X = rng.normal(size=(30, 4))
    y = {
        "two": X[:, 0] > 0,
        "three": np.arange(30) % 3,
        "several labels": 1 * (X > 0),
        "one number": X[:, 0],
        "numbers": X,
    }[targets]
    name = "MLPRegressor" if "number" in targets else "MLPClassifier"
    options = options | {
        "hidden_layer_sizes": (5, 3),
        "batch_size": 8,
        "shuffle": False,
        "max_iter": 12,
    }
    ours, theirs = (getattr(m, name)(random_state=0, **options) for m in (steepest.neural, peer))
    ours.fit(X, y), theirs.fit(X, y)
    assert_allclose(ours.loss_curve_, theirs.loss_curve_)
    assert_allclose(ours.predict(X), theirs.predict(X), strict=True)
    for attribute in ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_"):
        assert getattr(ours, attribute) == getattr(theirs, attribute)
    if name == "MLPClassifier":
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), strict=True)


def test_a_weight_of_two_is_a_repeated_row_in_a_full_batch(rng):
    X, y, weights = rng.normal(size=(20, 3)), np.arange(20) % 3, rng.integers(0, 3, 20)
    one, other = (MLPClassifier(max_iter=20, random_state=0) for _ in range(2))
    other.fit(np.repeat(X, weights, axis=0), np.repeat(y, weights))
    assert_allclose(one.fit(X, y, weights).predict_proba(X), other.predict_proba(X))


def test_early_stopping_keeps_the_best_weights(rng):
    X, seen = rng.normal(size=(100, 30)), []
    model = MLPRegressor(
        learning_rate_init=0.01,
        early_stopping=True,
        validation_fraction=0.4,
        batch_norm=True,
        n_iter_no_change=4,
        tol=0,
        random_state=0,
        callbacks=lambda model: seen.append(model.predict(X)),
    ).fit(X, X[:, 0] + rng.normal(size=100))
    best = np.argmax(model.validation_scores_)
    assert (model.n_iter_, model.best_validation_score_) == (
        best + 6,
        max(model.validation_scores_),
    )
    assert_array_equal(model.predict(X), seen[best])
    training, held_out = plot.loss_curves(model).lines
    assert list(training.get_ydata()) == model.loss_curve_
    assert np.argmin(held_out.get_ydata()) == best
    plt.close("all")


def test_a_callback_stops_the_fit_and_a_bar_shows_the_loss(capsys):
    net = image_net(callbacks=[lambda net: net.n_iter_ == 2], verbose=True).fit(IMAGES, DIGITS)
    assert len(net.loss_curve_) == 2
    assert "training" in capsys.readouterr().err


def test_running_out_of_epochs_is_a_warning():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        MLPClassifier(max_iter=2, random_state=0).fit(PIXELS, DIGITS)


def test_weights_can_be_changed_in_place_or_assigned():
    model = MLPRegressor(
        hidden_layer_sizes=1, activation="identity", max_iter=1, random_state=0
    ).fit([[0], [1]], [0, 1])
    model.coefs_ = [[[2]], [[3]]]
    model.intercepts_[0] = [1]
    model.intercepts_[1][:] = 10
    assert model.predict([[4]]) == [37]
    with pytest.raises(ValueError, match=r"coefs_ must have the shapes \[\(1, 1\), \(1, 1\)\]"):
        model.coefs_ = [[[2, 2]], [[3]]]


@pytest.mark.parametrize("max_iter", [1, 50])
def test_divergence_is_an_error_and_loses_nothing(max_iter, backend):
    model = MLPRegressor(solver="sgd", max_iter=2, warm_start=True, random_state=0).fit(
        PIXELS / 16, DIGITS
    )
    before = model.predict(PIXELS)
    with pytest.raises(ValueError, match=r"diverged.*NaN.*Lower learning_rate_init"):
        model.set_params(learning_rate_init=1e100, max_iter=max_iter).fit(PIXELS, DIGITS)
    assert_array_equal(model.predict(PIXELS), before)


def test_moments_of_dead_units_become_zero_and_never_subnormal():
    net = Network([Dense(1)], optimizer=Adam(beta_2=0.9), random_state=0).build(1)
    for step in range(1000):
        net.backward(0 * net.forward(np.ones((1, 1), np.float32)) + (step == 0))
        net.update()
    assert not net._state_.model.arrays[1:].any()


@pytest.mark.parametrize(
    ("layers", "X", "message"),
    [
        (
            [Dense(10)],
            IMAGES,
            r"layers\[0\], Dense\(units=10\), gets .* \(8, 8, 1\), but needs .*\(64,\)",
        ),
        (
            [Conv2D(2, 3), MaxPool2D(7)],
            IMAGES,
            r"layers\[1\], MaxPool2D.* \(6, 6, 2\), .* \(7, 7, 2\)",
        ),
        ([Conv2D(2, 3)], PIXELS, r"layers\[0\], Conv2D.* \(64,\), but needs \(height, width"),
        ([Dense(9)], PIXELS, r"layers\[0\], Dense\(units=9\), gives .* \(9,\), but .* \(10,\)"),
        ([ReLU(), Dense()], sp.csr_array(PIXELS), r"sparse, so layers\[0\] must be Dense"),
        ([Dense(10**8), Dense()], PIXELS, "passes the limit"),
        ([Dense(3), ReLU], PIXELS, r"layers\[1\] must be a layer"),
        ([], PIXELS, "layers must be"),
        ([Flatten(), Dense()], IMAGES[..., None], "a vector, a sequence or an image"),
    ],
)
def test_layers_that_do_not_fit_are_named(layers, X, message):
    with pytest.raises(ValueError, match=message):
        Network(layers, loss="cross_entropy", random_state=0).fit(X, DIGITS)


def test_later_input_that_does_not_fit_is_named():
    net = image_net(max_iter=1).fit(IMAGES, DIGITS)
    for X in (IMAGES.reshape(-1, 4, 16, 1), PIXELS, sp.csr_array(PIXELS)):
        with pytest.raises(ValueError, match=r"shape \((4|64),.*layers\[0\], Conv2D.*\(8, 8, 1\)"):
            net.predict(X)
    with pytest.raises(ValueError, match="X contains NaN"):
        net.predict(IMAGES * np.nan)
    net.forward(IMAGES[:2])
    with pytest.raises(ValueError, match=r"shape \(2, 9\), but layers\[8\], Dense.* \(2, 10\)"):
        net.backward(np.ones((2, 9)))
    with pytest.raises(ValueError, match="gradient contains NaN"):
        net.backward(np.full((2, 10), np.nan))
    assert not any(array.any() for array in net.gradients_)


@pytest.mark.parametrize(
    ("cls", "arguments", "name"),
    [
        (Dense, [0], "units"),
        (Conv2D, [1, (1, 2, 3)], "kernel_size"),
        (Conv2D, [1, 1, 1, "full"], "padding"),
        (Dropout, [1], "rate"),
        (MaxPool2D, [2, 0], "stride"),
    ],
)
def test_a_bad_layer_is_refused_at_once(cls, arguments, name):
    with pytest.raises(ValueError, match=name):
        cls(*arguments)


@pytest.mark.parametrize("batch_size", [1, 10**6])
def test_a_signal_ends_an_epoch_midway(batch_size):
    def interrupt(*_):
        raise KeyboardInterrupt

    # The one epoch would take minutes, or tens of seconds in one batch.
    net = Network(
        [Conv2D(64, 1), Conv2D(64, 61, padding="same"), Flatten(), Dense(1)],
        batch_size=batch_size,
        callbacks=pytest.fail,
        random_state=0,
    )
    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.7)
        with pytest.raises(KeyboardInterrupt):
            net.fit(IMAGES, DIGITS)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert not hasattr(net, "weights_")


def test_weights_that_leave_one_class_give_a_net_that_predicts_it(rng):
    """A bag of BaggingClassifier may draw no row of the other classes."""
    X, y = rng.normal(size=(40, 3)), np.arange(40) % 2
    net = MLPClassifier(4, learning_rate_init=0.1, max_iter=30, tol=None, random_state=0)
    assert net.fit(X, y, sample_weight=y).predict(X).all()
