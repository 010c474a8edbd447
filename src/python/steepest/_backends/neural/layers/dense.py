"""The dense layer."""

import numpy as np

from steepest._backends.neural.plan import Batch, Call, Result
from steepest._base.types import Floats


def forward(call: Call, x: Batch) -> Result:
    weights, bias = call.parameters
    weights = weights.reshape(-1, len(bias))

    def backward(g: Floats) -> tuple[Floats | None, list[Floats]]:
        if not isinstance(x, np.ndarray):
            return None, [x.T @ g, g.sum(axis=0)]
        return call.product(g, weights.T), [call.product(x.T, g), g.sum(axis=0)]

    product = call.product(x, weights) if isinstance(x, np.ndarray) else x @ weights
    return Result(product + bias, backward)
