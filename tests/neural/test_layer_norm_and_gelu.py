import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steepest.neural import GELU, LayerNorm, Network, Sigmoid

dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def network_of(*layers, dtype=None):
    return Network(layers, dtype=dtype, random_state=0)


def test_gelu_is_the_exact_form(backend):
    # The normal distribution function at -1, 1 and 2, from Abramowitz and Stegun's table 26.1.
    expected = [[-0.158655253931457, 0, 0.841344746068543, 2 * 0.977249868051821]]
    assert_allclose(network_of(GELU()).forward([[-1.0, 0, 1, 2]]), expected, rtol=1e-14)


@dtypes
def test_gelu_and_its_slope_keep_their_digits_in_the_tails(dtype, backend):
    x = np.linspace(-12.9 if dtype == np.float32 else -36.9, 40, 4001, dtype=dtype)
    exact = x.astype(float)
    below = np.array([math.erfc(-value / math.sqrt(2)) / 2 for value in exact])
    bend = exact * np.exp(-(exact**2) / 2) / math.sqrt(2 * math.pi)
    # One rounding of x moves the lower tail by x^2 roundings.
    allowed = np.finfo(dtype).eps * (8 + 2 * np.minimum(exact, 0) ** 2)
    net = network_of(GELU())
    assert (abs(net.forward(x[None])[0] - exact * below) <= allowed * abs(exact * below)).all()
    slopes = net.backward(np.ones((1, len(x))))[0]
    assert (abs(slopes - (below + bend)) <= allowed * (below + abs(bend))).all()


@dtypes
def test_gelu_is_a_rectifier_at_the_ends_of_the_range(dtype, backend):
    top, net = np.finfo(dtype).max, network_of(GELU())
    assert_array_equal(net.forward(np.array([[-top, -50, 50, top]], dtype)), [[0, 0, 50, top]])
    assert_array_equal(net.backward(np.ones((1, 4))), [[0, 0, 1, 1]])


@pytest.mark.parametrize("shape", [(2,), (17,), (3, 5), (2, 3, 33), (3000,)])
def test_layer_norm_standardises_the_last_axis(shape, rng, backend):
    X, net = rng.normal(size=(4, *shape)), network_of(Sigmoid(), LayerNorm(), dtype="float64")
    scale, shift = net.build(shape).weights_
    assert_array_equal([scale - 1, shift], np.zeros((2, shape[-1])))
    net.weights_ = rng.normal(size=(2, shape[-1]))
    x = 1 / (1 + np.exp(-X))
    # As in PyTorch, the variance is the biased one, and 1e-5 is added under the root.
    standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    assert_allclose(net.forward(X), standard * scale + shift, atol=1e-12)
    assert_array_equal(net.predict(X), net.forward(X))


@pytest.mark.parametrize(
    ("dtype", "origin", "unit"),
    [
        (np.float32, 1e7, 1),
        (np.float32, 0, 2.0**125),
        (np.float64, 1e15, 1),
        (np.float64, 0, 2.0**1021),
    ],
)
def test_layer_norm_far_from_zero(dtype, origin, unit, rng, backend):
    near, gradient = rng.integers(-7, 8, (5, 37)).astype(float), rng.normal(size=(5, 37))
    net, expected = (
        network_of(LayerNorm(1e-30), dtype=own).build(37) for own in (dtype, np.float64)
    )
    assert_allclose(
        net.forward(np.array(origin + unit * near, dtype)), expected.forward(near), atol=1e-6
    )
    large = min(unit, 2.0**60)  # keeps the gradient by x a normal number
    found = net.backward(gradient * large) * (unit / large)
    assert_allclose(found, expected.backward(gradient), atol=1e-6)


def test_layer_norm_refuses_what_would_give_no_information():
    with pytest.raises(ValueError, match="two or more values along the last axis"):
        network_of(LayerNorm()).build((4, 4, 1))
    with pytest.raises(ValueError, match="epsilon"):
        LayerNorm(0)
