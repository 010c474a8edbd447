"""Ridge regression in the space of the rows, for many alphas and many folds in one run.

The solution is ``w = X' c`` for a vector c with an element for each row, so the solver needs only
products with XX'. Adding alpha I to a matrix leaves its Krylov spaces as they are, so one sequence
of products serves every alpha (multi-shift conjugate gradients). Each fold is one vector of a
block product, in which the rows that it holds out have weight zero.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from steepest._backends.vectors import column_dots, combine
from steepest._base.monitor import Monitor
from steepest._base.types import Block, Indices, Mask, Vector
from steepest._linalg.conjugate import ConjugateGradients, Shifts, ratio
from steepest.linear._problem import require_finite_squares

# Takes a vector for each fold, in rows, and multiplies each by that fold's XX'.
Kernel = Callable[[Block], Block]
# A fold whose gap is this small a share of its objective is solved to rounding, and stands still.
_SOLVED = 1e-30


class HeldOut(NamedTuple):
    predictions: list[Block]  # for each fold, a row for each alpha
    solved: Mask  # a row for each fold, and a column for each alpha
    n_iter: int


class _Predictions:
    """One fold's predictions at each alpha. Being linear in the duals, they step with them."""

    def __init__(self, n_alphas: int, n_rows: int) -> None:
        self.values: Block = np.zeros((n_alphas, n_rows))
        self._directions = np.zeros((n_alphas, n_rows))
        self._previous: Vector = np.zeros(n_rows)

    def step(self, image: Vector, momentum: float, shifts: Shifts, fold: int, n_open: int) -> None:
        """``image`` is what the run's direction predicts. Only the first alphas are still open."""
        of_residual = combine(image, 1.0, self._previous, -momentum)
        self._previous = image
        directions, values = self._directions[:n_open], self.values[:n_open]
        own = fold, slice(n_open), None
        kept, added = shifts.momentum[own], shifts.previous_shrinkage[own]
        combine(directions, kept, of_residual, added, out=directions)
        combine(values, 1.0, directions, shifts.length[own], out=values)


class DualRidge:
    """Ridge problems that share their rows and targets, and differ in their rows' weights."""

    def __init__(self, kernel: Kernel, y: Vector, weights: Block, fit_intercept: bool) -> None:
        self._kernel = kernel
        self._roots = np.sqrt(weights)
        self._shares = weights / weights.sum(axis=1, keepdims=True) * fit_intercept
        self._y_means = np.einsum("ij,j->i", self._shares, y)[:, None]
        self._right = self._roots * (y - self._y_means)

    def _scores(self, duals: Block) -> Block:
        """Return the centred scores of all the rows."""
        totals = column_dots(duals.T, self._roots.T)[:, None]
        scores = self._kernel(combine(self._roots, duals, self._shares, -totals))
        means = column_dots(scores.T, self._shares.T)[:, None]
        return combine(scores, 1.0, means, -1.0, out=scores)

    def predict(
        self, rows: Sequence[Indices], alphas: Vector, tol: float, max_iter: int, monitor: Monitor
    ) -> HeldOut:
        """Return each fold's predictions for its ``rows``. The alphas are positive and rise.

        The run follows the smallest alpha. The square of each residual is the duality gap.
        """
        images: list[Vector] = []

        def product(duals: Block) -> Block:
            scores = self._scores(duals)
            images[:] = [own[at] for own, at in zip(scores, rows, strict=True)]
            return combine(self._roots, scores, duals, alphas[0])

        run = ConjugateGradients(product, self._right, layout="rows")
        shifts = Shifts(alphas - alphas[0], len(rows))
        folds = [_Predictions(len(alphas), len(own)) for own in rows]
        dual_values = np.zeros((len(rows), len(alphas)))
        gaps = np.ones_like(dual_values)
        n_open = len(alphas)
        while n_open and run.n_steps < max_iter:
            run.step(gaps[:, 0] >= _SOLVED)
            require_finite_squares(run.curvature)
            shifts.follow(run)
            for place, fold in enumerate(folds):
                fold.step(images[place], run.momentum[place], shifts, place, n_open)
            squares_before = shifts.previous_shrinkage**2 * run.previous_size[:, None]
            dual_values += alphas * shifts.length * squares_before
            squares = shifts.shrinkage**2 * run.size[:, None]
            gaps[:, :n_open] = ratio(squares, dual_values)[:, :n_open]
            unfinished = np.flatnonzero((gaps > tol**2).any(axis=0))
            n_open = unfinished[-1] + 1 if unfinished.size else 0
            monitor.advance()
        predictions = [fold.values + mean for fold, mean in zip(folds, self._y_means, strict=True)]
        return HeldOut(predictions, gaps <= tol**2, run.n_steps)
