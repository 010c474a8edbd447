"""Conversion of a user's arrays, blocks of rows, and products that avoid BLAS."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from steepest._checks import refusal
from steepest._types import Vector


def real_view(name: str, value: Any) -> Vector:
    """Return an array of real numbers, which may be the user's own."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        array = None
    if array is None or array.dtype.kind not in "biuf":
        raise refusal(name, "a real number or an array of them", value)
    return array


def real_array(name: str, value: Any, dtype: Any = np.float64) -> Vector:
    """Return a copy in C order, which shares no memory with the user's array."""
    with np.errstate(over="ignore"):
        return real_view(name, value).astype(dtype, order="C")


def finite_array(name: str, value: Any, dtype: Any = np.float64) -> Vector:
    array = real_array(name, value, dtype)
    if array.size == 0:
        raise ValueError(f"{name} is empty. Give it one number or more.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity. Give it finite numbers only.")
    return array


def row_blocks(
    n_rows: int, width: int, at_least: int = 1, *, entries: int = 1 << 22
) -> Iterator[slice]:
    step = max(entries // max(width, 1), at_least, 1)
    return (slice(first, min(first + step, n_rows)) for first in range(0, n_rows, step))


# Blocks that stay in cache.
cached_blocks = functools.partial(row_blocks, entries=1 << 18)


def dot(a: Vector, b: Vector) -> float:
    return float(np.einsum("i,i", a, b, dtype=np.float64))


def norm(array: Vector) -> float:
    """Return the Euclidean norm of all the entries, even if their squares are out of range."""
    largest = float(np.abs(array).max())
    if not 0 < largest < math.inf:
        return largest
    scaled = np.ravel(array / largest)
    return largest * math.sqrt(dot(scaled, scaled))
