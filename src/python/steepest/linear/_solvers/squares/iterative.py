"""Least squares by conjugate gradients, in the three forms that suit different problems.

With the columns scaled, the steps are few whatever the columns' units. But they leave the space of
the rows, and only the penalty brings them back, which a tiny one cannot. Plain steps stay in that
space, and so head for the least norm. Steps on the dual problem stay there too, and their number
on a wide matrix hardly depends on the penalty or the weights. One form starts, and if it is slow
the others take turns with it.
"""

import itertools
from collections.abc import Generator

import numpy as np

from steepest._backends.random import random_uniform
from steepest._backends.vectors import column_dots, combine, multiply
from steepest._base.monitor import Monitor
from steepest._base.types import Block, Mask, Vector
from steepest._linalg.conjugate import ConjugateGradients, ratio
from steepest._linalg.vectors import norm
from steepest.linear._problem import EPS, Solution, require_finite_squares
from steepest.linear._solvers.squares.form import LeastSquares, RowSums
from steepest.linear._solvers.squares.heavy import row_preconditioner

# The steps that the likeliest form takes alone.
_HEAD_START = 300
# With the columns scaled, the coefficients' relative error must be within this many times tol.
_COEFFICIENT_SLACK = 10
# The dual form starts on a wide matrix whose rows' weighted squares are this many times alpha.
_STIFF = 30
# A column is scaled as if its spread were at least this share of its stored squares.
_LEAST_SPREAD = 1e-10

# Yields, after each step, which targets took it. Returns whether it has found the answer.
Steps = Generator[Mask, None, bool]


class _Task:
    """What the forms share. Each target is a column, and takes its own steps."""

    def __init__(self, problem: RowSums, alphas: Vector, tol: float) -> None:
        self.problem, self.alphas, self.tol = problem, alphas, tol
        source = problem.source
        centred, squares = (sums[:, None] for sums in problem.column_squares())
        require_finite_squares(squares)
        used = squares[squares > 0]
        # Beside a huge column, the dual form's sums over a row would lose all the others.
        self.suits_dual = source.n_rows < len(used) and EPS * used.max() < np.median(used)
        spreads = np.maximum(centred, _LEAST_SPREAD * squares)
        self.spreads = spreads[:, 0]
        # Scaling a column that is small beside alpha would only spread the eigenvalues near alpha.
        with np.errstate(divide="ignore", over="ignore"):
            self.inverse_diagonal = 1 / (spreads + 4 * alphas)
        self.inverse_diagonal[np.isinf(self.inverse_diagonal)] = 0
        # The rounding of its mean is all that centring leaves of a constant column.
        is_constant = np.sqrt(centred[:, 0] / source.total) <= 4 * EPS * np.abs(source.means)
        self.inverse_diagonal[is_constant] = 0
        self.at_zero = problem.residual_sums(None)
        self.first_objective = self.at_zero[1]
        # Rounding leaves each element of the gradient wrong by about EPS |column| |targets|.
        self.column_errors = 16 * EPS * np.sqrt(squares)
        floors = (self.column_errors**2 * self.inverse_diagonal).sum(axis=0)
        self.floor = floors * self.first_objective

    def allowed_gap(self, objective: Vector) -> Vector:
        return self.tol**2 * np.maximum(objective, 64 * EPS * self.first_objective)

    def allowed_error(self, solution: Block) -> Vector:
        """Return the squared distance from the true coefficients that is near enough."""
        share = max(_COEFFICIENT_SLACK * self.tol, np.sqrt(EPS))
        return share**2 * column_dots(solution, solution)


