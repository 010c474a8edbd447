"""The definitions of the coordinate kernels.

The native ones reach the same minima by a quicker way, so only converged results are the same.
"""

import math

import numpy as np
import scipy.sparse as sp

from steepest._backends.coordinate import Aim, PathOptions, Paths, Quadratic
from steepest._base.types import Block, Floats, Indices, Mask, Vector

_SWEEPS_PER_ITERATION = 10
# A share of the objective that is lost in rounding.
_ROUNDING = 1e-14
# If centring leaves less than this share of a column's squares, it leaves only rounding.
_CONSTANT = 1e-28


def absorbed(pulls: Floats, l1: float, positive: bool) -> Floats:
    """Return the nearest subgradient at zero: what the L1 term and the bound can resist."""
    return np.clip(pulls, -math.inf if positive else -l1, l1)


def coordinate_minimum(pull: float, curvature: float, penalty: tuple[float, float, bool]) -> float:
    """Return the w that minimises ``curvature w^2 / 2 - pull w + l1 |w| + l2 w^2 / 2``."""
    l1, l2, positive = penalty
    shrunk = max(pull - l1, 0) + (0 if positive else min(pull + l1, 0))
    return shrunk / (curvature + l2) if curvature > 0 else 0.0


def lasso_gap(
    coef: Vector, slopes: Vector, loss: float, penalty: tuple[float, float, bool]
) -> tuple[float, float]:
    """Return the objective, and a duality gap whose dual point is a multiple of the residuals."""
    l1, l2, positive = penalty
    objective = loss + l1 * np.abs(coef).sum() + l2 * (coef @ coef) / 2
    steepest = max(l1, (-slopes if positive else np.abs(slopes)).max())
    shrink = l1 / steepest if steepest else 1
    gap = (1 - shrink) ** 2 * loss + objective - loss + shrink * (coef @ slopes)
    if l2:
        excess = slopes + absorbed(-slopes, l1, positive)
        gap = min(gap, objective - loss + coef @ slopes + excess @ excess / (2 * l2))
    return objective, max(gap, 0)


