"""The sums of `_sums`, over rows that are in one matrix."""

from functools import cached_property

import numpy as np

from steepest._backends.vectors import combine, multiply
from steepest._base.types import AnyArray, Block, Mask, Vector
from steepest._linalg.vectors import dot
from steepest.linear._curvature import RowCurvature, curvature_of, with_totals
from steepest.linear._losses.base import Caution, SmoothLoss
from steepest.linear._problem import Problem

# A dense matrix of this many entries repays a float32 copy.
_FLOAT32_ENTRIES = 2**18


class Rows:
    """The rows of a problem whose loss is smooth. Its penalty is not used."""

    overhead = 2**15

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.loss, SmoothLoss)
        self.problem = problem
        self.loss = problem.loss
        self.matrix = problem.matrix
        self.n_rows, self.n_columns = self.matrix.shape
        self.n_entries = self.matrix.n_entries
        self.n_scores = problem.n_scores
        self.fit_intercept = problem.fit_intercept
        self.float32_pays = not self.matrix.is_sparse and self.n_entries >= _FLOAT32_ENTRIES
        self._unused = np.flatnonzero(problem.weights == 0)

    @property
    def means(self) -> Vector:
        return self.matrix.means

    @cached_property
    def movable(self) -> Mask:
        return np.append(self.matrix.varying, self.fit_intercept)

    @cached_property
    def squares(self) -> Vector:
        weights = self.problem.weights[:, None]
        return with_totals(self.matrix.column_squares(weights), weights.sum(axis=0))[:, 0]

    def constant_scores(self) -> Vector:
        return self.loss.constant_scores(self.problem.targets, self.problem.weights)

    def at(self, model: Block) -> "RowPoint":
        if model[:-1].any():
            return RowPoint(self, model, self.scores(model))
        shape = self.n_rows, self.n_scores
        scores = np.full(shape, model[-1], order="C" if self.matrix.is_sparse else "F")
        return RowPoint(self, model, scores)

    def scores(self, model: Block) -> Block:
        """A row with no weight gets scores of zero, at which no loss overflows."""
        scores = self.problem.scores(model)
        scores[self._unused] = 0
        return scores

    def weighted_sums(self, factors: Block) -> Block:
        weighted = multiply(factors, self.problem.weights[:, None], np.empty_like(factors))
        totals = weighted.sum(axis=0) * self.fit_intercept
        return with_totals(self.matrix.multiply_transposed(weighted), totals)


class RowPoint:
    def __init__(self, rows: Rows, model: Block, scores: Block) -> None:
        self.rows = rows
        self.model = model
        self.scores = scores
        self._targets = rows.problem.targets
        self._weights = rows.problem.weights
        values, self._derivatives = rows.loss.evaluate(scores, self._targets)
        self.loss = dot(self._weights, values)

    @cached_property
    def gradient(self) -> Block:
        return self.rows.weighted_sums(self._derivatives)

    def line_to(self, target: Block) -> "RowLine":
        return RowLine(self, target)

    def curvature(self, caution: Caution, float32: bool) -> RowCurvature:
        loss = self.rows.loss
        hessians = loss.hessians(self.scores, self._derivatives, self._targets, caution)
        return curvature_of(self.rows.problem, hessians, float32)

    def safe_curvature(self, change: Block) -> float:
        """Return `Line.safe_curvature`, for this change of the scores."""
        safe = self.rows.loss.safe_curvature(self.scores, self._targets)
        return dot(self._weights, (safe * change**2).sum(axis=1))

    def flows(self) -> Block:
        return self.rows.loss.flows(self._weights[:, None] * self._derivatives, self._targets)

    def shrunk_gradient(self, factors: AnyArray) -> Block:
        return self.rows.weighted_sums(self._duals(factors))

    def loss_gap(self, factors: AnyArray | None, shrink: float) -> float:
        gaps = self.rows.loss.gap(self.scores, shrink * self._duals(factors), self._targets)
        return dot(self._weights, np.where(self._weights > 0, gaps, 0))

    def _duals(self, factors: AnyArray | None) -> Block:
        if factors is None:
            return self._derivatives
        return self.rows.loss.shrunk(self._derivatives, self._targets, factors)


class RowLine:
    """Scores are linear in the model, so one product serves the whole line."""

    def __init__(self, origin: RowPoint, target: Block) -> None:
        self._origin = origin
        self._target = target
        self._step = target - origin.model
        self._change = origin.rows.scores(self._step)

    def at(self, length: float) -> RowPoint:
        origin = self._origin
        model = self._target if length == 1 else origin.model + length * self._step
        scores = combine(origin.scores, 1.0, self._change, length, np.empty_like(self._change))
        return RowPoint(origin.rows, model, scores)

    def safe_curvature(self) -> float:
        return self._origin.safe_curvature(self._change)
