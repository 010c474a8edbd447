"""Flattens a sample, or only gives an activation or a sum something to apply to."""

from steepest._backends.neural.plan import Call, Result
from steepest._base.types import Floats


def forward(call: Call, x: Floats) -> Result:
    """The engine gives each batch the shape that its stage says."""
    return Result(x, lambda g: (g, []))
