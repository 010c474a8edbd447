"""The largest or the mean value of each channel, over a sample. With no positions it is zero."""

import itertools

import numpy as np

from steepest._backends.neural.plan import Call, Gradients, Result
from steepest._base.types import Floats


def forward(call: Call, x: Floats) -> Result:
    rows = x.reshape(-1, x.shape[-1])
    starts = call.starts if x.ndim == 2 else np.arange(len(x) + 1) * x.shape[1] * x.shape[2]
    channels = np.arange(rows.shape[1])
    output = np.zeros((len(starts) - 1, len(channels)), x.dtype)
    shares = np.zeros_like(rows)  # of each value in its sample's output
    for sample, (begin, end) in enumerate(itertools.pairwise(starts)):
        if begin == end:
            continue
        if call.stage.settings["maximum"]:
            firsts = begin + rows[begin:end].argmax(axis=0)
            output[sample] = rows[firsts, channels]
            shares[firsts, channels] = 1
        else:
            output[sample] = rows[begin:end].mean(axis=0)
            shares[begin:end] = 1 / (end - begin)

    def backward(g: Floats) -> tuple[Floats, Gradients]:
        return (shares * np.repeat(g, np.diff(starts), axis=0)).reshape(x.shape), []

    return Result(output, backward)
