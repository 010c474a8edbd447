"""Means and scatter matrices, which stay accurate far from the origin and add up over batches."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from steepest._backends.gram import shifted_gram
from steepest._base.blocks import row_blocks
from steepest._base.types import Block, Csr, Floats, Matrix, Vector

# Below this total scatter, products in float32 may have underflowed.
_LEAST_FLOAT32_SCATTER = 1e-20
# The most rows from which the mean is guessed.
_SAMPLE_SIZE = 64
# A guess is good enough while the squares about it are less than this multiple of those about the
# mean, so that the correction costs four bits at most.
_MOST_EXCESS = 16
# A column with this share of zeros has an excess of 4 at most about zero. It is left unshifted,
# since the kernel skips zeros if there are enough columns.
_MANY_ZEROS = 1 / 4
_LEAST_COLUMNS_TO_SKIP = 64


def column_means(X: Matrix) -> Vector:
    if sp.issparse(X):
        return np.bincount(X.indices, X.data, X.shape[1]) / X.shape[0]
    return X.mean(axis=0, dtype=np.float64)


def require_finite(result: Floats | float, X: Matrix) -> None:
    """Name the cause if a sum of squares of X is not finite."""
    if np.isfinite(result).all():
        return
    if np.isfinite(X.data if sp.issparse(X) else X).all():
        raise ValueError("X has values whose squares overflow. Rescale it.")
    raise ValueError("Input X contains NaN or infinity.")


@np.errstate(over="ignore", invalid="ignore")
def total_scatter(X: Matrix, mean: Vector) -> float:
    """Return the sum of the squared distances from the mean."""
    if sp.issparse(X):
        n_zeros = X.shape[0] - np.bincount(X.indices, minlength=X.shape[1])
        gaps = X.data - mean[X.indices]
        total = np.einsum("i,i", gaps, gaps) + np.einsum("i,i,i", n_zeros, mean, mean)
    else:
        blocks = (X[rows] - mean for rows in row_blocks(*X.shape, entries=1 << 16))
        total = sum(np.einsum("ij,ij", block, block) for block in blocks)
    require_finite(total, X)
    return float(total)


class Moments(NamedTuple):
    n_rows: int
    mean: Vector
    scatter: Block  # the sum of (x - mean)(x - mean)'

    @classmethod
    def of(cls, X: Matrix) -> "Moments":
        """Raises ValueError unless X is finite."""
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            found = _of_sparse(X) if sp.issparse(X) else _of_dense(X)
        require_finite(found.scatter, X)
        return found

    def merged(self, other: "Moments") -> "Moments":
        n_rows = self.n_rows + other.n_rows
        gap = other.mean - self.mean
        share = other.n_rows / max(n_rows, 1)
        between = np.outer(gap, gap * (self.n_rows * share))
        return Moments(n_rows, self.mean + share * gap, self.scatter + other.scatter + between)


def _of_sparse(X: Csr) -> Moments:
    """Subtracts the mean first from each column that is mostly non-zero, so it loses no digits."""
    n_rows, n_columns = X.shape
    X = X.astype(np.float64)
    is_mostly_filled = 2 * np.bincount(X.indices, minlength=n_columns) > n_rows
    guess = np.where(is_mostly_filled, column_means(X), 0)
    if guess.any():
        X = sp.csr_array(X - sp.csr_array(np.ones((n_rows, 1))) @ sp.csr_array(guess[None]))
    gram = np.zeros((n_columns, n_columns))
    products_per_row = (X.nnz // n_rows + 1) ** 2
    for rows in row_blocks(n_rows, products_per_row, entries=1 << 26):
        gram += (X[rows].T @ X[rows]).toarray()
    error = column_means(X)
    return Moments(n_rows, guess + error, gram - n_rows * np.outer(error, error))


def _of_dense(X: Block) -> Moments:
    mean, scatter = mean_and_scatter(X, dtype=X.dtype.type)
    if X.dtype == np.float32 and not _LEAST_FLOAT32_SCATTER < scatter.trace() < np.inf:
        mean, scatter = mean_and_scatter(X)
    return Moments(len(X), mean, scatter)


@np.errstate(all="ignore")
def mean_and_scatter(
    X: Block,
    weights: Vector | None = None,
    extra: Block | None = None,
    dtype: type[np.floating] = np.float64,
) -> tuple[Vector, Block]:
    """Return the weighted mean of the columns ``[X, extra]``, and their scatter about it.

    One pass subtracts a guess at the mean, so that the sums lose no digits. A second follows only
    if the guess was poor. Products are of type ``dtype``. A constant column has a scatter of
    exactly zero. A NaN or an infinity reaches the diagonal.
    """
    roots = None if weights is None else np.sqrt(weights, dtype=np.float64)
    guess = _guess_mean(X, weights)
    if extra is not None:
        guess = np.concatenate([guess, _guess_mean(extra, weights)])
    for _ in range(2):
        shift = guess.astype(dtype)
        gram = shifted_gram(X, shift, roots, extra)
        root_of_total = math.sqrt(gram[-1, -1])
        excess = gram[-1, :-1] / root_of_total
        guess = shift + excess / root_of_total
        scatter = np.multiply.outer(excess, excess)
        np.subtract(gram[:-1, :-1], scatter, out=scatter)
        if not (gram.diagonal()[:-1] > _MOST_EXCESS * scatter.diagonal()).any():
            break
    return guess, scatter


def _guess_mean(X: Block, weights: Vector | None) -> Vector:
    """Takes rows from all over X, which may be sorted. A constant column's guess is exact."""
    rows = slice(None, None, len(X) // _SAMPLE_SIZE + 1)
    origin = X[0 if weights is None else weights.argmax()].astype(np.float64)
    gaps = X[rows] - origin
    if weights is not None:
        return origin + np.einsum("i,ij", weights[rows], gaps) / (weights[rows].sum() or 1)
    guess = origin + np.add.reduce(gaps) / len(gaps)
    if len(guess) >= _LEAST_COLUMNS_TO_SKIP:
        guess[np.add.reduce(X[rows] == 0) >= _MANY_ZEROS * len(gaps)] = 0
    return guess
