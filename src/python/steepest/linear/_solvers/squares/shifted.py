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
from steepest._base.parallel import parallel_map, thread_parts
from steepest._base.types import Block, Floats, Indices, Mask, Vector
from steepest._linalg.conjugate import ConjugateGradients, Shifts, ratio
from steepest.linear._problem import require_finite_squares

# Takes a vector for each fold, in rows, and multiplies each by that fold's XX'.
Kernel = Callable[[Block], Block]
# A fold whose gap is this small a share of its objective is solved to rounding, and stands still.
_SOLVED = 1e-30
# So many steps are added to the answers in one pass.
_STEPS_AT_ONCE = 32
_PRODUCTS_PER_THREAD = 1 << 18


class HeldOut(NamedTuple):
    predictions: list[Block]  # for each fold, a row for each alpha
    solved: Mask  # a row for each fold, and a column for each alpha
    n_iter: int
    whole_duals: Block | None  # of the problem that holds nothing out: a row for each alpha


class _Answers:
    """Something linear in each problem's duals, at each alpha, which therefore steps with them.

    The problems' answers, of these ``sizes``, lie end to end. Between two passes, only the
    multiples of the last pass's directions and of the new residuals are kept up to date. Those have
    a block for each problem, whose first column is for the directions.
    """

    def __init__(self, n_alphas: int, sizes: list[int]) -> None:
        self._sizes, self._cuts = sizes, np.cumsum(sizes)[:-1]
        self._values, self._directions = np.zeros((2, n_alphas, sum(sizes)))
        self._previous: Vector = np.zeros(sum(sizes))
        self._residuals: Block = np.empty((_STEPS_AT_ONCE, sum(sizes)))
        self._restart(np.ones((len(sizes), n_alphas), bool))

    def _restart(self, is_open: Mask) -> None:
        self._in_values, self._in_directions = np.zeros((2, *is_open.shape, _STEPS_AT_ONCE + 1))
        self._in_directions[..., 0] = 1
        self._n_open, self._n_steps = is_open.sum(axis=1), 0

    def step(self, image: Vector, momentum: Vector, shifts: Shifts, is_open: Mask) -> None:
        """``image`` is that of the run's directions. A problem's open alphas are its first ones."""
        if self._n_steps == _STEPS_AT_ONCE:
            self._update(self._values, 1.0, self._in_values)
            self._update(self._directions, 0.0, self._in_directions)
            self._restart(is_open)
        factors = np.repeat(-momentum, self._sizes)
        combine(image, 1.0, self._previous, factors, out=self._residuals[self._n_steps])
        self._previous = image
        self._n_steps += 1
        directions = self._in_directions[..., : self._n_steps + 1]
        directions *= (shifts.momentum * is_open)[..., None]
        directions[..., -1] = shifts.previous_shrinkage * is_open
        self._in_values[..., : self._n_steps + 1] += shifts.length[..., None] * directions

    def finish(self) -> list[Block]:
        self._update(self._values, 1.0, self._in_values)
        return self._by_problem(self._values)

    def _by_problem(self, block: Block) -> list[Block]:
        return np.split(block, self._cuts, axis=1)

    def _update(self, totals: Block, kept: float, multiples: Floats) -> None:
        """Add multiples of the directions and residuals to ``kept`` times the open totals."""
        blocks = map(self._by_problem, (totals, self._directions, self._residuals[: self._n_steps]))
        for n_open, own, sums, directions, residuals in zip(
            self._n_open, multiples, *blocks, strict=True
        ):
            combine(sums[:n_open], kept, directions[:n_open], own[:n_open, :1], out=sums[:n_open])
            _add_product(sums[:n_open], own[:n_open, 1 : self._n_steps + 1], residuals)


def _add_product(sums: Block, multiples: Block, residuals: Block) -> None:
    def add(part: slice) -> None:
        sums[:, part] += np.einsum("as,si->ai", multiples, residuals[:, part])

    grain = _PRODUCTS_PER_THREAD // max(multiples.size, 1)
    parallel_map(add, thread_parts(sums.shape[1], grain))


