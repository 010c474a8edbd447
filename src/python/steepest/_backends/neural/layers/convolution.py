"""2-D convolution: a dense layer on each window."""

from collections.abc import Callable

import numpy as np

from steepest._backends.neural.layers import dense
from steepest._backends.neural.plan import Call, Gradients, Result, Stage
from steepest._base.types import Floats


def windows(
    stage: Stage, x: Floats, padding: tuple[int, int] = (0, 0)
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """Return the pixels of each window, along a new fourth axis, and that map's transpose.

    The padding is above and to the left. Windows also find zeros past the ends.
    """
    top, left = padding
    height, width, _ = stage.output
    down, across = stage.pair("step")
    frame = np.pad(x, [(0, 0), (top, top + 1), (left, left + 1), (0, 0)])
    taps = [
        np.s_[:, i : i + (height - 1) * down + 1 : down, j : j + (width - 1) * across + 1 : across]
        for i, j in np.ndindex(stage.pair("window"))
    ]

    def transpose(gradient: Floats) -> Floats:
        total = np.zeros_like(frame)
        for number, tap in enumerate(taps):
            total[tap] += gradient[:, :, :, number]
        return total[:, top : top + x.shape[1], left : left + x.shape[2]]

    return np.stack([frame[tap] for tap in taps], axis=3), transpose


def forward(call: Call, x: Floats) -> Result:
    pixels, transpose = windows(call.stage, x, call.stage.pair("padding"))
    inner = dense.forward(call, pixels.reshape(-1, pixels.shape[3] * pixels.shape[4]))

    def backward(g: Floats) -> tuple[Floats, Gradients]:
        by_pixels, by_parameters = inner.backward(g.reshape(inner.output.shape))
        assert by_pixels is not None
        return transpose(by_pixels.reshape(pixels.shape)), by_parameters

    return Result(inner.output, backward)
