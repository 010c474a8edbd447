"""Held-out predictions of ridge regression, for many alphas at about the cost of one.

Predictions have the shape (alphas, rows, targets).
"""

import functools
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.linalg import lapack

from steepest._backends.sparse import pack
from steepest._backends.vectors import multiply
from steepest._base.blocks import cached_blocks
from steepest._base.monitor import Monitor
from steepest._base.types import Block, Floats, Indices, Vector
from steepest._linalg.centred import CentredMatrix, SparseCentred, centred
from steepest._linalg.lapack import interruptible
from steepest.linear._problem import EPS
from steepest.linear._ridge_fit import DEFAULTS, solve_ridge
from steepest.linear._solvers.squares import factors
from steepest.linear._solvers.squares.direct import upper_factor
from steepest.linear._solvers.squares.form import LeastSquares, least_squares
from steepest.linear._solvers.squares.shifted import DualRidge, Kernel
from steepest.linear._solvers.squares.solvers import AFFORDABLE_SIDE, SMALL_SIDE

Split = tuple[Indices, Indices]

# A Gram matrix serves while its rounding error is below this share of the smallest alpha.
_GRAM_ERROR = 1e-6
# With no penalty, a leverage this near to one is one.
_LONE_ROW = 1e-12
# Up to this many Cholesky factors and their inverses take less time than the eigenvectors.
_FEW_ALPHAS = 5
_FOLDS_AT_ONCE = 8
_TOL, _MAX_ITER = 1e-4, 2000


def _column_spectrum(
    problem: LeastSquares, alpha: float, quick: bool
) -> tuple[Vector, Block, Block]:
    """Return the eigenvalues and eigenvectors V of B'B, and V'B' targets."""
    if quick:
        (matrix, sizes), cross = factors.column_gram(problem)
        if EPS * sizes.sum() < _GRAM_ERROR * alpha:
            values, vectors = interruptible(np.linalg.eigh, matrix)
            return np.maximum(values, 0), vectors, vectors.T @ cross
    triangle, rotated = factors.column_triangle(problem)
    left, roots, right = interruptible(np.linalg.svd, triangle, full_matrices=False)
    kept = roots > problem.source.rounding_level * roots[0]
    return roots[kept] ** 2, right[kept].T, (roots[:, None] * (left.T @ rotated))[kept]


def _row_spectrum(problem: LeastSquares, alpha: float, quick: bool) -> tuple[Vector, Block]:
    """Return the eigenvalues and eigenvectors of BB', without the intercept's direction."""
    basis = factors.RowBasis(problem)
    if quick:
        matrix, sizes = factors.row_gram(problem, basis)
        values, vectors = interruptible(np.linalg.eigh, matrix)
        if EPS * sizes.sum() < _GRAM_ERROR * (alpha + values[0]):
            return np.maximum(values, 0), basis.expand(vectors)
    _, roots, right = interruptible(np.linalg.svd, factors.row_triangle(problem, basis))
    roots[roots <= problem.source.rounding_level * roots[0]] = 0
    return roots**2, basis.expand(right.T)


def _row_errors_by_cholesky(problem: LeastSquares, alphas: Vector) -> Floats | None:
    """With K the inverse of ``BB' + alpha I``, the errors are ``K targets`` over K's diagonal."""
    basis = factors.RowBasis(problem)
    matrix, sizes = factors.row_gram(problem, basis)
    if not EPS * sizes.sum() < _GRAM_ERROR * alphas.min():
        return None
    errors = np.empty((len(alphas), *problem.y.shape))
    for error, alpha in zip(errors, alphas, strict=True):
        lifted = matrix.copy()
        lifted.ravel()[:: len(lifted) + 1] += alpha
        upper = upper_factor(lifted)
        if upper is None:
            return None
        root = basis.expand(lapack.dtrtri(upper, overwrite_c=True)[0])
        diagonal = np.einsum("ij,ij->i", root, root)
        error[:] = root @ (root.T @ problem.targets) / _positive(diagonal)[:, None]
    return errors


def _row_errors(problem: LeastSquares, alphas: Vector, quick: bool) -> Floats:
    if quick and len(alphas) <= _FEW_ALPHAS:
        found = _row_errors_by_cholesky(problem, alphas)
        if found is not None:
            return found
    errors = np.empty((len(alphas), *problem.y.shape))
    values, vectors = _row_spectrum(problem, alphas.min(), quick)
    inverses = 1 / (values + alphas[:, None])
    coordinates = vectors.T @ problem.targets
    for error, inverse, diagonal in zip(errors, inverses, inverses @ vectors.T**2, strict=True):
        error[:] = vectors @ (inverse[:, None] * coordinates) / _positive(diagonal)[:, None]
    return errors


def leave_one_out_errors(problem: LeastSquares, alphas: Vector, quick: bool) -> Block:
    """Return each row's error when it is left out of the fit, times the root of its weight."""
    # With as many columns as rows, one minus a leverage is too small to get by subtraction.
    if problem.n_rows - problem.fit_intercept <= problem.n_columns:
        return _row_errors(problem, alphas, quick) * problem.source.y_sizes
    targets = problem.targets
    errors = np.empty((len(alphas), *targets.shape))
    values, vectors, cross = _column_spectrum(problem, alphas.min(), quick)
    inverses = 1 / (values + alphas[:, None])
    for rows in cached_blocks(problem.n_rows, problem.n_columns, at_least=256):
        projected = problem.project(rows, vectors)
        projected *= problem.roots[rows]
        of_intercept = problem.weights[rows] / problem.source.total * problem.fit_intercept
        complements = 1 - of_intercept - inverses @ projected.T**2
        residuals = targets[rows] - _along_path(projected, inverses, cross)
        if complements.min() < np.sqrt(EPS) and values.min() > 0:
            # A row that alone has some direction, such as a category of its own, is fitted exactly
            # but for the penalty. Both quantities are then too small to get by subtraction.
            lone = 1 - of_intercept - projected**2 @ (1 / values) < _LONE_ROW
            shortfalls = alphas[:, None] * inverses / values
            complements[:, lone] = shortfalls @ projected[lone].T ** 2
            residuals[:, lone] = _along_path(projected[lone], shortfalls, cross)
        errors[:, rows] = residuals / _positive(complements)[:, :, None]
    return errors * problem.source.y_sizes


