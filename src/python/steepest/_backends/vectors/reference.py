"""The definitions of the vector kernels."""

import numpy as np

from steepest._base.types import Block, Floats, Vector


@np.errstate(all="ignore")
def multiply_entries(a: Floats, b: Floats, out: Floats) -> None:
    out[...] = a * b


@np.errstate(all="ignore")
def combine_entries(a: Floats, b: Floats, c: Floats, d: Floats, out: Floats) -> None:
    out[...] = a * b + c * d


def column_dots(a: Block, b: Floats) -> Vector:
    return np.einsum("ij,ij->j", a, np.broadcast_to(b, a.shape))


def all_finite(values: Vector) -> bool:
    return bool(np.isfinite(values).all())