class DualRidge:
    """Ridge problems that share their rows and targets, and differ in their rows' weights."""

    def __init__(self, kernel: Kernel, y: Vector, weights: Block, fit_intercept: bool) -> None:
        self._kernel = kernel
        self._roots = np.sqrt(weights)
        self._shares = weights / weights.sum(axis=1, keepdims=True) * fit_intercept
        self._y_means = np.einsum("ij,j->i", self._shares, y)[:, None]
        self._right = self._roots * (y - self._y_means)

    def _centred(self, duals: Block) -> Block:
        """Return each problem's vector c."""
        totals = column_dots(duals.T, self._roots.T)[:, None]
        return combine(self._roots, duals, self._shares, -totals)

    def _scores(self, duals: Block) -> Block:
        """Return the centred scores of all the rows."""
        scores = self._kernel(self._centred(duals))
        means = column_dots(scores.T, self._shares.T)[:, None]
        return combine(scores, 1.0, means, -1.0, out=scores)

    def finish(self, start: Block, alpha: float, tol: float, max_iter: int) -> Block | None:
        """Step from some duals to a relative gap of ``tol**2``. Return c, if they get there."""

        def product(duals: Block) -> Block:
            return combine(self._roots, self._scores(duals), duals, alpha)

        duals = start.copy()
        run = ConjugateGradients(product, self._right - product(duals), start=duals, layout="rows")
        while np.any(run.size > tol**2 * alpha * run.dots(duals, self._right + run.residual)):
            if run.n_steps == max_iter:
                return None
            run.step()
        return self._centred(duals)

    def predict(
        self, rows: Sequence[Indices], alphas: Vector, tol: float, max_iter: int, monitor: Monitor
    ) -> HeldOut:
        """Return each fold's predictions for its ``rows``. The alphas are positive and rise.

        The run follows the smallest alpha. The square of each residual is the duality gap. After
        the folds there may be one more problem, the whole, which stops when they do.
        """
        n_folds, n_problems = len(rows), len(self._right)
        entries = np.arange(self._right.size).reshape(self._right.shape)
        held_out = np.concatenate([*map(np.take, entries, rows)])
        images: list[Vector] = []

        def product(duals: Block) -> Block:
            scores = self._scores(duals)
            images[:] = [np.concatenate([scores.take(held_out), *duals[n_folds:]])]
            return combine(self._roots, scores, duals, alphas[0], out=scores)

        run = ConjugateGradients(product, self._right, layout="rows")
        shifts = Shifts(alphas - alphas[0], n_problems)
        answers = _Answers(len(alphas), [*map(len, rows), *map(len, self._right[n_folds:])])
        dual_values = np.zeros((n_problems, len(alphas)))
        gaps = np.ones_like(dual_values)
        n_open, is_open = len(alphas), np.ones(gaps.shape, bool)
        while n_open and run.n_steps < max_iter:
            run.step(gaps[:, 0] >= _SOLVED)
            require_finite_squares(run.curvature)
            shifts.follow(run)
            answers.step(images[0], run.momentum, shifts, is_open)
            squares_before = shifts.previous_shrinkage**2 * run.previous_size[:, None]
            dual_values += alphas * shifts.length * squares_before
            squares = shifts.shrinkage**2 * run.size[:, None]
            gaps[:, :n_open] = ratio(squares, dual_values)[:, :n_open]
            unfinished = np.flatnonzero((gaps[:n_folds] > tol**2).any(axis=0))
            n_open = unfinished[-1] + 1 if unfinished.size else 0
            is_open[:n_folds, n_open:] = False
            monitor.advance()
        values = answers.finish()
        predictions = list(map(np.add, values[:n_folds], self._y_means))
        whole = values[-1] if n_problems > n_folds else None
        return HeldOut(predictions, gaps[:n_folds] <= tol**2, run.n_steps, whole)
