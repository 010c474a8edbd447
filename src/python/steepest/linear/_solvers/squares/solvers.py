"""The least-squares methods, as the engine sees them."""

from abc import abstractmethod
from typing import TypeGuard

import numpy as np

from steepest._backends.vectors import column_dots
from steepest._base.monitor import Monitor
from steepest._base.types import Block, Vector, contiguous
from steepest._linalg.centred import SparseCentred
from steepest.linear._losses.regression import Squared
from steepest.linear._penalties.base import Penalty
from steepest.linear._penalties.by_score import RidgeByScore
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._problem import Problem, Solution
from steepest.linear._solvers.base import Needs, Settings, Solver
from steepest.linear._solvers.dual.descent import DualDescent
from steepest.linear._solvers.dual.targets import one_score
from steepest.linear._solvers.squares.active_set import solve_positive
from steepest.linear._solvers.squares.direct import solve_directly
from steepest.linear._solvers.squares.form import RowSums, Source, least_squares, scaled_targets
from steepest.linear._solvers.squares.iterative import solve_iteratively

# By the smaller side of X: a factorisation is cheaper than iterating, or at least affordable.
SMALL_SIDE = 200
AFFORDABLE_SIDE = 3000
# With few entries it is still cheaper at a somewhat larger side, unless the tolerance is coarse.
_MODEST_SIDE = 350
_FEW_ENTRIES = 2**17
_FINE_TOL = 1e-4
# Past this side, a sparse matrix is never factorised.
_LARGEST_SPARSE_SIDE = 12_000
# The most steps of an iterative method, where an affordable factorisation can take over.
STEPS_BEFORE_FACTORISING = 1000
# Conjugate gradients take steps as the root of rows times stiffness, and share them among targets.
# Coordinate descent takes epochs as the stiffness. So it wins with few targets and many rows.
_FEW_TARGETS = 2
_ROWS_PER_STIFFNESS = 3000
# On few rows its one native call also beats their many, up to this stiffness for all the targets.
_MILD_STIFFNESS = 2.5
# Their vectors are longest, and the rows least alike, with this many columns for each row.
_WIDE = 4
_MILD_STIFFNESS_IF_WIDE = 10


def _is_quadratic(penalty: Penalty) -> TypeGuard[Elastic | RidgeByScore]:
    return isinstance(penalty, RidgeByScore) or (isinstance(penalty, Elastic) and not penalty.l1)


_RIDGE = Needs((Squared,), lambda penalty: _is_quadratic(penalty) and not penalty.positive)
_POSITIVE_RIDGE = Needs((Squared,), lambda penalty: _is_quadratic(penalty) and penalty.positive)


def _alphas(problem: Problem) -> Vector:
    assert _is_quadratic(problem.penalty)
    return np.full(problem.n_scores, problem.penalty.l2, np.float64)


def _side(sums: RowSums) -> int:
    return min(sums.source.n_rows, sums.n_columns)


def _repays_iterating(problem: Problem, settings: Settings) -> bool:
    matrix = problem.matrix
    is_light = matrix.n_entries <= _FEW_ENTRIES and settings.tol <= _FINE_TOL
    return matrix.is_sparse and min(matrix.shape) > (_MODEST_SIDE if is_light else SMALL_SIDE)


def _most_stiffness(problem: Problem) -> float:
    """Return the stiffness up to which dual coordinate descent is the quickest."""
    n_rows, n_columns = problem.matrix.shape
    mild = _MILD_STIFFNESS_IF_WIDE if n_columns >= _WIDE * n_rows else _MILD_STIFFNESS
    return max(n_rows / _ROWS_PER_STIFFNESS, mild / problem.n_scores)


class SquaresSolver(Solver):
    """It takes no start: a factorisation has no use for one, and it would spoil the least norm."""

    def solve(
        self, problem: Problem, settings: Settings, start: Solution | None, monitor: Monitor
    ) -> Solution | None:
        squares = least_squares(problem.matrix, problem.targets, problem.weights)
        found = self.solve_sums(squares, _alphas(problem), settings, monitor)
        return None if found is None else squares.source.unscaled(found)

    @abstractmethod
    def solve_sums(
        self, sums: RowSums, alphas: Vector, settings: Settings, monitor: Monitor
    ) -> Solution | None:
        """As `solve`, for the scaled targets, each with its own alpha."""

    def _require_small_square(self, sums: RowSums) -> None:
        if sums.is_sparse and _side(sums) > _LARGEST_SPARSE_SIDE:
            raise ValueError(
                f"solver={self.name!r} needs a dense square of side {_side(sums):,}; for sparse X "
                f"the limit is {_LARGEST_SPARSE_SIDE:,}. Use solver='auto'."
            )


