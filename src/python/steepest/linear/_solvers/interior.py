"""An interior-point method for the two hinge losses on few columns, whatever their conditioning.

It minimises ``|w|^2 / 2 + costs . losses``, or the same with the losses squared, where
``margins + losses - 1 = slacks`` and neither ``losses`` nor ``slacks`` is negative, by Mehrotra's
predictor and corrector (1992).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from steepest._backends.gram import shifted_gram
from steepest._backends.squares import sparse_gram
from steepest._base.monitor import Monitor
from steepest._base.types import Block, Vector
from steepest._linalg.centred import CentredMatrix, DenseCentred, SparseCentred
from steepest._linalg.lapack import interruptible
from steepest._linalg.vectors import dot
from steepest.linear._losses.margin import Hinge, SquaredHinge
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._problem import Problem, Solution
from steepest.linear._solvers.base import Needs, Settings, Solver

# With so many columns a step is cheap, is affordable, or is refused.
FEW_COLUMNS, AFFORDABLE_COLUMNS, _MAX_COLUMNS = 200, 2000, 12_000
# It needs some twenty steps. With more than this many, rounding has stopped it.
_MAX_STEPS = 200
# A step goes this share of the way to the nearest bound.
_REACH = 0.995
# The normal matrix gains this share of its diagonal, so that rounding leaves it definite.
_JITTER = 1e-14


class _Point(NamedTuple):
    """Or a step. The last four are positive, and have an element for each row with a cost."""

    model: Vector  # the weights, and then the intercept
    slacks: Vector
    losses: Vector
    duals: Vector
    spares: Vector  # the objective's slopes by the losses, less the duals

    def plus(self, length: float, step: "_Point") -> "_Point":
        return _Point(*(own + length * change for own, change in zip(self, step, strict=True)))

    def longest(self, step: "_Point") -> float:
        """Return the longest step, up to one, that leaves nothing negative."""
        falls = (np.max(-change / own) for own, change in zip(self[1:], step[1:], strict=True))
        return 1 / max(1.0, *falls)

    def complementarity(self) -> float:
        total = dot(self.slacks, self.duals) + dot(self.losses, self.spares)
        return total / (2 * len(self.duals))


def _weighted_gram(matrix: CentredMatrix, roots: Vector) -> tuple[Block, Vector]:
    """Return ``A' diag(roots**2) A``, with its jitter, and ``A' roots**2``."""
    if not isinstance(matrix, SparseCentred):
        assert isinstance(matrix, DenseCentred)
        products = shifted_gram(matrix.X, matrix.means, roots)
        gram = products[:-1, :-1]
        return gram + np.diag(_JITTER * gram.diagonal()), products[-1, :-1]
    gram = sparse_gram(matrix.stored, roots, of_rows=False)
    gram += np.diag(_JITTER * gram.diagonal())
    sums, means = matrix.multiply_transposed(roots[:, None] ** 2)[:, 0], matrix.stored_means
    of_means = np.outer(means, sums + dot(roots, roots) * means / 2)
    return gram - of_means - of_means.T, sums


class _Margins:
    """The matrix Z whose rows are ``sign * (x, 1)``, for the rows with a cost."""

    def __init__(self, matrix: CentredMatrix, signs: Vector, costs: Vector, squared: bool) -> None:
        self.squared = squared
        self._matrix, self._used = matrix, np.flatnonzero(costs)
        self.signs, self.costs = signs[self._used], costs[self._used]
        self.has_intercept = matrix.is_centred
        self.penalised = np.append(np.ones(matrix.n_columns), 0)

    def multiply(self, model: Vector) -> Vector:
        return self.signs * (self._matrix.multiply(model[:-1, None])[self._used, 0] + model[-1])

    def multiply_transposed(self, factors: Vector) -> Vector:
        signed = np.zeros((self._matrix.n_rows, 1))
        signed[self._used, 0] = self.signs * factors
        sums = self._matrix.multiply_transposed(signed)[:, 0]
        return np.append(sums, signed.sum() * self.has_intercept)

    def normal_matrix(self, weights: Vector) -> Block:
        """Return the penalty's Hessian plus ``Z' diag(weights) Z``."""
        roots = np.zeros(self._matrix.n_rows)
        roots[self._used] = np.sqrt(weights)
        gram, sums = _weighted_gram(self._matrix, roots)
        normal = np.diag(self.penalised)
        normal[:-1, :-1] += gram
        normal[-1, :-1] = normal[:-1, -1] = sums * self.has_intercept
        normal[-1, -1] = (1 + _JITTER) * weights.sum() if self.has_intercept else 1
        return normal

    def measure(self, point: _Point) -> tuple[float, float]:
        """Return the objective and a duality gap."""
        weights = point.model[:-1]
        duals = point.duals if self.squared else np.minimum(point.duals, self.costs)
        if self.has_intercept:
            # A free intercept requires the duals of the two classes to have equal sums.
            is_positive = (self.signs > 0).astype(np.intp)
            totals = np.bincount(is_positive, duals, 2)
            duals = duals * (totals.min() / totals[is_positive])
        shortfalls = 1 - self.multiply(point.model)
        losses = np.maximum(shortfalls, 0)
        mismatch = weights - self.multiply_transposed(duals)[:-1]
        gap = dot(duals, losses - shortfalls)
        if self.squared:
            gap += dot(self.costs, (losses - duals / (2 * self.costs)) ** 2)
            losses = losses**2
        else:
            gap += dot(self.costs - duals, losses)
        objective = dot(weights, weights) / 2 + dot(self.costs, losses)
        return objective, gap + dot(mismatch, mismatch) / 2


def _advance(Z: _Margins, point: _Point) -> _Point:
    model, slacks, losses, duals, spares = point
    curvatures = 2 * Z.costs if Z.squared else 0.0
    resistances = spares + curvatures * losses
    weights = 1 / (slacks / duals + losses / resistances)
    factor = interruptible(cho_factor, Z.normal_matrix(weights), check_finite=False)
    shortfalls = 1 - Z.multiply(model)
    slopes = Z.penalised * model - Z.multiply_transposed(duals)

    def newton_step(slack_aims: Vector | float, loss_aims: Vector | float) -> _Point:
        """The aims are for ``slacks * duals`` and for ``losses * spares``."""
        pulls = loss_aims + curvatures * losses**2
        wanted = shortfalls + slack_aims / duals - pulls / resistances
        right = Z.multiply_transposed(weights * wanted) - slopes
        model_step = cho_solve(factor, right, check_finite=False)
        dual_step = weights * (wanted - Z.multiply(model_step))
        slack_step = (slack_aims - slacks * dual_step) / duals - slacks
        loss_step = (pulls + losses * dual_step) / resistances - losses
        return _Point(
            model_step, slack_step, loss_step, dual_step, curvatures * loss_step - dual_step
        )

    guess = newton_step(0.0, 0.0)
    present = point.complementarity()
    aim = present * (point.plus(point.longest(guess), guess).complementarity() / present) ** 3
    step = newton_step(aim - guess.slacks * guess.duals, aim - guess.losses * guess.spares)
    return point.plus(_REACH * point.longest(step), step)


def _solve_score(
    Z: _Margins, goal: float, max_iter: int, monitor: Monitor
) -> tuple[Vector, float, bool, int]:
    """Return the model of least gap, that gap, whether it meets the goal, and the steps taken."""
    model: Vector = np.zeros(len(Z.penalised))
    if Z.has_intercept and np.ptp(Z.signs) == 0:
        model[-1] = Z.signs[0]
        return model, 0.0, True, 0
    ones = np.ones(len(Z.costs))
    half_slopes = 2 * Z.costs if Z.squared else Z.costs / 2
    point = _Point(model, ones, 2 * ones, half_slopes, half_slopes)
    least_gap, n_iter = Z.costs.sum(), 0
    while n_iter < min(max_iter, _MAX_STEPS):
        try:
            point = _advance(Z, point)
        except (LinAlgError, ZeroDivisionError):
            break
        objective, gap = Z.measure(point)
        if not np.isfinite(gap):
            break
        n_iter += 1
        monitor.advance()
        if gap <= goal * objective:
            return point.model, gap, True, n_iter
        if gap < least_gap:
            model, least_gap = point.model, gap
    return model, least_gap, False, n_iter


class InteriorPoint(Solver):
    """It takes no start: one near the bounds would slow it."""

    name = "interior_point"
    needs = Needs(
        (Hinge, SquaredHinge),
        lambda own: isinstance(own, Elastic) and own.is_smooth and own.l2 > 1e-100,
    )

    def is_quick(self, problem: Problem, settings: Settings) -> bool:
        return isinstance(problem.loss, Hinge) and problem.matrix.n_columns <= FEW_COLUMNS

    def solve(
        self, problem: Problem, settings: Settings, start: Solution | None, monitor: Monitor
    ) -> Solution:
        matrix, signs, weights, loss, penalty = problem
        assert isinstance(penalty, Elastic)
        if matrix.n_columns > _MAX_COLUMNS:
            raise ValueError(
                f"solver={self.name!r} needs a dense square of side {matrix.n_columns:,}, and the "
                f"limit is {_MAX_COLUMNS:,}. Use solver='auto'."
            )
        goal = settings.gap_share(strongly_convex=True)
        with np.errstate(all="ignore"):
            costs = weights / penalty.l2
            if not np.isfinite(dot(costs[costs > 0], matrix.row_squares()[costs > 0])):
                raise ValueError("X holds values whose squares overflow. Rescale X.")
            each = (_Margins(matrix, own, costs, isinstance(loss, SquaredHinge)) for own in signs.T)
            found = [_solve_score(Z, goal, settings.max_iter, monitor) for Z in each]
        models, gaps, converged, steps = zip(*found, strict=True)
        coef, intercept, *_ = problem.solution_of(np.column_stack(models))
        gap = sum(gaps) * penalty.l2
        return Solution(coef, intercept, gap, all(converged), max(steps), self.name)
