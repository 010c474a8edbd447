"""Sets up the kernels of dual coordinate descent.

For each score they minimise ``|w|^2 / 2 + l1 |w|_1 + sum_i cost_i loss(x_i . w + b, target_i)``.
The number of epochs depends on the rows' stiffness, ``cost_i |x_i|^2``, and hardly on their number.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from steepest._backends import dual as kernels
from steepest._backends.dual import DualProblem, DualState, Schedule
from steepest._backends.sparse import Products
from steepest._base.types import Block, Floats, Vector
from steepest._linalg.vectors import dot
from steepest.linear._losses.base import Loss
from steepest.linear._losses.margin import Hinge, Logistic, SquaredHinge
from steepest.linear._losses.regression import Squared
from steepest.linear._solvers.dual.sharing import shared_among_threads
from steepest.linear._solvers.dual.targets import Targets


class _Form(NamedTuple):
    """A loss as the kernels know it."""

    code: int
    cost_factor: float  # the loss over the kernels' own
    bend: float  # a typical second derivative of the kernels' own


_FORMS: dict[type[Loss], _Form] = {
    Squared: _Form(kernels.SQUARED, 1, 1),
    Logistic: _Form(kernels.LOGISTIC, 1, 1 / 8),
    Hinge: _Form(kernels.HINGE, 1, 1),
    SquaredHinge: _Form(kernels.SQUARED_HINGE, 2, 1),
}

# Steps a little longer than exact ones converge sooner.
_OVERSHOOT = 0.9
# The intercept moves as would the weight of a constant column, whose penalty is centred, in each
# epoch, on its latest value. That column's square is this share of a row's, plus this much over
# the sum of the costs.
_INTERCEPT_SHARE, _INTERCEPT_FLOOR = 0.03, 8
# Float32 repays its copy of the values with this many entries. It is safe if the largest cost,
# target and squared row are within this factor of one.
_SINGLE_ENTRIES, _SINGLE_RANGE = 2**16, 1e8


class Descended(NamedTuple):
    coef: Floats  # a row for each score
    intercept: Vector
    gap: float  # a bound on the distance of the objectives' sum from its minimum
    converged: bool
    n_iter: int


class DualDescent:
    """The problems of one or many scores on the rows of A.

    ``shape`` is (rows, columns, entries). Each intercept ``b`` costs
    ``intercept_penalty * b^2 / 2``; with None there is none. ``row_squares``, the rows' squared
    lengths, saves a pass over A.
    """

    def __init__(
        self,
        A: Products,
        shape: tuple[int, int, int],
        targets: Targets,
        costs: Vector,
        loss: Loss,
        *,
        intercept_penalty: float | None = 0.0,
        l1: float = 0.0,
        positive: bool = False,
        row_squares: Vector | None = None,
    ) -> None:
        self._A, self.shape, self._targets = A, shape, targets
        form, step = _FORMS[type(loss)], 0.0
        squares = np.where(costs > 0, A.row_squares() if row_squares is None else row_squares, 0)
        with np.errstate(all="ignore"):
            costs = form.cost_factor * costs
            if intercept_penalty is not None:
                free_step = (
                    _INTERCEPT_SHARE * dot(costs, squares) + _INTERCEPT_FLOOR
                ) / costs.sum()
                step = 1 / (1 / free_step + intercept_penalty)
            curvatures = _OVERSHOOT * (squares + step)
            # The stiffest rows set the pace.
            self.stiffness = form.bend * float(np.sqrt(np.mean((costs * curvatures) ** 2)))
        sizes = np.array([costs.max(), squares.max(), np.abs(targets.values).max()])
        sizes = np.append(sizes, max(targets.factors.max(), 1))
        self._fits_single = sizes.min() > 1 / _SINGLE_RANGE and sizes.max() < _SINGLE_RANGE
        lower = -math.inf if positive else -l1
        self._problem = DualProblem(
            form.code, *targets, costs, curvatures, step, intercept_penalty or 0.0, lower, l1
        )

    def run(
        self,
        goal: float,
        max_iter: int,
        key: int,
        *,
        duals: Block | None = None,
        intercepts: Vector | None = None,
        dtype: DTypeLike = np.float64,
        exact: bool = True,
    ) -> Descended:
        """Stop when each score's duality gap is at most ``goal`` of its objective.

        ``duals``, of shape (rows, scores), is a start, and changes in place. So a second run, with
        other costs or with some set to zero, may begin where the first ended. Unless ``exact``,
        the gap may be measured in float32.
        """
        problem = self._problem
        _, n_columns, n_entries = self.shape
        single = bool(self._fits_single and n_entries >= _SINGLE_ENTRIES)
        schedule = Schedule(key, max_iter, goal=goal, single=single, exact=exact)
        schedule = shared_among_threads(schedule, problem, self.shape)
        coef = np.zeros((self._targets.n_scores, n_columns), dtype)
        intercepts = self._first_intercepts() if intercepts is None else intercepts.copy()
        state = DualState(coef, intercepts, duals)
        gaps, objectives, n_epochs = kernels.dual_solve(self._A, problem, schedule, state)
        if problem.lower or problem.upper:
            coef -= coef.clip(problem.lower, problem.upper)
        converged = bool(np.isfinite(objectives).all() and (gaps <= goal * objectives).all())
        # The last sweep may run past the limit by part of an epoch.
        n_iter = min(int(n_epochs.max()), max_iter)
        return Descended(coef, intercepts, float(gaps.sum()), converged, n_iter)

    def _first_intercepts(self) -> Vector:
        """Return the intercepts of models with no weights, for scores of one class."""
        problem, targets = self._problem, self._targets
        if not problem.intercept_step or (targets.values > 0).any():
            return np.zeros(targets.n_scores)
        listed = targets.positive_sums(problem.costs)
        positives = targets.factors * listed
        negatives = np.maximum(problem.costs.sum() - listed, 0)
        if problem.loss == kernels.LOGISTIC:
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.nan_to_num(np.log(positives / negatives)).clip(-1000, 1000)
        with np.errstate(all="ignore"):
            total = positives + negatives + problem.intercept_penalty
            return np.nan_to_num((positives - negatives) / total)
