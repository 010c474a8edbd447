"""1-D convolution: a dense layer on each window of each sequence."""

import numpy as np

from steepest._backends.neural.layers import dense
from steepest._backends.neural.plan import Call, Gradients, Result, Stage
from steepest._base.types import Floats, Indices, Integers


def _windows(stage: Stage, starts: Indices) -> tuple[Integers, Indices]:
    """Return the position under each tap of each window, and where each sample's windows start.

    A tap outside its sequence has the position -1. A sequence that is shorter than a window still
    has one, unless it is empty.
    """
    window, step, dilation = (int(stage.real(name)) for name in ("window", "step", "dilation"))
    before, after = stage.pair("padding")
    lengths = np.diff(starts)
    span = (window - 1) * dilation + 1
    counts = np.where(lengths > 0, np.maximum(before + lengths + after - span, 0) // step + 1, 0)
    window_starts = np.concatenate([[0], np.cumsum(counts)])
    sample = np.repeat(np.arange(len(lengths)), counts)
    first = (np.arange(len(sample)) - window_starts[sample]) * step - before
    offsets = first[:, None] + dilation * np.arange(window)
    is_inside = (offsets >= 0) & (offsets < lengths[sample, None])
    return np.where(is_inside, starts[sample, None] + offsets, -1), window_starts


def forward(call: Call, x: Floats) -> Result:
    positions, starts = _windows(call.stage, call.starts)
    framed = np.pad(x, [(0, 1), (0, 0)])  # so that position -1 holds zeros
    patches = framed[positions]
    inner = dense.forward(call, patches.reshape(-1, positions.shape[1] * x.shape[1]))

    def backward(g: Floats) -> tuple[Floats, Gradients]:
        by_patches, by_parameters = inner.backward(g)
        assert by_patches is not None
        by_framed = np.zeros_like(framed)
        np.add.at(by_framed, positions, by_patches.reshape(patches.shape))
        return by_framed[:-1], by_parameters

    return Result(inner.output, backward, starts)
