"""The sizes of the columns, on which the length of a safe step depends."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from steepest._base.types import Block, Csr, Indices, Matrix, Vector
from steepest._linalg.centred import subtract_row
from steepest.linear._problem import require_finite_squares

# The default schedules are made for columns whose sizes are within this factor of 1.
_USUAL_FACTOR = 3.0
# Rows are mostly zero if at most this share is not.
_SPARSE_SHARE = 0.1
# About this many entries, from evenly spaced rows, show the sizes well enough.
_SAMPLE_ENTRIES = 2**15
_LEAST_ROWS = 64
# Rounding must not decide whether a column with as many ones as zeros is shifted.
_CLEARLY = 1 + 1e-9
# Among rows that are mostly zero, a mean that makes up to this share of its column's mean square,
# as a common word's does, is not worth a copy of X.
_MILD_SHARE = 0.8
# A fit leaves out the empty columns of a sparse X that has this many, and this share empty.
_MANY_COLUMNS = 4096
_EMPTY_SHARE = 0.25
# With this many entries for each column, the steps cost far more than a visit to every weight.
_ENTRIES_PER_COLUMN = 8


def _with_values(X: Csr, values: Vector) -> Csr:
    return sp.csr_array((values, X.indices, X.indptr), X.shape)


def _column_sums(X: Csr, values: Vector, shares: Vector) -> Vector:
    """One thread adds in one order, so that the threads do not change the model."""
    return np.asarray(sp.csc_array((values, X.indices, X.indptr), X.shape[::-1]) @ shares)


def _sums(X: Matrix, shares: Vector, squared: bool = False) -> Vector:
    if isinstance(X, np.ndarray):
        return np.einsum("i,ij,ij->j", shares, X, X) if squared else np.einsum("i,ij->j", shares, X)
    values = np.square(X.data, dtype=np.float64) if squared else X.data
    return _column_sums(X, values, shares)


def mean_squares(X: Matrix, shares: Vector) -> Vector:
    squares = _sums(X, shares, squared=True)
    require_finite_squares(squares)
    return squares


def large_means(X: Matrix, shares: Vector, squares: Vector) -> Vector:
    """Return the mean of each column whose mean exceeds its spread, and zero for the others.

    More than half of such a column is non-zero, so a shift at most doubles its entries.
    """
    means = _sums(X, shares)
    means[2 * means * means <= _CLEARLY * squares] = 0
    return means.astype(X.dtype, copy=False).astype(np.float64, copy=False)


def _sizes(X: Matrix, shares: Vector, squares: Vector) -> Vector:
    if isinstance(X, np.ndarray):
        present = np.einsum("i,ij->j", shares, X != 0)
    else:
        present = _column_sums(X, (X.data != 0).astype(np.float64), shares)
    present[present == 0] = 1
    return np.sqrt(squares / present)


class Columns(NamedTuple):
    """X less some offsets, and the weighted root mean square of each column's non-zeros then."""

    offsets: Vector
    centred: Matrix
    sizes: Vector

    def are_usual(self) -> bool:
        """Say whether X's columns are empty, or about as StandardScaler leaves them."""
        whole = np.hypot(self.sizes, self.offsets)
        if whole.max() > _USUAL_FACTOR:
            return False
        return not np.count_nonzero(whole[self.sizes < 1 / _USUAL_FACTOR])


def _is_mostly_zero(X: Matrix) -> bool:
    return bool(count_entries(X) <= _SPARSE_SHARE * X.shape[0] * X.shape[1])


def measure_columns(X: Matrix, shares: Vector, centre: bool) -> Columns:
    squares = mean_squares(X, shares)
    offsets = large_means(X, shares, squares) if centre else np.zeros(X.shape[1])
    is_mild = (offsets * offsets <= _MILD_SHARE * squares).all()
    if not offsets.any() or (is_mild and _is_mostly_zero(X)):
        return Columns(np.zeros(X.shape[1]), X, _sizes(X, shares, squares))
    centred = subtract_row(X, offsets)
    return Columns(offsets, centred, _sizes(centred, shares, mean_squares(centred, shares)))


def without_empty_columns(X: Matrix, coef: Block) -> tuple[Indices, Matrix] | None:
    """Return the columns that have an entry or a coefficient, and X on those, if that pays."""
    if isinstance(X, np.ndarray) or X.shape[1] < max(_MANY_COLUMNS, X.size / _ENTRIES_PER_COLUMN):
        return None
    is_used = (coef != 0).any(axis=0)
    is_used[X.indices] = True
    used = np.flatnonzero(is_used)
    if not 0 < len(used) <= (1 - _EMPTY_SHARE) * X.shape[1]:
        return None
    places = np.empty(X.shape[1], X.indices.dtype)
    places[used] = np.arange(len(used))
    return used, sp.csr_array((X.data, places.take(X.indices), X.indptr), (X.shape[0], len(used)))


def count_entries(X: Matrix) -> int:
    """Count the non-zeros, so that a dense matrix is treated as its sparse form is."""
    return int(np.count_nonzero((X.data if sp.issparse(X) else X) != 0))


def _sample_step(X: Matrix) -> int:
    n_rows = max(_SAMPLE_ENTRIES // X.shape[1], _LEAST_ROWS)
    return int(max(X.shape[0] // n_rows, 1))


def some_rows(X: Matrix) -> Matrix:
    return X if is_own_sample(X) else X[:: _sample_step(X)]


def has_unit_rows(X: Matrix) -> bool:
    """Say whether the rows are mostly zero and of about unit length, such as TF-IDF gives."""
    sample = some_rows(X)
    return _is_mostly_zero(sample) and 1 / _USUAL_FACTOR <= mean_row_square(sample) <= _USUAL_FACTOR


def mean_row_square(X: Matrix) -> float:
    """Return the mean squared length of a row. That of a large dense X comes from a sample."""
    rows = some_rows(X) if isinstance(X, np.ndarray) else X
    values = rows.ravel() if isinstance(rows, np.ndarray) else rows.data
    return float(np.einsum("i,i", values, values, dtype=np.float64) / rows.shape[0])


def is_own_sample(X: Matrix) -> bool:
    return _sample_step(X) == 1


def has_usual_columns(X: Matrix) -> bool:
    sample = some_rows(X)
    shares = np.full(sample.shape[0], 1 / sample.shape[0])
    return measure_columns(sample, shares, centre=True).are_usual()


def row_squares(X: Matrix) -> Vector:
    if isinstance(X, np.ndarray):
        return np.einsum("ij,ij->i", X, X, dtype=np.float64)
    return _with_values(X, np.square(X.data, dtype=np.float64)) @ np.ones(X.shape[1])


def scaled(X: Matrix, scales: Vector) -> Matrix:
    if isinstance(X, np.ndarray):
        return np.divide(X, scales, out=np.empty(X.shape, X.dtype), casting="same_kind")
    data = (X.data / scales.take(X.indices)).astype(X.dtype, copy=False)
    return _with_values(X, data)
