"""2-D pooling."""

import numpy as np

from steepest._backends.neural.layers.convolution import windows
from steepest._backends.neural.plan import Call, Result
from steepest._base.types import Floats


def forward(call: Call, x: Floats) -> Result:
    pixels, transpose = windows(call.stage, x)
    shares = np.full(pixels.shape, 1 / pixels.shape[3], x.dtype)
    if call.stage.settings["maximum"]:
        shares[:] = np.arange(pixels.shape[3])[:, None] == pixels.argmax(axis=3, keepdims=True)
    pooled = (shares * pixels).sum(axis=3)
    return Result(pooled, lambda g: (transpose(shares * g[:, :, :, None]), []))
