"""The definition of the activations that join the stage before them."""

import numpy as np
from scipy.special import expit

from steepest._base.types import Floats


def activate(activation: str, slope: float, z: Floats) -> Floats:
    if activation in ("relu", "leaky_relu"):
        return np.where(z < 0, slope * z if slope else 0, z)
    if activation == "tanh":
        return np.tanh(z)
    if activation == "sigmoid":
        return expit(z)
    return z


def differentiate(activation: str, slope: float, y: Floats, gradient: Floats) -> Floats:
    """Turn the gradient by an activation's output y into that by its input."""
    if activation in ("relu", "leaky_relu"):
        return np.where(y > 0, gradient, slope * gradient)
    if activation == "tanh":
        return gradient * (1 - y * y)
    if activation == "sigmoid":
        return gradient * y * (1 - y)
    return gradient
