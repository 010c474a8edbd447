"""A bound on how far a model's objective is above the minimum, for any loss and penalty.

The dual point is the derivatives of the losses, shrunk until it is feasible. The gap is then a sum
of terms that are never negative: one for each row, and one for the penalty.
"""

import math
from collections.abc import Callable

import numpy as np

from steepest._base.types import AnyArray, Block
from steepest.linear._losses.base import Caution
from steepest.linear._penalties.base import Penalty
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._sums import Point, Sums

_LAST_DIGITS = 16 * float(np.finfo(np.float64).eps)


def gap_at(
    sums: Sums, point: Point, penalty: Penalty, correct: Callable[[Block], Block] | None = None
) -> float:
    """Return the gap, or if the penalty gives none the objective, which is never negative.

    ``correct`` may mend the slopes' rounding.
    """
    factors = sums.loss.balancing_factors(point.flows()) if sums.fit_intercept else None
    gradient = point.gradient if factors is None else point.shrunk_gradient(factors)
    slopes = gradient[:-1] if correct is None else correct(gradient[:-1])
    return _least_gap(point, penalty, slopes, factors)


def seems_within(point: Point, penalty: Penalty, allowed: float) -> bool:
    """Say whether the gap would be allowed if the intercepts were exactly right.

    It needs no product with X, and far from the minimum no pass over the rows.
    """
    limit = math.nextafter(allowed, math.inf)
    return _least_gap(point, penalty, point.gradient[:-1], None, limit) <= allowed


def _least_gap(
    point: Point, penalty: Penalty, slopes: Block, factors: AnyArray | None, limit: float = math.inf
) -> float:
    """Return the gap, or ``limit`` if that is less."""
    coef = point.model[:-1]
    least = min(point.loss + penalty.value(coef), limit)
    for shrink, share in penalty._gaps(coef, slopes):
        if share < least:
            unchanged = shrink == 1 and factors is None
            least = min(least, share + (0 if unchanged else point.loss_gap(factors, shrink)))
    return max(float(least), 0)


def without_rounding(sums: Sums, point: Point, penalty: Elastic) -> Callable[[Block], Block]:
    """Return a function that moves each slope towards its value at a minimum, by its rounding.

    That is how far a change in the last digits of X could move it. For a huge column, it alone
    would make the gap huge.
    """
    coef = point.model[:-1]
    # A row's squared derivative is at most about its loss times its safe curvature.
    squares = point.curvature(Caution(damping=1), float32=False).diagonal(shared=True)
    uncentred = squares[:-1] + squares[-1] * sums.means[:, None] ** 2
    value = point.loss + penalty.value(coef)
    errors = _LAST_DIGITS * np.sqrt(uncentred) * np.sqrt(value * max(sums.n_scores, 2))

    def correct(slopes: Block) -> Block:
        best = np.where(coef != 0, -penalty.l1 * np.sign(coef), -penalty.absorbed(-slopes))
        return (best - penalty.l2 * coef).clip(slopes - errors, slopes + errors)

    return correct
