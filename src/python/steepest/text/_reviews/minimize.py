"""Projected L-BFGS for the few numbers of a calibration.

SciPy's L-BFGS-B calls LAPACK, whose threads then spin for a tenth of a second on the cores that the
next fit needs.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from steepest._base.types import Vector
from steepest._linalg.vectors import dot

_MEMORY = 10  # steps
# Wolfe's conditions: a step gains this share of what the slope promises, and ends where at most
# this share of the slope is left.
_LEAST_GAIN, _MOST_SLOPE = 1e-4, 0.9
_STRETCH, _MOST_TRIALS = 4, 20

Objective: TypeAlias = Callable[[Vector], tuple[float, Vector]]  # gives a value and its gradient


class _Place(NamedTuple):
    point: Vector
    value: float
    gradient: Vector


class _Secant(NamedTuple):
    step: Vector
    change: Vector  # of the gradient
    curvature: float  # their dot product, which is positive


def minimize_within(objective: Objective, limits: Vector, tol: float, max_steps: int) -> Vector:
    """Descend from zero, with each entry within plus or minus its limit.

    The objective's second derivatives should be near 1. The descent stops at a step that gains
    less than ``tol`` times the value, or than ``tol`` if that is more.
    """
    origin = np.zeros(len(limits))
    here = _Place(origin, *objective(origin))
    secants: deque[_Secant] = deque(maxlen=_MEMORY)
    was_free = np.ones(len(limits), bool)
    for _ in range(max_steps):
        is_free = (np.abs(here.point) < limits) | (here.point * here.gradient > 0)
        if (is_free != was_free).any():
            secants.clear()
        direction = -_inverse_hessian_product(secants, here.gradient * is_free)
        there = _line_search(objective, here, direction, limits)
        if here.value - there.value <= tol * max(abs(here.value), 1):
            return there.point
        step, change = there.point - here.point, (there.gradient - here.gradient) * is_free
        if (curvature := dot(step, change)) > 0:
            secants.append(_Secant(step, change, curvature))
        here, was_free = there, is_free
    return here.point


def _line_search(objective: Objective, start: _Place, direction: Vector, limits: Vector) -> _Place:
    """Return a place that meets Wolfe's conditions, or else the farthest that gains enough."""
    best, length, too_short, too_long = start, 1.0, 0.0, math.inf
    for _ in range(_MOST_TRIALS):
        point = np.clip(start.point + length * direction, -limits, limits)
        trial, step = _Place(point, *objective(point)), point - start.point
        slope = dot(start.gradient, step)
        if not trial.value <= start.value + _LEAST_GAIN * min(slope, 0):
            too_long = length
        elif dot(trial.gradient, step) < _MOST_SLOPE * slope:
            best, too_short = trial, length
        else:
            return trial
        length = min(_STRETCH * length, too_short + (too_long - too_short) / _STRETCH)
    return best


def _inverse_hessian_product(secants: Sequence[_Secant], vector: Vector) -> Vector:
    """The two loops of L-BFGS."""
    shares = []
    for step, change, curvature in reversed(secants):
        shares.append(dot(step, vector) / curvature)
        vector = vector - shares[-1] * change
    if secants:
        vector = vector * (secants[-1].curvature / dot(secants[-1].change, secants[-1].change))
    for (step, change, curvature), share in zip(secants, reversed(shares), strict=True):
        vector = vector + (share - dot(change, vector) / curvature) * step
    return vector
