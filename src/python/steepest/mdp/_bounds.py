"""Bounds on the optimal values that hold in floating-point arithmetic."""

import math
from typing import NamedTuple

import numpy as np

from steepest._backends import bellman
from steepest._backends.bellman import Backup
from steepest._backends.bellman.model import Model, owners, reduce_segments
from steepest._base.types import Vector

UNIT = 2.0**-53  # the most relative error of one rounding
SLACK = 1.01  # covers the products of roundings, which a first-order bound leaves out
_FINE_UNIT = float(np.finfo(np.longdouble).eps) / 2
_UNDERFLOW = 1e-300  # more than all that a sweep can lose below the smallest normal number
_CHUNK = 2**18  # pairs or rows


class Precision(NamedTuple):
    """What the bounds need to know of a model's numbers."""

    least_sum: float  # of a row, or 0 if a state is terminal
    most_sum: float
    longest: int  # entries of a row
    # A stored reward r is within relative * |r| + absolute of the true one.
    relative: float = 0.0
    absolute: float = 0.0

    def rounding(self, magnitude: float) -> float:
        """Bound the error of a backup's values and changes, given the largest value.

        An action value q is off by at most (longest + 1) roundings of the magnitude, and one of q.
        A reward is no larger than |q| plus the magnitude. So the error grows with |q| too slowly
        for a hopeless action to matter, however large its penalty.
        """
        share = SLACK * ((self.longest + 4) * UNIT + 2 * self.relative)
        return share * magnitude + self.absolute + _UNDERFLOW


class Estimate(NamedTuple):
    shift: float  # to add to the backup's values
    distance: float  # the error bound then, or the residual if the discount is 1
    floor: float  # what rounding alone would make it


def estimate(discount: float, precision: Precision, step: Backup) -> Estimate:
    """Apply MacQueen's bounds, for rows whose sums need not be exactly 1.

    If a backup changes every value by c or less, the next changes them by c times the discount
    and a row's sum, or less, and so on. The optimum is within the sum of that series.
    """
    rounding = precision.rounding(step.magnitude)
    if discount == 1:
        return Estimate(0.0, max(step.most_change, -step.least_change) + rounding, rounding)
    # 1 - discount is exact or nearly so, where 1 - discount * sum would lose most of its digits.
    least_sum = precision.least_sum - 2 * UNIT
    most_sum = precision.most_sum + 2 * UNIT
    widest_gap = (1 - discount) + discount * (1 - least_sum)
    narrowest_gap = (1 - discount) + discount * (1 - most_sum)
    if narrowest_gap < (1 - discount) / 2:
        return Estimate(0.0, math.inf, math.inf)
    least_series = discount * least_sum / widest_gap
    most_series = discount * most_sum / narrowest_gap
    most_change = step.most_change + rounding
    least_change = step.least_change - rounding
    upper = max(most_change * least_series, most_change * most_series) + rounding
    lower = min(least_change * least_series, least_change * most_series) - rounding
    # Values that may be exact stay as they are.
    shift = 0.0 if lower <= 0 <= upper else (upper + lower) / 2
    own_rounding = 16 * UNIT * max(upper, -lower)
    if shift != 0:
        own_rounding += UNIT * step.magnitude
    floor = rounding * (most_series + 1)
    if precision.least_sum > 0:
        floor += abs(shift) * (most_series - least_series) / max(most_series, 1) / 2
    return Estimate(shift, max(upper - shift, shift - lower) + own_rounding, floor + own_rounding)


def shifted(model: Model, values: Vector, shift: float) -> Vector:
    if shift == 0:
        return values
    moved = values + shift
    moved[model.terminal] = 0
    return moved


def recentred(model: Model, precision: Precision, values: Vector) -> tuple[Model, Precision]:
    """Return the model whose optimal values are this one's less ``values``.

    Its rewards are the advantages, r + discount * P values - values, in extended precision. Its
    values are small, and so are the roundings of a sweep on them.
    """
    fine = values.astype(np.longdouble)
    state = owners(model.first_pair)
    expected = np.empty(model.n_rows, np.longdouble)
    for start in range(0, model.n_rows, _CHUNK):
        offsets = model.first_entry[start : start + _CHUNK + 1]
        entries = slice(offsets[0], offsets[-1])
        terms = model.probabilities[entries] * fine[model.successors[entries]]
        expected[start : start + _CHUNK] = reduce_segments(np.add, terms, offsets - offsets[0], 0)
    rewards = np.empty(len(model.rewards))
    for start in range(0, len(rewards), _CHUNK):
        pairs = np.arange(start, min(start + _CHUNK, len(rewards)))
        ahead = model.discount * expected[model.rows_of(pairs)]
        rewards[pairs] = model.rewards[pairs] + (ahead - fine[state[pairs]])
    magnitude = float(np.abs(values).max())
    largest = min(float(np.abs(model.rewards).max(initial=0)), 2.01 * magnitude)
    error = SLACK * (precision.longest + 4) * _FINE_UNIT * magnitude + precision.relative * largest
    return model._replace(rewards=rewards), precision._replace(
        relative=precision.relative + 2 * UNIT, absolute=precision.absolute + error
    )


def precision_of(model: Model) -> Precision:
    sums = bellman.action_values(
        model._replace(rewards=np.zeros_like(model.rewards), discount=1.0), np.ones(model.n_states)
    )
    longest = int(np.diff(model.first_entry).max(initial=0))
    least = 0.0 if model.terminal.any() else float(sums.min()) - longest * UNIT
    return Precision(least, float(sums.max(initial=1)) + longest * UNIT, longest)