class Columns:
    def __init__(self, matrix: Block | sp.csc_array) -> None:
        self._matrix = matrix

    def multiply(self, vectors: Block, /) -> Block:
        return (self._matrix @ vectors.T).T

    def multiply_transposed(self, vectors: Block, /) -> Block:
        return (self._matrix.T @ vectors.T).T

    def squares(self, weights: Vector, /) -> Vector:
        with np.errstate(over="ignore", invalid="ignore"):
            squares = (self._matrix**2).T @ weights
        if not np.isfinite(squares).all():
            raise ValueError("X holds values whose squares overflow. Rescale X.")
        return squares

    def absolute_sums(self, weights: Vector, /) -> Vector:
        matrix = self._matrix
        sizes = np.abs(matrix) if isinstance(matrix, np.ndarray) else abs(matrix)
        return sizes.T @ weights

    def some_columns(self, chosen: Indices, /) -> "Columns":
        return Columns(self._matrix[:, chosen])

    def _dense(self, columns: Indices) -> Block:
        """Return some columns as rows. The column after the last is the intercept's."""
        own = columns < self._matrix.shape[1]
        part = self._matrix[:, columns[own]]
        dense = np.ones((len(columns), self._matrix.shape[0]))
        dense[own] = (part if isinstance(part, np.ndarray) else part.toarray()).T
        return dense

    def newton_step(
        self,
        quadratic: Quadratic,
        penalty: tuple[float, float, bool],
        places: Indices,
        model: Block,
        aim: Aim,
        /,
    ) -> None:
        """Move some places of the flat model to the minimum of the quadratic plus the penalty."""
        scores, columns = np.divmod(places, model.shape[1])
        dense = self._dense(columns)
        if quadratic.probabilities is None:
            hessian = (dense * quadratic.weights) @ dense.T
        else:
            shared = dense * quadratic.probabilities[scores]
            own = (shared * quadratic.weights) @ dense.T * (scores == scores[:, None])
            hessian = own - (shared * quadratic.weights) @ shared.T
        values = model[scores, columns]
        slopes = quadratic.slopes[scores, columns]
        penalties = [(0, 0, False) if j == model.shape[1] - 1 else penalty for j in columns]
        gains: list[float] = []
        while len(gains) < aim.max_sweeps and (not gains or gains[-1] > aim.share * gains[0]):
            gains.append(0)
            for m, row in enumerate(hessian):
                best = coordinate_minimum(row[m] * values[m] - slopes[m], row[m], penalties[m])
                gains[-1] += row[m] * (best - values[m]) ** 2
                slopes += (best - values[m]) * row
                values[m] = best
        model[scores, columns] = values

    def lasso_paths(
        self, paths: Paths, options: PathOptions, held_out: Block | None, /
    ) -> tuple[Floats, Block, Indices, Mask]:
        """Minimise half the weighted sum of squared errors plus each penalty in turn.

        For each path and penalty, return the model, its gap, the iterations, and whether the gap
        is small enough. With the weights ``held_out``, their sum of squared errors replaces it.
        """
        models = np.zeros((*paths.l1.shape, self._matrix.shape[1] + 1))
        outcomes = np.zeros((*paths.l1.shape, 3))
        for path, (targets, weights, l1s, l2s, start) in enumerate(zip(*paths, strict=True)):
            self.squares(weights)
            model = np.append(start, 0)
            for at, (l1, l2) in enumerate(zip(l1s, l2s, strict=True)):
                penalty = (l1, l2, options.positive)
                outcomes[path, at] = self._lasso(targets, weights, penalty, model, options)
                models[path, at] = model
        if held_out is not None:
            scores = np.array([self.multiply(own[:, :-1]) + own[:, -1:] for own in models])
            models = (scores - paths.targets[:, None]) ** 2 @ held_out[:, :, None]
        return models, outcomes[..., 0], outcomes[..., 1].astype(np.int64), outcomes[..., 2] > 0

    def _lasso(
        self,
        targets: Vector,
        weights: Vector,
        penalty: tuple[float, float, bool],
        model: Vector,
        options: PathOptions,
    ) -> tuple[float, int, bool]:
        coef = model[:-1]
        shares = weights / weights.sum() * options.fit_intercept
        for n_iter in range(options.max_iter + 1):
            residuals = self._matrix @ coef - targets
            model[-1] = -shares @ residuals
            residuals += model[-1]
            slopes = self._matrix.T @ (weights * residuals)
            objective, gap = lasso_gap(coef, slopes, weights @ residuals**2 / 2, penalty)
            converged = gap <= options.gap_share * objective + _ROUNDING * (weights @ targets**2)
            if converged or n_iter == options.max_iter:
                break
            working = np.flatnonzero((coef != 0) | (absorbed(-slopes, *penalty[::2]) != -slopes))
            dense = self._dense(working)
            squares = dense**2 @ weights
            dense -= (dense @ shares)[:, None]
            curvatures = dense**2 @ weights
            curvatures[curvatures <= _CONSTANT * squares] = 0
            for _ in range(_SWEEPS_PER_ITERATION):
                for j, column, curvature in zip(working, dense, curvatures, strict=True):
                    pull = curvature * coef[j] - column @ (weights * residuals)
                    best = coordinate_minimum(pull, curvature, penalty)
                    residuals += (best - coef[j]) * column
                    coef[j] = best
        return gap, n_iter, bool(converged)


def sparse_columns(starts: Indices, indices: Indices, values: Vector, n_columns: int, /) -> Columns:
    X = sp.csr_array((values, indices, starts), (len(starts) - 1, n_columns), np.float64)
    return Columns(X.tocsc())


def dense_columns(transposed: Block, origins: Vector, /) -> Columns:
    return Columns(transposed.T - origins)
