"""Checks of arrays that are no data set: starting values, weights and probabilities."""

import numpy as np
from numpy.typing import DTypeLike

from steepest._base.parameters import refusal
from steepest._base.types import AnyArray, Floats

# How far from 1 a distribution may sum.
_SUM_TOLERANCE = 1e-5


def real_view(name: str, value: object) -> AnyArray:
    """Return an array of real numbers, which may be the user's own."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        array = None
    if array is None or array.dtype.kind not in "biuf":
        raise refusal(name, "a real number or an array of them", value)
    return array


def real_array(name: str, value: object, dtype: DTypeLike = np.float64) -> Floats:
    """Return a copy in C order, which shares no memory with the user's array."""
    with np.errstate(over="ignore"):
        return real_view(name, value).astype(dtype, order="C")


def require_finite_entries(name: str, array: AnyArray) -> None:
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity. Give it finite numbers only.")


def finite_array(name: str, value: object, dtype: DTypeLike = np.float64) -> Floats:
    array = real_array(name, value, dtype)
    if array.size == 0:
        raise ValueError(f"{name} is empty. Give it one number or more.")
    require_finite_entries(name, array)
    return array


def shaped(
    name: str, value: object, shape: tuple[int, ...], dtype: DTypeLike = np.float64
) -> Floats:
    array = finite_array(name, value, dtype)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}.")
    return array


def check_chances(name: str, value: object, shape: tuple[int, ...]) -> Floats:
    """Return a distribution, or one in each row."""
    array = real_view(name, value).astype(np.float64, order="C")
    # NaN fails the first bound, and infinity the second.
    is_bounded = array.shape == shape and array.size and array.min() >= 0 and array.max() < 2
    if is_bounded and abs(array.sum(axis=-1) - 1).max() <= _SUM_TOLERANCE:
        return array
    rows = np.atleast_2d(shaped(name, value, shape))
    faulty = (rows < 0).any(axis=1) | (abs(rows.sum(axis=1) - 1) > _SUM_TOLERANCE)
    first = faulty.argmax()
    row = rows[first]
    place = f"row {first} of " if array.ndim == 2 else ""
    fault = "has a negative entry" if row.min() < 0 else f"sums to {row.sum():.6g}, not 1"
    raise ValueError(f"{place}{name} {fault}.")
