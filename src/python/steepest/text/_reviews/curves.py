"""Fits the curves from margins to probabilities, by the greatest posterior.

``margins`` and ``truth`` have a row for each text, which counts ``counts`` times, and a column for
each output. A fit returns a calibration, and the shift that each margin takes before it. Normal
priors on the shifts and on the logarithms of the slopes decide where texts are few, and keep every
curve rising.
"""

import math
from collections.abc import Callable

import numpy as np

from steepest._backends.labels import logistic_curve_loss, softmax_curve_loss
from steepest._base.types import Block, Vector, contiguous
from steepest._predictor.calibration import KNEE, Calibration
from steepest.text._reviews.minimize import minimize_within

# The usual values, and the spreads of their logarithms.
_LOGISTIC_SLOPE, _SOFTMAX_SLOPE, _SLOPE_SPREAD = 3.0, 6.0, 0.7
_BEND, _BEND_SPREAD = 0.5, 0.4
_OWN_SLOPE_SPREAD = 0.25  # of one label's slope about that of all
_MOST_SPREADS = 7  # between a logarithm and its usual value
# The fit stops at a step that gains less than this share of the loss.
_TOL, _MAX_STEPS = 5e-5, 100


def fit_logistic(
    margins: Block, truth: Block, counts: Vector, shift_spread: float
) -> tuple[Calibration, Vector]:
    """Give each output a logistic curve of its own."""
    n_outputs = margins.shape[1]
    margins, truth = contiguous(margins, np.float64), contiguous(truth, np.float64)

    def unpack(point: Vector) -> tuple[Calibration, Vector]:
        shared, own, shifts = np.split(point, [1, 1 + n_outputs])
        return Calibration(_LOGISTIC_SLOPE * np.exp(shared + own), np.zeros(n_outputs)), shifts

    def log_loss(point: Vector) -> tuple[float, Vector]:
        calibration, shifts = unpack(point)
        sums = logistic_curve_loss(margins, truth, counts, shifts, calibration.slopes)
        return sums[0], np.r_[sums[1 : 1 + n_outputs].sum(), sums[1:]]

    sizes = np.einsum("i,ik->k", counts, truth)
    spreads = np.repeat([_SLOPE_SPREAD, _OWN_SLOPE_SPREAD, shift_spread], [1, n_outputs, n_outputs])
    curvatures = np.r_[sizes.sum(), sizes, _LOGISTIC_SLOPE * sizes]
    return unpack(_most_probable(log_loss, spreads, curvatures, n_outputs))


def fit_softmax(
    margins: Block, truth: Block, counts: Vector, shift_spread: float
) -> tuple[Calibration, Vector]:
    """Give the outputs one bent line, whose values are the logits of a softmax."""
    n_outputs = margins.shape[1]
    margins, truth = contiguous(margins, np.float64), contiguous(truth, np.float64)

    def unpack(point: Vector) -> tuple[Calibration, Vector]:
        slopes = np.full(n_outputs, _SOFTMAX_SLOPE * math.exp(point[0]))
        return Calibration(slopes, np.zeros(n_outputs), _BEND * math.exp(point[1])), point[2:]

    def log_loss(point: Vector) -> tuple[float, Vector]:
        calibration, shifts = unpack(point)
        slope, bend = calibration.slopes[0], calibration.bend
        # Measured from the knee, which moves all of a text's logits alike.
        sums = softmax_curve_loss(margins, truth, counts, shifts - KNEE, slope, bend)
        return sums[0], sums[1:]

    sizes = np.einsum("i,ik->k", counts, truth)
    spreads = np.r_[_SLOPE_SPREAD, _BEND_SPREAD, np.full(n_outputs, shift_spread)]
    curvatures = np.r_[sizes.sum() / 2, sizes.sum() / 4, _SOFTMAX_SLOPE * sizes]
    return unpack(_most_probable(log_loss, spreads, curvatures, n_outputs))


def _most_probable(
    log_loss: Callable[[Vector], tuple[float, Vector]],
    spreads: Vector,
    curvatures: Vector,
    n_shifts: int,
) -> Vector:
    """Minimise the loss plus the priors, about zero, of a point whose last entries are shifts.

    ``curvatures`` guesses the loss's second derivatives, which only speeds the search.
    """
    units = 1 / np.sqrt(curvatures + 1 / spreads**2)

    def objective(scaled: Vector) -> tuple[float, Vector]:
        point = scaled * units
        loss, gradient = log_loss(point)
        return loss + np.square(point / spreads).sum() / 2, (gradient + point / spreads**2) * units

    limits = _MOST_SPREADS * spreads / units
    limits[-n_shifts:] = math.inf
    return minimize_within(objective, limits, _TOL, _MAX_STEPS) * units
