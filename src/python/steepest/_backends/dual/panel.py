"""The definition of a panel: up to eight scores that visit the rows together."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from steepest._backends.dual import (
    LOGISTIC,
    PANEL_WIDTH,
    SQUARED,
    SQUARED_HINGE,
    DualProblem,
    DualState,
    Schedule,
)
from steepest._backends.dual.steps import losses_and_gaps
from steepest._backends.sparse import CsrArrays
from steepest._backends.sparse.reference import PackedMatrix
from steepest._base.types import Block, Indices, Mask, Vector

# Parts are dealt the rows in runs of this many.
RUN_ROWS = 16
# A logistic dual of zero stands for this margin.
_MAX_MARGIN = 40.0


class Rows(NamedTuple):
    """A block has a column for each score. The last five arrays change."""

    loss: int
    lower: float
    upper: float
    intercept_step: float
    curvatures: Vector
    targets: Block
    costs: Block
    duals: Block
    margins: Block
    is_idle: Mask
    estimates: Vector  # of each score's gap, summed over a sweep
    progress: Vector  # a sweep's gain, and the largest move of a score in it


# Steps on the chosen rows, given whether the model moves, the slack, and its sums and intercepts.
TakeSteps: TypeAlias = Callable[[CsrArrays, Rows, Indices, bool, float, Block, Vector], None]


def panels_of(problem: DualProblem) -> list[range]:
    scores = range(len(problem.factors))
    width = 1 if problem.lower or problem.upper else PANEL_WIDTH
    return [scores[first : first + width] for first in scores[::width]]


def _rows_of(problem: DualProblem, scores: range, given: Block | None) -> Rows:
    targets = np.tile(problem.targets[:, None], len(scores))
    for c, score in enumerate(scores):
        first, last = problem.positive_starts[score : score + 2]
        targets[problem.positive_rows[first:last], c] = 1
    costs = problem.costs[:, None] * np.where(targets > 0, problem.factors[scores], 1)
    duals = np.zeros_like(costs) if given is None else np.where(costs > 0, given[:, scores], 0)
    if problem.loss != SQUARED:
        limits = np.inf if problem.loss == SQUARED_HINGE else costs
        duals = targets * np.clip(targets * duals, 0, limits)
    margins = np.full_like(costs, _MAX_MARGIN)
    if problem.loss == LOGISTIC:
        used = duals != 0
        with np.errstate(divide="ignore", over="ignore"):
            odds = costs[used] / np.abs(duals[used]) - 1
            margins[used] = np.log(odds).clip(-_MAX_MARGIN, _MAX_MARGIN)
    return Rows(
        problem.loss,
        float(problem.lower),
        float(problem.upper),
        float(problem.intercept_step),
        problem.curvatures,
        targets,
        costs,
        np.ascontiguousarray(duals),
        margins,
        np.zeros(len(costs), bool),
        np.zeros(len(scores)),
        np.zeros(2),
    )


class Panel:
    def __init__(
        self,
        A: PackedMatrix,
        problem: DualProblem,
        schedule: Schedule,
        state: DualState,
        scores: range,
        take_steps: TakeSteps,
    ) -> None:
        self.A, self.problem, self.schedule, self._state = A, problem, schedule, state
        self._scores, self.take_steps = scores, take_steps
        self.rows = _rows_of(problem, scores, state.duals)
        self.sums: Block = A.multiply_transposed(self.rows.duals)
        self.intercepts = state.intercepts[scores]
        self.weighted = np.flatnonzero(problem.costs > 0)

    def store(self) -> None:
        used = np.unique(self.A.indices)
        self._state.sums[np.ix_(np.array(self._scores), used)] = self.sums[used].T
        self._state.intercepts[self._scores] = self.intercepts
        if self._state.duals is not None:
            self._state.duals[:, self._scores] = self.rows.duals

    def intercept_pulls(self) -> Vector:
        """At the minimum the duals sum to the slope of the intercept's penalty: these are zero."""
        return self.rows.duals.sum(axis=0) - self.problem.intercept_penalty * self.intercepts

    def clear_tallies(self) -> None:
        for tally in (self.rows.is_idle, self.rows.estimates, self.rows.progress):
            tally.fill(0)

    def relative_estimate(self) -> float:
        """Return the largest ratio of a score's estimated gap to a guess at its objective."""
        # At the minimum a squared loss makes the objective half the size.
        factor = 2 if self.rows.loss == LOGISTIC else 0.5
        sizes = np.abs(np.sum(self.rows.duals * self.rows.targets, axis=0))
        return largest_ratio(self.rows.estimates, factor * sizes)

    def _balanced_duals(self) -> Block:
        """Shrink the duals of one sign, until all sum to the slope of the intercept's penalty."""
        duals = self.rows.duals
        if not self.rows.intercept_step:
            return duals
        excess = duals.sum(axis=0) - self.problem.intercept_penalty * self.intercepts
        larger = np.sign(duals) * np.sign(excess) > 0
        totals = np.sum(duals * larger, axis=0)
        scales = np.maximum(1 - excess / np.where(totals != 0, totals, 1), 0)
        return np.where(larger, duals * scales, duals)

    def measure(self) -> tuple[Vector, Vector]:
        """Return each score's duality gap and its objective."""
        rows, penalty = self.rows, self.problem.intercept_penalty
        weights = self.sums - self.sums.clip(rows.lower, rows.upper)
        scores = self.A.multiply(weights) + self.intercepts
        duals = self._balanced_duals()
        losses, gaps = losses_and_gaps(rows.loss, rows.targets, rows.costs, scores, duals)
        implied = self.A.multiply_transposed(duals)
        absorbed = implied.clip(rows.lower, rows.upper)
        linear = rows.upper * np.abs(weights)
        drifts = (weights - (implied - absorbed)) ** 2 / 2 + (linear - weights * absorbed)
        objective = losses.sum(axis=0) + np.sum(weights**2 / 2 + linear, axis=0)
        gap = gaps.sum(axis=0) + drifts.sum(axis=0)
        if penalty:
            objective += penalty * self.intercepts**2 / 2
            gap += (duals.sum(axis=0) - penalty * self.intercepts) ** 2 / penalty / 2
        return gap, objective


def largest_ratio(gaps: Vector, objectives: Vector) -> float:
    return float(np.divide(gaps, objectives, out=np.zeros_like(gaps), where=gaps != 0).max())
