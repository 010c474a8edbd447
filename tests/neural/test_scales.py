"""The units of X, y and the weights do not decide what a network learns."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.metrics import r2_score

import steepest
from steepest.neural import (
    Adam,
    AvgPool2D,
    BatchNorm,
    Conv2D,
    Dense,
    Dropout,
    Embedding,
    Flatten,
    GlobalAvgPool,
    MLPClassifier,
    MLPRegressor,
    Network,
    Parallel,
    ReLU,
    Residual,
    SelfSupervisedEncoder,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
UNITS = np.random.default_rng(0).normal(size=(600, 3))
UNITS = (UNITS - UNITS.mean(axis=0)) / UNITS.std(axis=0)
SIGNAL = UNITS[:, 0] + np.sin(UNITS[:, 1]) + abs(UNITS[:, 2])
SIGNAL = (SIGNAL - SIGNAL.mean()) / SIGNAL.std()
PRICES = UNITS * [1e5, 1, 1e5] + [5e5, 0, 5e5]


def brief(**options):
    return MLPRegressor(**{"hidden_layer_sizes": 8, "max_iter": 4, "random_state": 0} | options)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (PRICES, SIGNAL),
        (UNITS, 0.001 + SIGNAL / 1000),
        (np.float32(PRICES), 1e9 + SIGNAL),
        (np.float32(UNITS * 1e30), np.float32(SIGNAL * 1e-9)),
        (sp.csr_array(PRICES), SIGNAL * 1e9),
        (np.c_[UNITS, np.full(600, 1e9)], SIGNAL),
        (PRICES, np.c_[SIGNAL * 1e6, 3 + UNITS[:, 1] * 1e-6]),
    ],
)
def test_the_default_regressor_learns_in_any_units(X, y):
    assert MLPRegressor(random_state=0).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.9


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1e-3, 1e3, 1e9, 1e200])
@pytest.mark.parametrize("shift", [0, 1000])
def test_scaled_columns_give_the_model_of_standardised_ones(scale, shift):
    X, labels = (UNITS + shift) * scale, SIGNAL > 0
    model = MLPClassifier(8, max_iter=4, random_state=0)
    expected = clone(model).fit(UNITS, labels).predict_proba(UNITS)
    assert_allclose(model.fit(X, labels).predict_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e4), (1e-3, 1)])
@pytest.mark.parametrize("early_stopping", [False, True])
def test_scaled_targets_scale_the_predictions_and_the_loss(scale, shift, early_stopping):
    plain = brief(early_stopping=early_stopping).fit(UNITS, SIGNAL)
    model = clone(plain).fit(UNITS, SIGNAL * scale + shift)
    assert_allclose((model.predict(UNITS) - shift) / scale, plain.predict(UNITS), atol=1e-9)
    for curve in ["loss_curve_"] + ["validation_loss_curve_"] * early_stopping:
        assert_allclose(np.divide(getattr(model, curve), scale**2), getattr(plain, curve))


def test_the_loss_of_several_targets_is_in_their_own_units():
    y = UNITS * [1e3, 1, 1e-3]
    model = brief(alpha=0).fit(UNITS, y)
    assert model.loss_ == pytest.approx(np.mean((model.predict(UNITS) - y) ** 2) / 2)


@pytest.mark.parametrize("weight", [1e-300, 1e-9, 1e9, 1e306])
def test_weights_of_any_size_leave_a_good_model(weight):
    model = MLPRegressor(random_state=0).fit(UNITS, SIGNAL, np.full(600, weight))
    assert model.score(UNITS, SIGNAL) > 0.95


def test_weights_count_as_repeats_in_the_scaling_too(rng):
    X, y, counts = PRICES[:40].copy(), 1e3 * SIGNAL[:40], rng.integers(3, size=40)
    X[counts == 0] = 1e30
    repeated = brief().fit(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    assert_allclose(brief().fit(X, y, counts).predict(PRICES), repeated.predict(PRICES))


def test_an_outlier_does_not_flatten_its_column():
    X = UNITS.copy()
    X[0, 0] = 1e7
    model = MLPClassifier(random_state=0).fit(X, UNITS[:, 0] > 0)
    assert model.score(UNITS, UNITS[:, 0] > 0) > 0.95


def test_sparse_and_dense_columns_are_scaled_alike(rng):
    X = np.c_[1e9 + UNITS[:, 0], PRICES * (rng.random((600, 3)) < [0.9, 0.3, 0.003])]
    dense, sparse = (brief().fit(form(X), SIGNAL) for form in (np.asarray, sp.csr_array))
    assert_allclose(sparse.predict(X), dense.predict(X), atol=1e-5)


def test_pixels_are_left_as_they_are():
    X = load_digits().data
    net = Network([Dense(64)], max_iter=1, dtype="float64", random_state=0)
    by_hand = clone(net).set_params(warm_start=True).build(64)
    assert_array_equal(net.fit(X / 16, X / 16).predict(X), by_hand.fit(X / 16, X / 16).predict(X))


def test_the_coefficients_are_those_of_the_unscaled_data():
    seen = []
    model = brief(callbacks=lambda model: seen.append(model.predict(PRICES)))
    model.fit(PRICES, 7 + SIGNAL / 1000)
    hidden = np.maximum(PRICES @ model.coefs_[0] + model.intercepts_[0], 0)
    assert_allclose(hidden @ model.coefs_[1][:, 0] + model.intercepts_[1], model.predict(PRICES))
    assert_array_equal(seen[-1], model.predict(PRICES))


def test_training_goes_on_from_coefficients_that_the_user_changed():
    model = brief().fit(PRICES, 1000 * SIGNAL)
    model.coefs_[0] *= 1.5
    model.intercepts_[1] += 300
    changed = model.predict(PRICES)
    model.set_params(learning_rate_init=1e-12).partial_fit(PRICES, 1000 * SIGNAL)
    assert_allclose(model.predict(PRICES), changed, atol=1e-6)


@pytest.mark.parametrize("warm_start", [False, True])
def test_scaled_training_resumes_exactly(warm_start, tmp_path):
    X, y = np.float32(PRICES), SIGNAL / 1000
    steepest.save(brief(max_iter=2, warm_start=warm_start).fit(X, y), tmp_path / "net")
    model = steepest.load(tmp_path / "net")
    model.fit(X, y) if warm_start else model.partial_fit(X, y).partial_fit(X, y)
    assert_array_equal(model.predict(X), brief().fit(X, y).predict(X))


@pytest.mark.parametrize("first", [1, 2, 50])
def test_a_stream_is_not_bound_by_its_first_batch(first):
    X, y = PRICES.copy(), 7 + SIGNAL / 1000
    X[:first, 2] = 0
    model = MLPRegressor(learning_rate_init=0.01, random_state=0).partial_fit(X[:first], y[:first])
    for rows in np.array_split(np.tile(np.arange(first, 600), 12), 120):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X[first:], y[first:]) > 0.9


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_warm_start_follows_a_change_of_units(scale):
    model = brief(hidden_layer_sizes=100, warm_start=True).fit(UNITS, SIGNAL)
    X, y = UNITS * scale, SIGNAL * scale
    assert model.set_params(max_iter=100).fit(X, y).score(X, y) > 0.9


def test_a_stray_row_in_a_stream_rescales_nothing():
    model = brief(max_iter=1).fit(PRICES, SIGNAL)
    before = model.predict(PRICES)
    model.set_params(learning_rate_init=1e-12).partial_fit(PRICES[:1] * 1e6, SIGNAL[:1] * 1e6)
    assert_allclose(model.predict(PRICES), before, atol=1e-6)


@pytest.mark.parametrize(
    "layers",
    [
        [Conv2D(3, 2), ReLU(), Flatten(), Dense()],
        [AvgPool2D(), Dropout(0.1), Flatten(), Dense()],
        [BatchNorm(), Flatten(), Dense(), BatchNorm()],
        [Residual([Conv2D(3, 1), ReLU(), Conv2D(2, 1), ReLU()]), Flatten(), Dense()],
        [Parallel([[], [Conv2D(3, 1), ReLU()], [BatchNorm()]]), Flatten(), Dense()],
        [Parallel([[Flatten(), Dense(3)], [Conv2D(1, 4), Flatten()]]), ReLU(), Dense()],
        [
            Flatten(),
            Residual([Residual([BatchNorm()]), Dense(32)]),
            Dense(),
            Residual([Dense(4), ReLU(), Dense()]),
        ],
    ],
)
def test_the_channels_of_images_may_have_any_units(layers, rng):
    images = rng.normal(size=(40, 4, 4, 2))
    images = (images - images.mean((0, 1, 2))) / images.std((0, 1, 2))
    y, X = images[:, 0, 0, 0], images * [1e4, 1e-4] + [3e4, 1]
    y = (y - y.mean()) / y.std()
    net = Network(layers, optimizer=Adam(0.01), batch_size=16, random_state=0)
    expected = clone(net).fit(images, y).predict(images)
    assert_allclose(net.fit(X, 50 + y / 100).predict(X), 50 + expected / 100, atol=1e-8, rtol=0)


def test_each_branch_gives_its_own_targets_in_their_units():
    net = Network(
        [Dense(5), ReLU(), Parallel([Dense(1), [Dense(2), Residual([Dense(2)])]])], random_state=0
    )
    scales, centres = np.array([1e5, 1e-4, 30]), np.array([0, 1, -500])
    expected = clone(net).fit(UNITS, UNITS).predict(UNITS)
    found = net.fit(UNITS, centres + scales * UNITS).predict(UNITS)
    assert_allclose((found - centres) / scales, expected, atol=1e-8)


def test_a_padded_residual_block_takes_pixels_of_any_scale(rng):
    X, y = rng.random((40, 4, 4, 1)), rng.random(40)
    block = Residual([Conv2D(3, 3, padding=1), ReLU(), Conv2D(1, 3, padding=1)])
    net = Network([block, ReLU(), Flatten(), Dense()], random_state=1)
    expected = clone(net).fit(X * 255, y).predict(X * 255)
    assert_allclose(net.fit(X * 1e-6, y).predict(X * 1e-6), expected)


def test_the_loss_of_empty_texts_is_that_of_their_predictions(rng):
    X, y = np.arange(40)[:, None] % 4, rng.normal(2000, 100, 40)
    layers = [Embedding(4, 3), Dense(), GlobalAvgPool(), Residual([Dense()])]
    net = Network(layers, optimizer=Adam(1e-12), max_iter=1, dtype="float64", random_state=0)
    assert net.fit(X, y).loss_ == pytest.approx(np.mean((net.predict(X) - y) ** 2) / 2)


def test_padded_images_and_rectified_outputs_are_only_scaled(rng):
    X, y = rng.random((40, 4, 4)), rng.random(40)
    net = Network([Conv2D(3, 2, padding="same"), Flatten(), Dense(), ReLU()], random_state=1)
    expected = clone(net).fit(X * 255, y * 1e-3).predict(X * 255)
    assert expected.any()
    assert_allclose(net.fit(X * 1e-6, y * 1e6).predict(X * 1e-6), expected * 1e9)


def test_float32_is_refused_where_it_would_lose_a_column():
    with pytest.raises(ValueError, match="too far from zero for dtype=float32"):
        Network([Dense()], dtype="float32", random_state=0).fit(UNITS + 1e9, SIGNAL)


def test_the_encoder_completes_columns_in_any_units():
    X = UNITS[:, :2] @ [[1e5, 1, 0, 1e-9], [0, 1, 1e9, 1e-9]] + [5e5, 0, 1e12, 0]
    model = SelfSupervisedEncoder(n_components=4, encoder=[], decoder=[], random_state=0).fit(X)
    assert r2_score(X[:, 3], model.complete(X[:, :3])[:, 3]) > 0.9


@pytest.mark.parametrize("is_small", [False, True])
def test_a_column_with_rare_large_values_is_judged_on_all_its_rows(is_small, rng):
    X = rng.normal(size=(20_000, 20))
    X[:, 0] = np.where(np.arange(len(X)) == 7, 140, -0.007) * (1e-4 if is_small else 1)
    model = MLPRegressor(hidden_layer_sizes=2, max_iter=1, tol=None, random_state=0).fit(X, X[:, 1])
    _, scales, *_ = model._input_scaling_
    assert_allclose(scales, [X[:, 0].std() if is_small else 1] + [1] * 19)
