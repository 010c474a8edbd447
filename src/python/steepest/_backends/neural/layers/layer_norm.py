"""Layer normalisation."""

import math

import numpy as np

from steepest._backends.neural.plan import Call, Result
from steepest._base.types import Floats


def _mean(x: Floats) -> Floats:
    return x.mean(axis=-1, keepdims=True)


def forward(call: Call, x: Floats) -> Result:
    scale, shift = call.parameters
    # A power of two keeps squares in range, and a value as origin keeps a small spread's digits.
    _, exponent = np.frexp(np.abs(x).max(axis=-1, keepdims=True))
    unit = np.ldexp(1.0, -np.maximum(exponent, 0))
    centred = x * unit - x[..., :1] * unit
    centred -= _mean(centred)
    floor = math.sqrt(call.stage.real("epsilon")) * unit
    deviation = np.hypot(np.sqrt(_mean(centred**2)), floor)
    standard = (centred / deviation).astype(x.dtype)
    inverse = (unit / deviation).astype(x.dtype)

    def backward(g: Floats) -> tuple[Floats, list[Floats]]:
        axes = tuple(range(x.ndim - 1))
        by_standard = g * scale
        by_x = by_standard - _mean(by_standard) - standard * _mean(by_standard * standard)
        return by_x * inverse, [(g * standard).sum(axes), g.sum(axes)]

    return Result(standard * scale + shift, backward)
