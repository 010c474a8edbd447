"""Least squares on a tall dense matrix, from one pass over it.

The pass gives the means and the Gram matrix, and proves that X is finite. Where it meets anything
out of the ordinary, the functions here return None, and leave the problem to the general solvers.
"""

import math

import numpy as np

from steepest._backends.gram import shifted_gram
from steepest._base.types import Block, Matrix, Vector
from steepest._linalg.centred import centred
from steepest._linalg.moments import mean_and_scatter
from steepest.linear._problem import Solution
from steepest.linear._solvers.squares.direct import column_cholesky, exact, solve_directly
from steepest.linear._solvers.squares.form import Gram, LeastSquares, Source, has_few_targets

# A target whose sum of squares is in this range needs no scaling.
_LEAST_SQUARES, _MOST_SQUARES = 1e-100, 1e100
# From this many products, float32 ones repay the risk of a second pass in float64.
_FLOAT32_PRODUCTS = 2**23
# Below this mean square, products in float32 may have underflowed.
_LEAST_FLOAT32_SQUARE = 1e-20
# By the least eigenvalue of the scaled Gram matrix: its float32 rounding stays as small in the
# solution, or it is small enough for corrections to remove.
_NEEDS_NO_CORRECTION = 0.25
_CORRECTABLE = 1e-4
_MAX_CORRECTIONS = 3
# A correction this small beside the solution leaves an error of about its square.
_LAST_CORRECTION = 2e-4


def summed_problem(
    X: Matrix, y: Block, weights: Vector, centre: bool, products: type[np.floating] = np.float64
) -> LeastSquares | None:
    """Return the problem with its Gram matrix in place. X need not be finite."""
    n_rows, width = X.shape
    if not (isinstance(X, np.ndarray) and n_rows > width and has_few_targets(X.shape, y)):
        return None
    uneven = weights if (weights != 1).any() else None
    if centre:
        means, scatter = mean_and_scatter(X, uneven, y, products)
    else:
        means = np.zeros(width + y.shape[1])
        roots = None if uneven is None else np.sqrt(uneven)
        scatter = shifted_gram(X, means.astype(products), roots, y)[:-1, :-1]
    squares = scatter.diagonal()
    are_moderate = all(_LEAST_SQUARES < own < _MOST_SQUARES for own in squares[width:].tolist())
    if not (are_moderate and math.isfinite(squares.max())):
        return None
    total = float(n_rows if uneven is None else uneven.sum())
    source = Source(means[:width], means[width:], np.ones(y.shape[1]), total, n_rows, X.dtype)
    matrix = centred(X, weights, centre=centre, means=source.means)
    problem = LeastSquares(matrix, y, weights, source)
    problem.column_gram = Gram(scatter[:width, :width], squares[:width]), scatter[:width, width:]
    return problem


def solve_tall(
    X: Matrix, y: Block, weights: Vector, alphas: Vector, centre: bool
) -> Solution | None:
    """``alphas`` has one value for each target. X need not be finite."""
    is_large = X.shape[0] * X.shape[1] ** 2 >= _FLOAT32_PRODUCTS
    if X.dtype == np.float32 and is_large and alphas.min() == alphas.max():
        rough = summed_problem(X, y, weights, centre, np.float32)
        if rough and (found := _by_float32_gram(rough, float(alphas[0]))):
            return rough.source.unscaled(found)
    problem = summed_problem(X, y, weights, centre)
    if problem is None:
        return None
    return problem.source.unscaled(solve_directly(problem, alphas, try_cholesky=True))


def _by_float32_gram(problem: LeastSquares, alpha: float) -> Solution | None:
    """Solve, and correct by residuals in float64 where the conditioning calls for it."""
    assert problem.column_gram is not None
    (gram, cross), source = problem.column_gram, problem.source
    least = _LEAST_FLOAT32_SQUARE * problem.n_rows
    if min(gram.sizes.min() + alpha, np.abs(cross).max(axis=0).min()) < least:
        return None
    factor = column_cholesky(source, gram, alpha)
    if factor is None or factor.smallest < _CORRECTABLE:
        return None
    coef = factor.invert(cross)
    lengths = np.sqrt(gram.sizes + alpha)
    is_settled = factor.smallest >= _NEEDS_NO_CORRECTION
    for _ in range(_MAX_CORRECTIONS):
        if is_settled:
            break
        step = factor.invert(problem.residual_sums(coef)[0] - alpha * coef)
        coef += step
        is_settled = bool(np.all(lengths @ abs(step) <= _LAST_CORRECTION * (lengths @ abs(coef))))
    return exact("cholesky", source.solution(coef), len(coef), factor.upper) if is_settled else None
