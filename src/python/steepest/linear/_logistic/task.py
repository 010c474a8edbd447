"""States a logistic regression as a `Problem`, and turns its solution into coefficients."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from steepest._base.monitor import Monitor
from steepest._base.types import AnyArray, Indices, Matrix, Vector
from steepest._linalg.centred import CentredMatrix, centred
from steepest.linear._constant_column import (
    column_to_intercept,
    intercept_to_column,
    with_constant_column,
)
from steepest.linear._losses.base import SmoothLoss
from steepest.linear._losses.margin import Logistic, signs_of
from steepest.linear._losses.softmax import Softmax
from steepest.linear._penalties.base import Penalty
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._problem import Problem, Solution
from steepest.linear._solvers.base import Settings
from steepest.linear._solvers.registry import solve

# A class with no weight would have an intercept of minus infinity. This has the same effect.
_ABSENT = -1000.0
_MAX_STRENGTH = 1e150

# Takes a penalty and a start, for the classes and in the units that the solver sees.
Solve: TypeAlias = Callable[[Penalty, Solution | None], Solution]


def penalty_of(alpha: float, l1_ratio: float) -> Elastic:
    return Elastic(l1_ratio and alpha * l1_ratio, (1 - l1_ratio) and alpha * (1 - l1_ratio))


class LogisticTask:
    """The labels and the weights of one fit, or of one fold, for any penalty.

    The solver sees weights whose mean is one. With an intercept, it sees only the classes that
    have any weight. With a ``scaling`` other than zero, the intercept is penalised: the solver
    sees none, but a constant column of that value.
    """

    def __init__(
        self,
        codes: Indices,
        n_classes: int,
        weights: Vector,
        fit_intercept: bool,
        scaling: float = 0.0,
    ) -> None:
        self.n_scores = n_classes if n_classes > 2 else 1
        self._scaling = scaling
        self._fit_intercept = fit_intercept and not scaling
        self._unit = float(weights.max() * np.mean(weights / weights.max()))
        self.weights = weights / self._unit
        self._weighted = np.flatnonzero(np.bincount(codes, self.weights, n_classes))
        self._present = (
            self._weighted if self._fit_intercept and n_classes > 2 else np.arange(self.n_scores)
        )
        self.loss: SmoothLoss
        self.targets: AnyArray
        if n_classes == 2:
            self.loss = Logistic()
            self.targets = signs_of(codes, 2)
        else:
            self.loss = Softmax(len(self._present))
            self.targets = np.searchsorted(self._present, codes) % len(self._present)

    def matrix_of(self, X: Matrix) -> CentredMatrix:
        if self._scaling:
            X = with_constant_column(X, self._scaling)
        return centred(X, self.weights, centre=self._fit_intercept)

    def solve(
        self,
        matrix: CentredMatrix,
        penalty: Penalty,
        settings: Settings,
        start: Solution | None,
        monitor: Monitor,
    ) -> Solution:
        def on_matrix(penalty: Penalty, start: Solution | None) -> Solution:
            problem = Problem(matrix, self.targets, self.weights, self.loss, penalty)
            return solve(problem, settings, start, monitor)

        if settings.solver == "newton-cg" and isinstance(penalty, Elastic) and penalty.l1:
            settings = settings._replace(solver="newton-cd")
        if self._scaling and start is not None:
            start = intercept_to_column(start, self._scaling)
        found = self.solve_with(on_matrix, matrix.n_columns, penalty, start)
        return column_to_intercept(found, self._scaling) if self._scaling else found

    def solve_with(
        self, method: Solve, n_columns: int, penalty: Penalty, start: Solution | None
    ) -> Solution:
        """Return a solution for all the classes, whose gap is in the units of the given weights."""
        if len(self._weighted) == 1 and self._fit_intercept:
            is_smooth = isinstance(penalty, Elastic) and penalty.is_smooth
            return self._certain(n_columns, "newton-cg" if is_smooth else "newton-cd")
        penalty = penalty._scaled(1 / self._unit)
        if isinstance(penalty, Elastic) and not penalty.l1 + penalty.l2 < _MAX_STRENGTH:
            raise ValueError(
                "C is too small, or alpha too large, for these weights: every coefficient is zero."
            )
        present = self._present
        if start is not None:
            start = Solution(start.coef[present], start.intercept[present])
        found = method(penalty, start)
        coef = found.coef
        if len(present) < self.n_scores:
            coef = np.zeros((self.n_scores, n_columns))
            coef[present] = found.coef
        intercept = np.full(self.n_scores, _ABSENT)
        intercept[present] = found.intercept - (found.intercept.mean() if self.n_scores > 1 else 0)
        return found._replace(coef=coef, intercept=intercept, gap=found.gap * self._unit)

    def _certain(self, n_columns: int, solver: str) -> Solution:
        """Return the model that gives the only class with any weight a probability of one."""
        (code,) = self._weighted
        intercept = np.full(self.n_scores, _ABSENT)
        if self.n_scores > 1:
            intercept[code] = 0
        elif code == 1:
            intercept = -intercept
        return Solution(np.zeros((self.n_scores, n_columns)), intercept, 0.0, True, 0, solver)