class SparseCg(SquaresSolver):
    name = "sparse_cg"
    needs = _RIDGE

    def is_quick(self, problem: Problem, settings: Settings) -> bool:
        return _repays_iterating(problem, settings)

    def solve_sums(
        self, sums: RowSums, alphas: Vector, settings: Settings, monitor: Monitor
    ) -> Solution | None:
        if not (settings.has_fallback and _side(sums) <= AFFORDABLE_SIDE):
            return solve_iteratively(sums, alphas, settings.tol, settings.max_iter, monitor)
        max_iter = min(settings.max_iter, STEPS_BEFORE_FACTORISING)
        found = solve_iteratively(sums, alphas, settings.tol, max_iter, monitor)
        return found if found.converged else None


class Cholesky(SquaresSolver):
    """It turns to the SVD where it would lose accuracy."""

    name = "cholesky"
    needs = _RIDGE

    def solve_sums(
        self, sums: RowSums, alphas: Vector, settings: Settings, monitor: Monitor
    ) -> Solution:
        self._require_small_square(sums)
        return solve_directly(sums.explicit(), alphas, try_cholesky=True)


class Svd(SquaresSolver):
    name = "svd"
    needs = _RIDGE

    def solve_sums(
        self, sums: RowSums, alphas: Vector, settings: Settings, monitor: Monitor
    ) -> Solution:
        self._require_small_square(sums)
        return solve_directly(sums.explicit(), alphas, try_cholesky=False)


class ActiveSet(SquaresSolver):
    name = "active_set"
    needs = _POSITIVE_RIDGE

    def is_quick(self, problem: Problem, settings: Settings) -> bool:
        # With no penalty, an iterative method could prove nothing.
        largest_side = SMALL_SIDE if _alphas(problem).all() else AFFORDABLE_SIDE
        return not problem.matrix.is_sparse or min(problem.matrix.shape) <= largest_side

    def solve_sums(
        self, sums: RowSums, alphas: Vector, settings: Settings, monitor: Monitor
    ) -> Solution:
        self._require_small_square(sums)
        return solve_positive(sums.explicit(), alphas, monitor)


class RidgeDualDescent(Solver):
    name = "dual_cd"
    needs = _RIDGE

    def is_quick(self, problem: Problem, settings: Settings) -> bool:
        return (
            problem.matrix.is_sparse
            and min(problem.matrix.shape) > SMALL_SIDE
            and problem.n_scores <= _FEW_TARGETS
            and _alphas(problem).min() >= 1e-100
            and settings.tol >= 1e-7
        )

    def solve(
        self, problem: Problem, settings: Settings, start: Solution | None, monitor: Monitor
    ) -> Solution | None:
        matrix, alphas = problem.matrix, _alphas(problem)
        if not (isinstance(matrix, SparseCentred) and alphas.all()):
            return None
        y, source = scaled_targets(matrix, problem.targets, problem.weights, matrix.origin)
        found = []
        centred_targets = np.ascontiguousarray((y - source.y_means).T)
        for targets, alpha in zip(centred_targets, alphas, strict=True):
            descent = DualDescent(
                matrix.packed,
                (*matrix.shape, matrix.n_entries),
                one_score(targets),
                problem.weights / alpha,
                problem.loss,
                intercept_penalty=0.0 if problem.fit_intercept else None,
            )
            if not descent.stiffness < _most_stiffness(problem):
                return None
            max_iter = min(settings.max_iter, int(50 + 30 * descent.stiffness))
            found.append(descent.run(settings.tol**2, max_iter, settings.key))
            monitor.advance(found[-1].n_iter)
            if not found[-1].converged:
                return None
        coef, _, gaps, _, steps = map(np.array, zip(*found, strict=True))
        solution = _with_intercepts(coef[:, 0].T, matrix, problem.weights, source)
        return source.unscaled(solution.judged(self.name, 2 * alphas * gaps, steps))


@np.errstate(over="ignore", invalid="ignore")
def _with_intercepts(
    vectors: Block, matrix: SparseCentred, weights: Vector, source: Source
) -> Solution:
    """The means of the scores stand for those of X, which threads would need a copy of X to sum."""
    if not matrix.is_centred:
        return source.solution(vectors)
    rounded = (vectors * source.y_sizes).astype(source.dtype) / source.y_sizes
    scores = matrix.packed.multiply(contiguous(rounded, np.float64))
    offsets = column_dots(scores, weights[:, None]) / source.total
    return source._replace(y_means=source.y_means - offsets).solution(rounded)