class _Primal:
    """Solves ``(B'B + alpha I) w = B' targets``, with the columns' ``scaling`` if there is one."""

    def __init__(self, task: _Task, scaling: Block | None) -> None:
        self._task, self._scaling = task, scaling
        self.solution = np.zeros((task.problem.n_columns, len(task.alphas)))
        self._descent, self._objective = task.at_zero
        self.has_best_fit = False

    def measure(self) -> tuple[Vector, Vector]:
        """Return the objective and the gap, free of accumulated rounding."""
        task = self._task
        if not self.has_best_fit:
            self._refresh()
        # Rounding alone gives a huge column a slope. A change in its last digits would remove it.
        errors = task.column_errors * np.sqrt(task.first_objective)
        slopes = np.maximum(np.abs(self._descent) - errors, 0)
        gaps = ratio(column_dots(slopes, slopes), task.alphas, task.alphas > 0)
        return self._objective, np.where(task.alphas > 0, np.minimum(gaps, self._objective), np.inf)

    def _refresh(self) -> None:
        """Compute minus half the gradient, and the objective."""
        alphas = self._task.alphas
        descent, squares = self._task.problem.residual_sums(self.solution)
        self._descent = descent - alphas * self.solution
        self._objective = squares + alphas * column_dots(self.solution, self.solution)

    def steps(self) -> Steps:
        while (yield from self._descend()):
            self._refresh()
        self.has_best_fit = True
        return self._scaling is None or self._is_pinned()

    def _is_pinned(self) -> bool:
        """Say whether the penalty vouches for each coefficient that is large enough to matter."""
        with np.errstate(all="ignore"):
            errors = np.abs(self._descent) / self._task.alphas
        errors[:, self._task.alphas == 0] = np.inf
        errors = np.minimum(errors, np.abs(self.solution))
        return bool(np.all(column_dots(errors, errors) <= self._task.allowed_error(self.solution)))

    def _unfinished(self, squares: Vector, scaled_squares: Vector, objective: Vector) -> Mask:
        """Compare the gradient's squared norm, plain and scaled, with the tolerance."""
        task, alphas = self._task, self._task.alphas
        allowed = task.allowed_gap(objective)
        proven = squares <= alphas * allowed
        if self._scaling is not None and proven.any():
            proven &= squares <= alphas * (alphas * task.allowed_error(self.solution))
        close = np.where(alphas > 0, proven, scaled_squares <= allowed)
        return ~close & (scaled_squares > task.floor)

    def _descend(self) -> Steps:
        """Step until the recurrences claim convergence. Return whether there was a step to take."""
        task, objective, scaling = self._task, self._objective, self._scaling
        precondition = None if scaling is None else lambda descent: multiply(descent, scaling)
        run = ConjugateGradients(self._product, self._descent, precondition, start=self.solution)
        while True:
            descent = run.residual
            if scaling is None:
                squares = run.size
                scaled_squares = column_dots(descent, multiply(descent, task.inverse_diagonal))
            else:
                squares = column_dots(descent, descent)
                scaled_squares = run.size
            active = self._unfinished(squares, scaled_squares, objective)
            if not active.any():
                return run.n_steps > 0
            run.step(active)
            objective = objective - run.length * run.previous_size
            yield active

    def _product(self, direction: Block) -> Block:
        image = self._task.problem.normal_product(direction)
        return combine(image, 1.0, direction, self._task.alphas, out=image)


