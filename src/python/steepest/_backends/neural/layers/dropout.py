"""Dropout."""

import numpy as np

from steepest._backends.neural.plan import Call, Result
from steepest._base.types import Floats


def forward(call: Call, x: Floats) -> Result:
    """Each position is hashed to 24 bits, in 32-bit arithmetic, which every vector unit has."""
    rate = call.stage.real("rate") if call.training else 0.0
    z = np.arange(x.size, dtype=np.uint32) + np.uint32(call.key % 2**32)
    z = (z ^ z >> 16) * np.uint32(0x85EBCA6B) + np.uint32(call.key >> 32)
    z = (z ^ z >> 13) * np.uint32(0xC2B2AE35)
    z = (z ^ z >> 16) * np.uint32(0x85EBCA6B)
    kept = (z >> 8 >= int(rate * 2**24)).reshape(x.shape)
    factors = np.where(kept, 1 / (1 - rate), 0).astype(x.dtype)
    return Result(x * factors, lambda g: (g * factors, []))
