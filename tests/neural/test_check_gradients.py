import numpy as np
import pytest

from steepest.neural import (
    BatchNorm,
    Conv2D,
    Dense,
    Dropout,
    Embedding,
    GlobalMaxPool,
    Layer,
    MaxPool2D,
    ReLU,
    check_gradients,
)


class Scaled(Layer):
    """``scale * sin(x)``, with a chosen slip in each of its gradients."""

    def __init__(self, of_x=lambda right, scale: right, of_scale=lambda right: right):
        self._of_x = of_x
        self._of_scale = of_scale

    def parameters(self, shape, rng):
        return {"scale": np.ones(shape)}

    def forward(self, x, scale):
        return scale * np.sin(x)

    def backward(self, x, gradient, scale):
        by_x = gradient * scale * np.cos(x)
        return self._of_x(by_x, scale), self._of_scale((gradient * np.sin(x)).sum(axis=0))


class Absolute(Layer):
    def __init__(self, slope_at_zero=0.0):
        self.slope_at_zero = slope_at_zero

    def forward(self, x):
        return np.abs(x)

    def backward(self, x, gradient):
        return gradient * np.where(x == 0, self.slope_at_zero, np.sign(x))


def one_entry_off(right):
    right[7] += 0.01
    return right


@pytest.mark.parametrize("width", [8, 500])
@pytest.mark.parametrize(
    ("layer", "wrong", "right"),
    [
        (Scaled(of_x=lambda right, scale: right * 1.001), r"by X is off by 0\.00099", "scale"),
        (Scaled(of_x=lambda right, scale: right / scale), "by X is off", "scale"),
        (Scaled(of_x=lambda right, scale: right * 0), "by X is off by 1 ", "scale"),
        (Scaled(of_scale=lambda right: right / 2), "scale.* is off by 0.5 ", "by X"),
        (Scaled(of_scale=one_entry_off), "scale.* is off", "by X"),
    ],
)
def test_it_says_which_gradient_is_wrong(layer, wrong, right, width, rng):
    with pytest.raises(AssertionError, match=wrong) as caught:
        check_gradients(layer, rng.normal(size=(3, width)))
    assert right not in str(caught.value)


@pytest.mark.parametrize("size", [1e-6, 1, 1e3])
def test_right_and_wrong_are_told_apart_at_any_scale(size, rng):
    errors = check_gradients([Scaled(), Dense(70), BatchNorm()], size * rng.normal(size=(4, 3)))
    assert len(errors) == 6
    with pytest.raises(AssertionError, match="by X is off"):
        check_gradients(Scaled(lambda right, scale: right * 1.001), size * rng.normal(size=(4, 3)))


@pytest.mark.parametrize("seed", range(3))
def test_kinks_and_ties_pass(seed, rng):
    images = rng.integers(-1, 2, (3, 6, 6, 1))
    layers = [Absolute(), MaxPool2D(2, 1), Conv2D(8, 2), ReLU(), Dropout(), MaxPool2D(), ReLU()]
    assert len(check_gradients(layers, images, random_state=seed)) == 3
    with pytest.raises(AssertionError, match="by X is off"):
        check_gradients(Absolute(slope_at_zero=1.5), images, random_state=seed)


def test_ids_have_no_gradient():
    layers = [Embedding(50, 3), GlobalMaxPool()]
    assert len(check_gradients(layers, [[4, 4, 9, 0], [0, 0, 0, 0]])) == 1


def test_draws_that_do_not_repeat_are_refused(rng):
    class Shaky(Absolute):
        def forward(self, x):
            return x + rng.random()

    with pytest.raises(ValueError, match="different outputs"):
        check_gradients(Shaky(), [[1.0]])
