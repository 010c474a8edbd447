"""The definition of the metric in which batches of rows step.

Rows that step at once repeat each other's work in the directions that they share: the frequent
columns, and above all the mean row. So a change of the sums moves the model only by its product
with ``diag(scales) - axis axis'``, which shrinks those directions. The intercept is the last
column here, with a value of one in every row.

A direction's *load* is how many times over a whole batch would mend an error in it.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from steepest._backends.dual import LOGISTIC
from steepest._backends.dual.panel import Panel
from steepest._base.types import Csr, Vector

# The most load that the metric leaves to a column, and to the mean row.
_COLUMN_LOAD, _MEAN_LOAD = 0.8, 0.6
# A typical second derivative of the logistic loss.
_LOGISTIC_BEND = 1 / 8
_REFINEMENTS = 4


class Metric(NamedTuple):
    scales: Vector
    axis: Vector
    means: Vector  # of the hot columns and the intercept's, and zero for the rest


def with_ones(panel: Panel) -> Csr:
    """Return the matrix with the intercept's column."""
    A = panel.A
    X = sp.csr_array((A.data.astype(np.float64), A.indices, A.indptr), (A.n_rows, len(panel.sums)))
    return sp.csr_array(sp.hstack([X, sp.csr_array(np.ones((A.n_rows, 1)))]))


def metric_of(panel: Panel, X: Csr) -> Metric:
    """Estimate the loads from one batch of evenly spaced rows. X is from `with_ones`."""
    problem, schedule, weighted = panel.problem, panel.schedule, panel.weighted
    n_sampled = min(schedule.batch_rows, len(weighted))
    rows = weighted[np.arange(n_sampled) * len(weighted) // n_sampled]
    counts = np.bincount(panel.A.indices, minlength=len(panel.sums))
    is_hot = np.zeros(X.shape[1], bool)
    is_hot[np.argsort(-counts, kind="stable")[: schedule.n_hot]] = True
    # How far a step moves a row's dual, for each unit of error in its score.
    bends = problem.costs[rows] * (_LOGISTIC_BEND if problem.loss == LOGISTIC else 1)
    responses = bends / (1 + bends * problem.curvatures[rows])
    loads = is_hot * (X[rows].power(2).T @ responses)
    # The metric shortens the rows, which then respond more.
    growth, curvature = 1.0, float(responses @ problem.curvatures[rows])
    for _ in range(_REFINEMENTS):
        scales = 1 / (1 + growth * loads / _COLUMN_LOAD)
        growth = 1 / (1 - min(float((1 - scales) @ loads), curvature) / (n_sampled + 1))
    scales[-1] = problem.intercept_step
    means = is_hot * (X[rows].T @ responses) / responses.sum()
    means[-1] = 1
    mean_square = float(scales @ means**2)
    load = growth * float(responses.sum()) * mean_square
    factor = math.sqrt((1 - _MEAN_LOAD / load) / mean_square) if load > _MEAN_LOAD else 0
    return Metric(scales, factor * scales * means, means)
