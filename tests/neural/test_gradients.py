import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import correlate

import steepest
from steepest.kernels import dense_backward, dense_forward
from steepest.neural import (
    SGD,
    Adam,
    AvgPool2D,
    BatchNorm,
    Conv2D,
    Dense,
    Dropout,
    MaxPool2D,
    Network,
    Tanh,
)
from tests.neural.nets import NETS, samples_for


def slope_along(function, array, rng):
    """Return a direction, and the central difference along it, changing the array in place."""
    direction, values = rng.normal(size=array.shape), []
    for step in (1e-6, -2e-6):
        array += step * direction
        values.append(function())
    array += 1e-6 * direction
    return direction, (values[0] - values[1]) / 2e-6


@pytest.mark.parametrize("engine", ["native", "numpy"])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", NETS)
def test_every_layer_by_finite_differences(name, training, engine, rng):
    layers, shape = NETS[name]
    net = Network(layers, dtype="float64", random_state=0).build(shape)
    X, gradient = samples_for(layers, (6, *shape), rng), rng.normal(size=(6, 3))

    def value():
        net._state_.progress.n_passes = 0  # the same dropout each time
        return np.sum(net.forward(X, training) * gradient)

    with steepest.config_context(backend=engine):
        value()
        by_input = net.backward(gradient)
        for array, found in zip([X, *net.weights_], [by_input, *net.gradients_], strict=True):
            if array.dtype.kind == "i":
                assert found is None
                continue
            direction, slope = slope_along(value, array, rng)
            assert np.sum(found * direction) == pytest.approx(slope, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", ["squared_error", "cross_entropy", "binary_cross_entropy"])
def test_every_loss_and_the_penalty_by_finite_differences(loss, seed, rng, backend):
    X, weights = rng.normal(size=(9, 4)), rng.random(9)
    y = np.arange(9) % 3 if loss == "cross_entropy" else rng.random((9, 3))
    net = Network(
        [Dense(5), Tanh(), Dense(3)],
        loss=loss,
        optimizer=SGD(1),
        alpha=0.3,
        max_iter=1,
        warm_start=True,
        dtype="float64",
        random_state=seed,
    ).build(4)
    start = [array.copy() for array in net.weights_]

    def value():
        z = np.tanh(X @ start[0] + start[1]) @ start[2] + start[3]
        if loss == "cross_entropy":
            rows = np.log(np.exp(z).sum(axis=1)) - z[np.arange(9), y]
        else:
            p = 1 / (1 + np.exp(-z))
            terms = (
                (z - y) ** 2 / 2 if loss == "squared_error" else -np.log(p**y * (1 - p) ** (1 - y))
            )
            rows = terms.sum(axis=1)
        return (
            weights @ rows + 0.15 * (np.sum(start[0] ** 2) + np.sum(start[2] ** 2))
        ) / weights.sum()

    assert net.fit(X, y, weights).loss_ == pytest.approx(value())
    for before, after in zip(start, net.weights_, strict=True):
        direction, slope = slope_along(value, before, rng)
        # A slope can be near zero, but the difference's rounding stays near 1e-16 / 1e-6.
        assert np.sum((before - after) * direction) == pytest.approx(slope, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("activation", ["identity", "relu", "tanh", "sigmoid"])
def test_the_public_kernels_by_finite_differences(activation, rng, backend):
    *arrays, gradient = (rng.normal(size=size) for size in ((5, 4), (4, 3), 3, (5, 3)))
    found = dense_backward(*arrays[:2], dense_forward(*arrays, activation), gradient, activation)
    for array, own in zip(arrays, found, strict=True):
        direction, slope = slope_along(
            lambda: np.sum(dense_forward(*arrays, activation) * gradient), array, rng
        )
        assert np.sum(own * direction) == pytest.approx(slope, rel=1e-6)
    with pytest.raises(ValueError, match=r"X has shape \(5, 4\), but weights has shape \(3, 4\)"):
        dense_forward(arrays[0], arrays[1].T, arrays[2])
    with pytest.raises(ValueError, match="bias must have shape"):
        dense_forward(*arrays[:2], [0])


@pytest.mark.parametrize(
    ("padding", "zeros"), [("valid", [(0, 0)] * 2), (2, [(2, 2)] * 2), ("same", [(0, 1), (1, 2)])]
)
def test_convolution_is_cross_correlation(padding, zeros, rng):
    net, X = (
        Network([Conv2D(2, (3, 4), (2, 1), padding)], random_state=0),
        rng.normal(size=(1, 6, 7, 3)),
    )
    found, (weights, bias) = net.forward(X)[0], net.weights_
    for f in range(2):
        whole = correlate(np.pad(X[0], [*zeros, (0, 0)]), weights[..., f], "valid")
        assert_allclose(found[..., f], whole[::2, :, 0] + bias[f])


def test_pooling_and_ties():
    X = np.array([[[1.0, 5, 9], [5, 1, 9]]])
    net, averaging = (Network([pool()], random_state=0) for pool in (MaxPool2D, AvgPool2D))
    assert (net.forward(X).item(), averaging.forward(X).item()) == (5, 3)
    assert_array_equal(net.backward(np.ones((1, 1, 1, 1)))[0, :, :, 0], [[0, 1, 0], [0, 0, 0]])


def test_batch_normalisation_of_float32_far_from_the_origin(rng):
    X = np.float32(rng.normal(1e4, 2, (500, 3)))
    net = Network([BatchNorm(momentum=1)], random_state=0)
    assert_allclose(net.forward(X), (X - X.mean(0, float)) / X.std(0, float), atol=1e-3)
    assert_allclose(net.running_statistics_, [X.mean(0, float), X.var(0, float, ddof=1)], rtol=1e-5)
    assert not net.forward(X[:1]).any()
    assert_allclose(net.predict(X).std(axis=0, ddof=1), 1, rtol=1e-4)


def test_dropout_keeps_the_mean_and_draws_independently():
    net, X = Network([Dropout(0.3)], random_state=0), np.ones((400, 256))
    first, second = net.forward(X), net.forward(X)
    assert_allclose(np.unique(first), [0, 1 / 0.7])
    assert first.mean() == pytest.approx(1, abs=0.01)
    for other in (second, np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.015
    assert_array_equal(net.predict(X), X)


def test_steps_by_hand_are_the_optimisers_own_steps(rng, backend):
    rule, X = Adam(0.1, weight_decay=0.2, schedule="cosine"), rng.normal(size=(8, 3))
    net = Network([Dense(2)], optimizer=rule, dtype=np.float64, random_state=0).build(3, n_steps=4)
    expected = np.vstack(net.weights_)
    state, rows = rule.start(expected, 4), np.column_stack([X, np.ones(8)])
    for _ in range(4):
        for half in np.split(X, 2):
            outputs = net.forward(half)
            assert_allclose(net.backward(outputs, accumulate=False), outputs @ expected[:3].T)
            assert net.backward(outputs, input_gradient=False) is None
        net.update()
        rule.step(expected, rows.T @ rows @ expected, state)
    assert_allclose(np.vstack(net.weights_), expected)
    with pytest.raises(ValueError, match="Call forward first"):
        net.backward(outputs)
