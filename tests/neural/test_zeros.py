"""A dense layer gives NumPy's products, whichever of their zeros it skips."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest.neural import Adam, Dense, Dropout, Network, ReLU
from tests.parity.harness import ENGINES, running_on

# Rows, inputs and outputs: around the blocks' edges, tall enough to be cut by rows, and tiny.
SHAPES = [(33, 130, 97), (300, 530, 350), (1100, 70, 113), (65, 700, 10), (40, 3, 900), (2, 65, 64)]


@pytest.fixture(params=[engine for engine in ENGINES if engine[0] == "native"], ids=str)
def engine(request):
    with running_on(*request.param):
        yield


def thinned(rng, shape, density, dtype):
    """Small integers, whose products and sums are exact in any order."""
    values = rng.integers(-3, 3, shape)
    values[values == 0] = 3
    return (values * (rng.random(shape) < density)).astype(dtype)


def layer(rng, n_inputs, n_outputs, dtype):
    net = Network([Dense(n_outputs)], dtype=dtype, random_state=0).build(n_inputs)
    for array in net.weights_:
        array[...] = thinned(rng, array.shape, 1, dtype)
    return net


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("densities", [(0, 0), (0.02, 1), (1, 0.02), (0.5, 0.2), (0.3, 0.6)])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_three_products_at_any_density(shape, densities, dtype, rng, engine):
    n_rows, n_inputs, n_outputs = shape
    X = thinned(rng, (n_rows, n_inputs), densities[0], dtype)
    gradient = thinned(rng, (n_rows, n_outputs), densities[1], dtype)
    net = layer(rng, n_inputs, n_outputs, dtype)
    weights, bias = net.weights_
    assert_array_equal(net.forward(X), X @ weights + bias)
    assert_array_equal(net.backward(gradient), gradient @ weights.T)
    assert_array_equal(net.gradients_[0], X.T @ gradient)
    assert_array_equal(net.gradients_[1], gradient.sum(axis=0))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_rows_prediction_has_the_same_bits_in_any_batch(dtype, rng, engine):
    X = rng.normal(size=(90, 1100)) * (rng.random((90, 1100)) < 0.2)
    net = Network([Dense(350), ReLU(), Dense(97)], dtype=dtype, max_iter=1, random_state=0)
    net.fit(X, rng.normal(size=(90, 97)))
    assert_array_equal(net.predict(X)[:3], [net.predict(row[None])[0] for row in X[:3]])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_weight_that_is_not_finite_spreads_through_zeros(bad, rng, engine):
    X, gradient = thinned(rng, (64, 200), 0.1, "float32"), thinned(rng, (64, 150), 0.1, "float32")
    X[:, 170] = 0
    gradient[:, 149] = 0
    net = layer(rng, 200, 150, "float32")
    net.weights_[0][170, 149] = bad
    assert_array_equal(np.argwhere(np.isnan(net.forward(X)).all(axis=0)), [[149]])
    assert_array_equal(np.argwhere(np.isnan(net.backward(gradient)).all(axis=0)), [[170]])


def test_a_value_that_overflows_spreads_through_a_gradient_of_zeros(rng, engine):
    net = Network([Dense(150), Dense(150)], dtype="float32", random_state=0).build(2)
    net.weights_[0][:, 7] = 1e38
    X = np.full((64, 2), 10, "float32")
    assert not np.isfinite(net.forward(X)).any()
    net.backward(np.zeros((64, 150), "float32"))
    assert_array_equal(np.argwhere(np.isnan(net.gradients_[2]).all(axis=1)), [[7]])


def test_a_gradient_that_overflows_spreads_through_inputs_of_zero(engine):
    net = Network([Dense(150), Dense(2)], dtype="float32", random_state=0).build(200)
    net.weights_[2][7] = 1e38
    net.forward(np.zeros((64, 200), "float32"))
    by_input = net.backward(np.full((64, 2), 10, "float32"))
    assert not np.isfinite(by_input).any()
    assert_array_equal(np.argwhere(np.isnan(net.gradients_[0]).all(axis=0)), [[7]])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_fit_on_sparse_pixels_stops_at_what_is_not_finite(bad, rng):
    X, y = thinned(rng, (64, 200), 0.1, "float32"), np.arange(64) % 3
    X[:, 170] = 0
    layers = [Dense(100), ReLU(), Dense(3)]
    net = Network(layers, loss="cross_entropy", max_iter=1, warm_start=True, random_state=0)
    net.fit(X, y)
    with pytest.raises(ValueError, match="X contains"):
        net.fit(np.where(X == 3, bad, X), y)
    net.weights_[0][170, 5] = bad
    with pytest.raises(ValueError, match="NaN or infinite"):
        net.fit(X, y)


@pytest.mark.parametrize(("n_inputs", "batch_size"), [(300, 70), (40, 350)])
@pytest.mark.parametrize("clip_norm", [None, 0.5])
def test_training_through_zeros_equals_the_definition(n_inputs, batch_size, clip_norm, rng, engine):
    X = rng.random((700, n_inputs)) * (rng.random((700, n_inputs)) < 0.4)
    y = np.arange(700) % 3

    def fit():
        return Network(
            [Dense(130), ReLU(), Dropout(0.5), Dense(100), ReLU(), Dense(3)],
            loss="cross_entropy",
            optimizer=Adam(clip_norm=clip_norm),
            alpha=0.1,
            batch_size=batch_size,
            max_iter=1,
            dtype="float64",
            random_state=0,
        ).fit(X, y)

    found, again = fit(), fit()
    with steepest.config_context(backend="numpy"):
        expected = fit()
    assert found.loss_ == pytest.approx(expected.loss_, rel=1e-10)
    for own, repeated, other in zip(found.weights_, again.weights_, expected.weights_, strict=True):
        assert_array_equal(own, repeated)
        assert_allclose(own, other, atol=1e-10)
