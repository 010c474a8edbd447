"""The Gaussian error linear unit."""

import math

import numpy as np
from scipy.special import ndtr

from steepest._backends.neural.plan import Call, Result
from steepest._base.types import Floats


def forward(call: Call, x: Floats) -> Result:
    below = ndtr(x)

    def backward(g: Floats) -> tuple[Floats, list[Floats]]:
        density = np.exp(-x * x / 2) / math.sqrt(2 * math.pi)
        return g * (below + x * density), []

    return Result(x * below, backward)
