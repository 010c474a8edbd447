"""The native convolutions and pools, on shapes that reach each of their paths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from steepest.neural import (
    AvgPool2D,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    LeakyReLU,
    MaxPool2D,
    Network,
    ReLU,
    Residual,
    Sigmoid,
    Tanh,
)
from tests.parity.harness import ENGINES, running_on

MOSTLY_ZERO = [ReLU(), Dropout(0.7)]
CASES = {
    "tiles of 3 x 3": ([Conv2D(32, 3)], (10, 14, 16)),
    "tiles past the edges": ([Sigmoid(), Conv2D(37, 3, padding="same"), Tanh()], (7, 11, 21)),
    "tiles in the padding": ([Conv2D(24, 3, padding=(7, 2))], (2, 6, 24)),
    "many tiles in an image": ([Conv2D(16, 3, padding="same")], (31, 27, 16)),
    "tiles of several panels": ([Conv2D(136, 3, padding="same")], (4, 8, 72)),
    "tiles of 5 x 5": ([Conv2D(24, 5, padding="same"), Conv2D(40, 5)], (9, 12, 19)),
    "tiles with a sum": ([Residual([Conv2D(24, 3, padding="same")]), Tanh()], (8, 8, 24)),
    "tiles of 2 x 2 and 4 x 4": ([Conv2D(48, 2), Conv2D(35, 4, padding="same")], (11, 10, 48)),
    "tiles of an oblong": ([Conv2D(50, (3, 4))], (8, 9, 45)),
    "tiles in phases": ([Conv2D(48, 5, 2, "same"), Conv2D(70, 4, 2, 1)], (19, 22, 16)),
    "tiles in nine phases": ([Conv2D(64, (8, 9), 3)], (20, 19, 16)),
    "colour": ([Conv2D(8, 5, padding="same"), Tanh(), Conv2D(5, 2)], (17, 15, 3)),
    "strides": ([Conv2D(24, 3, 2, "same"), Conv2D(40, 3, 2), Conv2D(7, 1, 2)], (13, 15, 9)),
    "1 x 1": ([Conv2D(128, 1), Tanh(), Conv2D(9, 1), Conv2D(3, 1, padding=1)], (5, 3, 7)),
    "one pixel": ([Conv2D(128, 3), Conv2D(128, 1), Conv2D(20, 3, padding=1)], (3, 3, 2)),
    "zeros of the input": ([*MOSTLY_ZERO, Conv2D(72, 3, 2, "same")], (13, 11, 21)),
    "zeros of the gradient": ([Conv2D(70, (4, 2), padding=1), MaxPool2D(4)], (15, 17, 32)),
    "zeros behind colour": ([Conv2D(67, 7), MaxPool2D(5)], (21, 22, 3)),
    "zeros of 1 x 1": ([*MOSTLY_ZERO, Conv2D(90, 1), MaxPool2D(3)], (9, 7, 75)),
    "pools that cover": ([ReLU(), MaxPool2D(2), LeakyReLU(), MaxPool2D((1, 3))], (4, 12, 18)),
    "pools with gaps": ([ReLU(), MaxPool2D(2, 3), Tanh(), AvgPool2D(2)], (14, 9, 5)),
    "pools that overlap": ([ReLU(), MaxPool2D(3, 2), AvgPool2D(2, 1)], (9, 8, 5)),
}


def both_passes(name, dtype):
    layers, shape = CASES[name]
    rng = np.random.default_rng(0)
    net = Network(layers, dtype=dtype, random_state=0)
    outputs = net.forward(np.float32(rng.normal(size=(11, *shape))))
    by_input = net.backward(np.float32(rng.normal(size=outputs.shape)))
    return [outputs, by_input, *net.gradients_]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-13)])
@pytest.mark.parametrize("name", CASES)
def test_both_passes_agree_with_the_reference(name, dtype, tolerance):
    with running_on("numpy", None, 1):
        expected = both_passes(name, "float64")
    for engine in (engine for engine in ENGINES if engine[0] == "native"):
        with running_on(*engine):
            found = both_passes(name, dtype)
        for own, other in zip(found, expected, strict=True):
            assert_allclose(own, other, rtol=0, atol=tolerance * np.abs(other).max())


@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", range(4))
def test_a_weight_that_is_not_finite_is_caught(place, fault):
    layers = [Conv2D(16, 3), ReLU(), Conv2D(16, 3), ReLU(), MaxPool2D(2), Flatten(), Dense(2)]
    X, y = np.zeros((8, 12, 12, 1), np.float32), np.arange(8) % 2
    net = Network(layers, loss="cross_entropy", max_iter=1, warm_start=True, random_state=0)
    net.fit(X, y).weights_[place].flat[5] = fault
    with pytest.raises(ValueError, match=r"finite|NaN"):
        net.fit(X, y)
