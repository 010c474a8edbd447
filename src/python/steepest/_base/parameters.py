"""Checks of parameters. Each returns the value, or raises an error that names the parameter."""

import math
import reprlib
import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import TypeVar

import numpy as np

from steepest._base.types import Vector

T = TypeVar("T")

# The bound of an integer that has no other. Sums of two such still fit 64 bits.
_LARGEST_INTEGER = 2**62
# The built-in types come first, since asking an abstract class is slow.
_INTEGERS = (int, Integral)
_REALS = (float, int, Real)
_FLAGS = (bool, np.bool_)


def refusal(name: str, wanted: str, value: object) -> ValueError:
    """Return scikit-learn's own kind of error, which is a ValueError and a TypeError.

    Every estimator has loaded its module. Other callers are spared the import.
    """
    module = sys.modules.get("sklearn.utils._param_validation")
    kind = getattr(module, "InvalidParameterError", ValueError)
    return kind(f"{name} must be {wanted}, not {reprlib.repr(value)}.")


def check_integer(name: str, value: object, low: int = 1, high: int = _LARGEST_INTEGER) -> int:
    if isinstance(value, _INTEGERS) and not isinstance(value, bool) and low <= int(value) <= high:
        return int(value)
    bounds = f"of at least {low}" if high == _LARGEST_INTEGER else f"from {low} to {high:,}"
    raise refusal(name, f"an integer {bounds}", value)


def check_number(
    name: str, value: object, low: float = 0, high: float = math.inf, ends: str = "[)"
) -> float:
    """Check that a number lies in an interval, whose brackets are ``ends``."""
    if isinstance(value, _REALS) and not isinstance(value, bool):
        number = float(value)
        above = number >= low if ends[0] == "[" else number > low
        below = number <= high if ends[1] == "]" else number < high
        if above and below:
            return number
    raise refusal(name, f"a number in {ends[0]}{low:g}, {high:g}{ends[1]}", value)


def check_positive(name: str, value: object) -> float:
    return check_number(name, value, ends="()")


def check_numbers(name: str, values: object, ends: str = "[)") -> Vector:
    """Check one number or several, each from zero to infinity, and return them as a vector."""
    given = np.asarray(values, dtype=object)
    numbers = [check_number(name, value, ends=ends) for value in given.flat]
    if not numbers:
        raise refusal(name, "one number or more", values)
    return np.array(numbers)


def check_flag(name: str, value: object) -> bool:
    if isinstance(value, _FLAGS):
        return bool(value)
    raise refusal(name, "True or False", value)


def check_choice(name: str, value: object, choices: Collection[T]) -> T:
    for choice in choices:
        if isinstance(value, type(choice)) and value == choice:
            return choice
    listed = ", ".join(map(repr, choices))
    raise refusal(name, f"one of {listed}" if len(choices) > 1 else listed, value)
