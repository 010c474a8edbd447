"""Batch normalisation."""

import numpy as np

from steepest._backends.neural.plan import Call, Result
from steepest._base.types import Floats


def forward(call: Call, x: Floats) -> Result:
    """In training, it also moves the running mean and variance, in place."""
    scale, shift = call.parameters
    running_mean, running_variance = call.statistics
    axes = tuple(range(x.ndim - 1))
    count = x.size // x.shape[-1]
    by_batch = call.training and count > 0
    mean, variance = (x.mean(axes), x.var(axes)) if by_batch else call.statistics
    if by_batch and count > 1:
        momentum = call.stage.real("momentum")
        running_mean += momentum * (mean - running_mean)
        running_variance += momentum * (variance * count / (count - 1) - running_variance)
    deviation = np.sqrt(variance + call.stage.real("epsilon"))
    standard = (x - mean) / deviation

    def backward(g: Floats) -> tuple[Floats, list[Floats]]:
        by_scale, by_shift = (g * standard).sum(axes), g.sum(axes)
        if by_batch:
            g = g - (by_shift + standard * by_scale) / count
        return g * scale / deviation, [by_scale, by_shift]

    return Result(standard * scale + shift, backward)
