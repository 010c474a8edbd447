"""Chooses PCA's solver, and holds the decompositions that only PCA needs."""

import numpy as np
import scipy.sparse as sp

from steepest._base.blocks import row_blocks
from steepest._base.parameters import refusal
from steepest._base.types import Block, Matrix, Vector
from steepest._linalg.lapack import interruptible
from steepest._linalg.svd import graded_svd, is_graded

SOLVERS = ["auto", "full", "covariance_eigh", "arpack", "randomized"]
MAX_COVARIANCE = 20_000  # columns

# The thresholds of scikit-learn's "auto".
_FEW_COLUMNS = 1000
_TALL = 10  # rows for each column
_SMALL_SIDE = 500
_MOST_COMPONENTS = 0.8  # of the shorter side
_FEW_COMPONENTS = 0.1

_RESIDUAL_ENTRIES = 1 << 19  # at a time


def choose_solver(solver: str, X: Matrix, count: int | None) -> str:
    """Return a solver that suits X. Without a ``count``, it must find every component."""
    if solver == "auto":
        solver = _default_solver(X, count)
    if solver == "full" and sp.issparse(X):
        raise refusal("svd_solver", "one that does not make sparse X dense, such as 'auto'", solver)
    if count is None and solver != "full" and min(X.shape) > MAX_COVARIANCE:
        raise ValueError(f"n_components must be an integer for X of shape {X.shape}.")
    if solver == "covariance_eigh" and X.shape[1] > MAX_COVARIANCE:
        raise ValueError(f"svd_solver={solver!r} takes at most {MAX_COVARIANCE:,} columns.")
    return solver


def _default_solver(X: Matrix, count: int | None) -> str:
    n_rows, n_columns = X.shape
    if n_columns <= _FEW_COLUMNS and n_rows >= _TALL * n_columns:
        return "covariance_eigh"
    if sp.issparse(X):
        return "arpack" if count is not None or n_rows < n_columns else "covariance_eigh"
    if count is None or max(X.shape) <= _SMALL_SIDE or count >= _MOST_COMPONENTS * min(X.shape):
        return "full"
    return "randomized"


def default_power_iterations(X: Matrix, count: int) -> int:
    return 7 if count < _FEW_COMPONENTS * min(X.shape) else 4


def full_svd(X: Block, mean: Vector, count: int) -> tuple[Vector, Block]:
    """Return all singular values and axes of X - mean, with the first ``count`` accurate."""
    centred = np.subtract(X, mean, out=np.empty(X.shape, X.dtype), casting="same_kind")
    if X.shape[0] > 2 * X.shape[1]:
        centred = interruptible(np.linalg.qr, centred, mode="r")
    values, axes = _right_svd(centred)
    extremes = values[[0, count - 1]].astype(np.float64) ** 2
    column_squares = np.einsum("ij,ij->j", centred, centred, dtype=np.float64)
    if is_graded(column_squares) and (extremes[1] == 0 or is_graded(extremes)):
        return graded_svd(centred)
    return values, axes


def _right_svd(matrix: Block) -> tuple[Vector, Block]:
    """LAPACK is quicker on a tall matrix than on its transpose."""
    wide = matrix.shape[0] < matrix.shape[1]
    tall = matrix.T if wide else matrix
    left, values, right = interruptible(np.linalg.svd, tall, full_matrices=False)
    return values, left.T if wide else right


def scatter_outside(X: Block, mean: Vector, axes: Block) -> float:
    """Return the sum of the squared distances from the rows to their projections."""
    total = 0.0
    for rows in row_blocks(*X.shape, entries=_RESIDUAL_ENTRIES):
        residuals = X[rows] - mean
        # The second pass takes out what rounding leaves of the largest columns.
        for _ in range(2):
            residuals -= residuals @ axes.T @ axes
        total += np.einsum("ij,ij", residuals, residuals)
    return float(total)