def _positive(values: Block) -> Block:
    return np.maximum(values, 1e-150)


def _along_path(projected: Block, inverses: Block, cross: Block) -> Block:
    return np.stack([(inverses * column) @ projected.T for column in cross.T], axis=2)


def fold_predictions(
    problem: LeastSquares, y: Block, alphas: Vector, splits: Iterable[Split], monitor: Monitor
) -> Iterator[tuple[Indices, Floats]]:
    """Yield the held-out rows of each split, and the predictions for them."""
    if min(problem.matrix.shape) <= (SMALL_SIDE if problem.is_sparse else AFFORDABLE_SIDE):
        return _by_spectrum(problem, y, alphas, splits, monitor)
    return _by_krylov(problem, y, alphas, iter(splits), monitor)


def _training_weights(problem: LeastSquares, train: Indices) -> Vector:
    weights = problem.weights * np.bincount(train, minlength=problem.n_rows)
    if not weights.any():
        raise ValueError("cv: a split has no training row with a positive sample_weight.")
    return weights


def _by_spectrum(
    problem: LeastSquares, y: Block, alphas: Vector, splits: Iterable[Split], monitor: Monitor
) -> Iterator[tuple[Indices, Floats]]:
    matrix = problem.matrix
    if problem.is_wide:
        # A rotation of the columns changes no prediction, and leaves no more columns than rows.
        unweighted = least_squares(matrix, y, np.ones(problem.n_rows))
        values, vectors = _row_spectrum(unweighted, alphas.min() / problem.weights.max(), True)
        matrix = centred(vectors * np.sqrt(values), centre=problem.fit_intercept)
    for train, test in splits:
        fold = least_squares(matrix, y, _training_weights(problem, train))
        values, vectors, cross = _column_spectrum(fold, alphas.min(), True)
        inverses = 1 / (values + alphas[:, None])
        parts = [
            _along_path(fold.project(test[rows], vectors), inverses, cross)
            for rows in cached_blocks(len(test), matrix.n_columns, at_least=256)
        ]
        monitor.advance()
        yield test, (np.concatenate(parts, axis=1) + fold.source.y_means) * fold.source.y_sizes


def _row_kernel(matrix: CentredMatrix) -> Kernel:
    """Return the product with XX', for X measured from any one point."""
    if not isinstance(matrix, SparseCentred):
        return lambda vectors: matrix.multiply(matrix.multiply_transposed(vectors.T)).T.copy()
    transpose = pack(matrix.stored, transpose=True)

    @functools.cache
    def ones(n_folds: int) -> Block:
        return np.ones((matrix.n_columns, n_folds))

    def kernel(vectors: Block) -> Block:
        n_folds = len(vectors)
        products, _ = transpose.multiply_gram(
            multiply(vectors.T, 1.0), ones(n_folds), np.zeros(n_folds)
        )
        return multiply(products.T, 1.0)

    return kernel


def _single_predictions(
    matrix: CentredMatrix, y: Block, weights: Vector, alpha: float, rows: Indices
) -> Block:
    fold = least_squares(matrix, y, weights)
    found = solve_ridge(fold.matrix, fold.y, weights, np.array([alpha]), DEFAULTS)
    return (fold.project(rows, found.coef.T) + fold.source.y_means) * fold.source.y_sizes


def _by_krylov(
    problem: LeastSquares, y: Block, alphas: Vector, splits: Iterator[Split], monitor: Monitor
) -> Iterator[tuple[Indices, Floats]]:
    kernel = _row_kernel(problem.matrix)
    # The duals can grow as 1 / alpha, and their rounding with them.
    too_small = alphas <= EPS * problem.column_squares().centred.sum() / _TOL
    order = np.argsort(alphas)[np.count_nonzero(too_small) :]
    while group := list(itertools.islice(splits, _FOLDS_AT_ONCE)):
        weights = np.array([_training_weights(problem, train) for train, _ in group])
        tests = [test for _, test in group]
        results = [np.full((len(alphas), len(test), y.shape[1]), np.nan) for test in tests]
        for target, size in enumerate(problem.source.y_sizes if order.size else ()):
            ridge = DualRidge(kernel, y[:, target] / size, weights, problem.fit_intercept)
            found = ridge.predict(tests, alphas[order], _TOL, _MAX_ITER, monitor)
            for result, values, solved in zip(results, *found[:2], strict=True):
                result[order[solved], :, target] = values[solved] * size
        for result, fold_weights, test in zip(results, weights, tests, strict=True):
            # A shifted run cannot scale the columns, nor take a tiny alpha. A single solve can.
            for a in np.flatnonzero(np.isnan(result).any(axis=(1, 2))):
                result[a] = _single_predictions(problem.matrix, y, fold_weights, alphas[a], test)
            yield test, result
