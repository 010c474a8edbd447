"""The elastic net on a tall dense matrix, from its Gram matrix.

Any rows with the same Gram matrix give the same fit, and one more than the columns are enough. So
one pass replaces a copy of X by columns, and many passes over it. The gap is still measured on X.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from steepest._backends.vectors import column_dots
from steepest._base.monitor import Monitor
from steepest._base.types import Block, Vector
from steepest._linalg.centred import CentredMatrix, centred
from steepest.linear._gap import gap_at
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._problem import EPS, Problem, Solution, uncentred_solution
from steepest.linear._rows import Rows
from steepest.linear._solvers.base import Settings
from steepest.linear._solvers.registry import solve
from steepest.linear._solvers.squares.tall import summed_problem

# A smaller matrix stays in the cache, where passes are cheap.
_LEAST_ENTRIES = 2**22
_ROWS_PER_COLUMN = 30
# With more columns of each type, the products take longer than the copy and a quick fit.
_MOST_COLUMNS = {"float32": 128, "float64": 256}
# The reduced problem is solved to this share of tol, which leaves room for its rounding.
_TOL_SHARE = 0.5


class Reduced(NamedTuple):
    """A few unweighted rows, with the Gram matrix of the centred and weighted ones."""

    rows: Block
    targets: Block
    matrix: CentredMatrix  # X less its weighted means
    y_means: Vector

    def solve(
        self, problem: Problem, target: int, settings: Settings, start: Solution | None
    ) -> Solution:
        """Solve the whole ``problem`` of one of the targets."""
        penalty = problem.penalty
        assert isinstance(penalty, Elastic)
        small = problem._replace(
            matrix=centred(self.rows, centre=False),
            targets=self.targets[:, target, None],
            weights=np.ones(len(self.rows)),
        )
        found = solve(small, settings._replace(tol=_TOL_SHARE * settings.tol), start, Monitor())
        model = np.append(found.coef, self.y_means[target])[:, None]
        rows = Rows(problem._replace(matrix=self.matrix))
        with np.errstate(all="ignore"):
            point = rows.at(model)
            gap = gap_at(rows, point, penalty)
            objective = point.loss + penalty.value(model[:-1])
        converged = gap <= settings.gap_share(strongly_convex=bool(penalty.l2)) * objective
        steps_left = settings.max_iter - found.n_iter
        if not converged and steps_left > 0:
            # Rounding hides the rest from the Gram matrix.
            finer = solve(problem, settings._replace(max_iter=steps_left), found, Monitor())
            return finer._replace(n_iter=found.n_iter + finer.n_iter)
        coef, intercept, *_ = uncentred_solution(model, self.matrix.means, self.matrix.dtype)
        return found._replace(coef=coef, intercept=intercept, gap=gap, converged=converged)


def _repays_reducing(X: Block) -> bool:
    """A matrix in Fortran order is by columns already."""
    n_rows, width = X.shape
    if X.size < _LEAST_ENTRIES or X.flags.f_contiguous:
        return False
    return n_rows >= _ROWS_PER_COLUMN * width and width <= _MOST_COLUMNS[X.dtype.name]


def reduced(matrix: CentredMatrix, y: Block, weights: Vector) -> Reduced | None:
    """Return None where the rows themselves serve better."""
    X = matrix.X
    if not (isinstance(X, np.ndarray) and _repays_reducing(X)):
        return None
    heaviest = float(weights.max())
    summed = summed_problem(X, y, weights / heaviest, matrix.is_centred)
    if summed is None or summed.column_gram is None:
        return None
    gram, cross = summed.column_gram
    lengths = np.sqrt(gram.sizes)
    divisors = np.where(lengths > 0, lengths, 1)[:, None]
    cosines = gram.matrix / divisors / divisors.T
    # A ridge of the size of the rounding gives dependent columns a factor too.
    np.fill_diagonal(cosines, 1 + summed.source.rounding_level + len(cosines) * EPS)
    try:
        lower = np.linalg.cholesky(cosines)
    except np.linalg.LinAlgError:
        return None
    explained = solve_triangular(lower, cross / divisors, lower=True, check_finite=False)
    left = column_dots(summed.targets, summed.targets) - column_dots(explained, explained)
    rows = np.vstack([lower.T * lengths, np.zeros(len(lengths))])
    targets = np.vstack([explained, np.sqrt(np.maximum(left, 0))])
    root = np.sqrt(heaviest)
    return Reduced(root * rows, root * targets, summed.matrix, summed.source.y_means)
