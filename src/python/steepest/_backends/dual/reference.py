"""The definition of dual coordinate descent.

For each score, the problem is to minimise

    |w|^2 / 2 + upper |w|_1 + intercept_penalty b^2 / 2 + sum_i cost_i loss(x_i . w + b, target_i).

At the minimum, ``dual_i`` is ``-cost_i`` times the slope of row i's loss, and ``w`` is the sums
``sum_i dual_i x_i``, less the nearest point from ``lower`` to ``upper``. A step makes that true of
one row. All the arithmetic here is in float64.
"""

import math

import numpy as np

from steepest._backends.dual import LOGISTIC, DualProblem, DualState, Schedule
from steepest._backends.dual.batches import Batches
from steepest._backends.dual.panel import Panel, Rows, TakeSteps, largest_ratio, panels_of
from steepest._backends.dual.replicas import Replicas
from steepest._backends.dual.steps import logistic_step, quadratic_step
from steepest._backends.sparse import CsrArrays
from steepest._backends.sparse.reference import PackedMatrix
from steepest._base.types import Block, Indices, Vector

# A row goes idle if all its scores lie beyond their bounds by this share of the last sweep's
# largest move. Idle rows wake when the estimate of the gap has fallen to this share, or after so
# many epochs.
_SLACK, _WAKE_FALL, _WAKE_EPOCHS = 0.02, 0.01, 5
# The estimate is made during a sweep, so the gap after it is smaller by about this factor.
_OPTIMISM = 2
# Between two measurements the estimate must fall to this share, or so many epochs must pass.
_LEAST_FALL, _MEASURE_EPOCHS = 0.9, 50


def take_steps(
    csr: CsrArrays,
    rows: Rows,
    chosen: Indices,
    moves_model: bool,
    slack: float,
    sums: Block,
    intercepts: Vector,
) -> None:
    indptr, indices, data = csr
    for i in chosen:
        columns, values = indices[indptr[i] : indptr[i + 1]], data[indptr[i] : indptr[i + 1]]
        weights = sums[columns] - sums[columns].clip(rows.lower, rows.upper)
        old, leeways = rows.duals[i].copy(), np.zeros(len(intercepts))
        for c, score in enumerate(values @ weights + intercepts):
            term = rows.targets[i, c], rows.costs[i, c], rows.curvatures[i], score, old[c]
            if rows.loss == LOGISTIC:
                dual, estimate, rows.margins[i, c] = logistic_step(*term, rows.margins[i, c])
            else:
                dual, estimate, leeways[c] = quadratic_step(rows.loss, *term)
            rows.duals[i, c] = dual
            rows.estimates[c] += estimate
            if change := dual - old[c]:
                rows.progress[0] += change**2 * (rows.curvatures[i] + 1 / rows.costs[i, c])
                rows.progress[1] = max(rows.progress[1], abs(change) * rows.curvatures[i])
        if moves_model:
            changes = rows.duals[i] - old
            sums[columns] += np.outer(values, changes)
            intercepts += rows.intercept_step * changes
        rows.is_idle[i] = leeways.min() > slack


class _Descent:
    """Decides when a panel's idle rows wake, when its gap is measured, and when it is done."""

    def __init__(self, panel: Panel, schedule: Schedule) -> None:
        self._panel, self._schedule = panel, schedule
        self._threshold = _OPTIMISM * schedule.goal
        self._slack = math.inf
        self._sweeps = Batches(panel) if schedule.batch_rows else Replicas(panel)
        self._n_steps = 0

    @property
    def _n_epochs(self) -> float:
        """An epoch is as many steps as there are rows with a cost."""
        return self._n_steps / len(self._panel.weighted)

    def run(self) -> tuple[Vector, Vector, int]:
        goal = self._schedule.goal
        while True:
            estimate = self._sweep_until_promising()
            gaps, objectives = self._panel.measure()
            ratio = largest_ratio(gaps, objectives)
            is_over = ratio <= goal or self._n_epochs >= self._schedule.max_epochs
            if not is_over and isinstance(self._sweeps, Batches) and self._sweeps.has_failed():
                self._sweeps.hand_over()
                self._sweeps = Replicas(self._panel)
                continue
            if is_over or math.isnan(ratio):
                return gaps, objectives, math.ceil(self._n_epochs)
            self._threshold = estimate * min(goal / ratio, _LEAST_FALL)

    def _sweep_until_promising(self) -> float:
        panel, sweeps = self._panel, self._sweeps
        end = min(self._n_epochs + _MEASURE_EPOCHS, self._schedule.max_epochs)
        estimate = wake_epoch = wake_estimate = 0.0
        while self._n_epochs < end:
            wakes = self._n_epochs >= wake_epoch or estimate <= wake_estimate
            if wakes := wakes or not sweeps.n_active_rows:
                sweeps.wake_rows()
            self._n_steps += sweeps.n_active_rows
            sweeps.sweep(self._slack)
            self._slack = _SLACK * float(panel.rows.progress[1])
            estimate = panel.relative_estimate()
            if not estimate > self._threshold or sweeps.has_failed():
                break
            if wakes:
                wake_epoch = self._n_epochs + _WAKE_EPOCHS
                wake_estimate = _WAKE_FALL * estimate
        return estimate


def dual_solve(
    A: PackedMatrix,
    problem: DualProblem,
    schedule: Schedule,
    state: DualState,
    steps: TakeSteps = take_steps,
) -> tuple[Vector, Vector, Indices]:
    """Descend from the duals and the intercepts. Return each score's gap, objective and epochs."""
    gaps, objectives = np.zeros((2, len(problem.factors)))
    n_epochs = np.zeros(len(gaps), np.int64)
    for scores in panels_of(problem):
        with np.errstate(all="ignore"):
            panel = Panel(A, problem, schedule, state, scores, steps)
            gaps[scores], objectives[scores], n_epochs[scores] = _Descent(panel, schedule).run()
            panel.store()
    return gaps, objectives, n_epochs