class _Dual:
    """Solves ``(BB' + alpha I) a = targets`` with a preconditioner. The solution is B'a.

    The square of this system's residual is the duality gap.
    """

    has_best_fit = False

    def __init__(self, task: _Task, problem: LeastSquares, row_squares: Block) -> None:
        self._task = task
        self._problem = problem
        self._row_squares = row_squares
        self._duals = np.zeros((problem.n_rows, len(task.alphas)))

    def measure(self) -> tuple[Vector, Vector]:
        """Return the objective and the gap, free of accumulated rounding."""
        problem, alphas = self._problem, self._task.alphas
        self.solution = problem.multiply_transposed(self._duals)
        errors = problem.targets - problem.multiply(self.solution)
        residuals = errors - alphas * self._duals
        objective = column_dots(errors, errors) + alphas * column_dots(self.solution, self.solution)
        return objective, column_dots(residuals, residuals)

    def _allowed(self, objective: Vector) -> Vector:
        return np.maximum(self._task.allowed_gap(objective), EPS**1.5 * self._task.first_objective)

    def _product(self, direction: Block) -> Block:
        image = self._problem.multiply(self._problem.multiply_transposed(direction))
        return combine(image, 1.0, direction, self._task.alphas, out=image)

    def steps(self) -> Steps:
        problem, alphas, duals = self._problem, self._task.alphas, self._duals
        precondition = row_preconditioner(problem, self._row_squares, self._task.spreads, alphas)
        run = ConjugateGradients(self._product, problem.targets, precondition, start=duals)
        residuals = run.residual
        while True:
            gaps = column_dots(residuals, residuals)
            objective: Vector = gaps + alphas * column_dots(duals, problem.targets + residuals)
            # With half the allowance here, rounding seldom fails the last check.
            active = gaps > self._allowed(objective) / 2
            # Equal rows with different targets, and next to no penalty, leave no dual solution.
            if not active.any() or np.any(EPS * gaps > self._task.first_objective):
                objective, gaps = self.measure()
                return bool(np.all(gaps <= self._allowed(objective)))
            run.step(active)
            yield active


def _scaled_steps(task: _Task, run: _Primal) -> Steps:
    """If the penalty cannot vouch for the answer, a second scaling shows whether it is unique."""
    if (yield from run.steps()):
        return True
    factors = 1 + random_uniform(0, 0, task.problem.n_columns)[:, None]
    other = _Primal(task, task.inverse_diagonal * factors)
    yield from other.steps()
    difference = other.solution - run.solution
    # The two scalings differ by about a fifth, and so do their errors.
    return bool(
        np.all(25 * column_dots(difference, difference) <= task.allowed_error(run.solution))
    )


def _forms(task: _Task) -> list[tuple[_Primal | _Dual, Steps]]:
    """Return each form that applies and its steps, the likeliest to finish first."""
    problem = task.problem
    scaled, plain = _Primal(task, task.inverse_diagonal), _Primal(task, None)
    forms: list[tuple[_Primal | _Dual, Steps]] = [
        (scaled, _scaled_steps(task, scaled)),
        (plain, plain.steps()),
    ]
    if not task.alphas.all():
        forms.reverse()
    if task.suits_dual and isinstance(problem, LeastSquares):
        row_squares = (problem.weights * problem.matrix.row_squares())[:, None]
        dual = _Dual(task, problem, row_squares)
        stiff = norm(row_squares) > _STIFF * task.alphas.min() * np.sqrt(problem.n_rows)
        forms.insert(0 if stiff else len(forms), (dual, dual.steps()))
    return forms


def solve_iteratively(
    problem: RowSums, alphas: Vector, tol: float, max_iter: int, monitor: Monitor
) -> Solution:
    """Stop when the objective is provably within ``tol**2`` of its minimum, relatively.

    With no penalty there is no such proof, and the test is that the cosines between the residual
    and the columns have norm ``tol``.
    """
    forms = _forms(_Task(problem, alphas, tol))
    running, n_iter = list(forms), np.zeros(len(alphas), np.int64)
    for count in itertools.count():
        place = 0 if count < _HEAD_START else count % len(running)
        run, steps = running[place]
        try:
            n_iter += next(steps)
        except StopIteration as end:
            if end.value:
                found = problem.source.solution(run.solution)
                return found.judged("sparse_cg", run.measure()[1], n_iter)
            del running[place]
        if n_iter.max() >= max_iter:
            break
        monitor.advance()
    measured = [(*run.measure(), run) for run, _ in forms]
    _, gaps, run = min(measured, key=lambda own: (not own[2].has_best_fit, own[0].sum()))
    found = problem.source.solution(run.solution).judged("sparse_cg", gaps, n_iter, converged=False)
    if run.has_best_fit:
        return found._replace(shortfall="found a best fit, but not the one of least norm,")
    return found
