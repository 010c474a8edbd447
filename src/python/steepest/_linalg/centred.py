"""X less its means in each row, which is known by its products and is never made dense.

Blocks of vectors are float64, with a column for each vector. Every sum is in float64, and a column
that lies far from zero, as timestamps do, loses no digits to its mean.
"""

import copy
import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from steepest._backends.logistic import centred_scores, centred_sums
from steepest._backends.sparse import Packed, pack
from steepest._backends.vectors import column_dots, combine
from steepest._base.blocks import cached_blocks
from steepest._base.types import Block, Csr, Indices, Mask, Matrix, Vector, contiguous

Selection: TypeAlias = slice | Indices
ALL = slice(None)

# A column is far from zero if, in this many evenly spaced rows, it varies by less than this share.
_PROBED_ROWS = 32
_FAR = 1e-3
# With more vectors than this, BLAS repays centring a block of rows first.
_FEW_VECTORS = 64
# The share of a sparse column's squares that may be rounding, once those of its mean are removed.
_ROUNDING_SHARE = 1e-12
# A sparse column may be constant if its mean explains this share of its squares.
_NEARLY_ALL = 1 - 1e-9
_DEPEND_ON_WEIGHTS = ("shares", "means", "stored_means", "stored_mean_squares", "varying")


class CentredMatrix(ABC):
    """``A = X - means``. Make one with `centred`. All that is costly is computed on first use."""

    n_entries: int
    is_sparse: bool

    def __init__(
        self, X: Matrix, weights: Vector | None, centre: bool, means: Vector | None
    ) -> None:
        self._X = X
        self.dtype: np.dtype[np.floating] = X.dtype
        self.shape: tuple[int, int] = X.shape
        self.n_rows, self.n_columns = X.shape
        self.is_centred = centre
        self._weights = weights
        self._given_means = means

    @property
    def X(self) -> Matrix:
        return self._X

    def reweighted(self, weights: Vector) -> "CentredMatrix":
        """Return X less its means under these weights. What they do not affect is shared."""
        if weights is self._weights or not self.is_centred:
            return self
        other = copy.copy(self)
        other._weights = weights
        other._given_means = None
        for name in _DEPEND_ON_WEIGHTS:
            vars(other).pop(name, None)
        return other

    @cached_property
    def shares(self) -> Vector:
        """Each row's part in the means. They sum to one."""
        if self._weights is None:
            return np.full(self.n_rows, 1 / self.n_rows)
        return self._weights / self._weights.sum()

    @cached_property
    def means(self) -> Vector:
        if not self.is_centred:
            return np.zeros(self.n_columns)
        return self._find_means() if self._given_means is None else self._given_means

    @abstractmethod
    def _find_means(self) -> Vector: ...

    @abstractmethod
    def multiply(self, vectors: Block) -> Block:
        """Return ``A @ vectors``."""

    @abstractmethod
    def multiply_transposed(self, factors: Block) -> Block:
        """Return ``A.T @ factors``."""

    @abstractmethod
    def column_squares(self, weights: Block) -> Block:
        """Return ``(A**2).T @ weights``."""

    @abstractmethod
    def row_squares(self) -> Vector:
        """Return each row's squared length. A sparse row's is measured from the origin."""

    @abstractmethod
    def block(self, rows: Selection = ALL, columns: Selection = ALL) -> Block:
        """Return a part of A as a new dense array."""

    @property
    @abstractmethod
    def varying(self) -> Mask:
        """False for a column of which centring leaves only rounding, that a solver would fit."""

    def multiply_gram(
        self, vectors: Block, weights: Block, intercepts: Vector | float = 0.0
    ) -> tuple[Block, Vector]:
        """Return ``A.T @ r`` and the sums of ``r = weights * (A @ vectors + intercepts)``."""
        weighted = weights * (self.multiply(vectors) + intercepts)
        return self.multiply_transposed(weighted), weighted.sum(axis=0)

    def offsets(self, vectors: Block) -> Vector:
        """Return ``means @ vectors``: what X's own scores exceed those of A by."""
        return np.einsum("i,ij->j", self.means, vectors)


class DenseCentred(CentredMatrix):
    """Each entry is centred as it is read, so that X is never copied or converted whole."""

    _X: Block
    is_sparse = False

    def __init__(
        self, X: Block, weights: Vector | None, centre: bool, means: Vector | None
    ) -> None:
        super().__init__(X if X.flags.aligned else X.copy(), weights, centre, means)
        self.n_entries = X.size

    @property
    def X(self) -> Block:
        return self._X

    def _find_means(self) -> Vector:
        # Measured from one of its values, the mean of a constant column is exact.
        origin = self.X[self.shares.argmax()].astype(np.float64)
        return origin + centred_sums(self.X, origin, self.shares[None])[0]

    def _row_blocks(self) -> list[slice]:
        return list(cached_blocks(self.n_rows, self.n_columns, at_least=16))

    def multiply(self, vectors: Block) -> Block:
        if vectors.shape[1] <= _FEW_VECTORS:
            return centred_scores(self.X, self.means, contiguous(vectors.T, np.float64)).T
        return np.concatenate([self.block(rows) @ vectors for rows in self._row_blocks()])

    def multiply_transposed(self, factors: Block) -> Block:
        if factors.shape[1] <= _FEW_VECTORS:
            return centred_sums(self.X, self.means, contiguous(factors.T, np.float64)).T
        sums = np.zeros((self.n_columns, factors.shape[1]))
        for rows in self._row_blocks():
            sums += self.block(rows).T @ factors[rows]
        return sums

    def column_squares(self, weights: Block) -> Block:
        return centred_sums(self.X, self.means, contiguous(weights.T, np.float64), True).T

    def row_squares(self) -> Vector:
        blocks = map(self.block, self._row_blocks())
        return np.concatenate([np.einsum("ij,ij->i", block, block) for block in blocks])

    def block(self, rows: Selection = ALL, columns: Selection = ALL) -> Block:
        return self.X[rows][:, columns] - self.means[columns]

    @property
    def varying(self) -> Mask:
        return np.ones(self.n_columns, bool)


class SparseCentred(CentredMatrix):
    """``stored`` is X less ``origin``, and the rest of the means is subtracted from products."""

    _X: Csr
    is_sparse = True

    def __init__(self, X: Csr, weights: Vector | None, centre: bool, means: Vector | None) -> None:
        super().__init__(X, weights, centre, means)
        self.n_entries = X.nnz

    @property
    def X(self) -> Csr:
        return self._X

    @cached_property
    def origin(self) -> Vector:
        """Zero, but for the columns that lie far from it."""
        return far_origin(self.X) if self.is_centred else np.zeros(self.n_columns)

    @cached_property
    def stored(self) -> Csr:
        return _sparse_less(self.X, self.origin)

    @cached_property
    def packed(self) -> Packed:
        """`stored`, in the form that the kernels multiply."""
        return pack(self.stored)

    @cached_property
    def stored_means(self) -> Vector:
        if not self.is_centred:
            return self.means
        if self._given_means is not None:
            return self._given_means - self.origin
        return self._stored_sums(self.shares[:, None])[:, 0]

    @cached_property
    def stored_mean_squares(self) -> Vector:
        return self._stored_sums(self.shares[:, None], squared=True)[:, 0]

    def _find_means(self) -> Vector:
        return self.origin + self.stored_means

    def _stored_sums(self, factors: Block, squared: bool = False) -> Block:
        return self.packed.multiply_transposed(contiguous(factors, np.float64), squared)

    def stored_offsets(self, vectors: Block) -> Vector:
        """Return what the scores of `stored` exceed those of A by."""
        return column_dots(vectors, self.stored_means[:, None])

    def multiply(self, vectors: Block) -> Block:
        scores = self.packed.multiply(contiguous(vectors, np.float64))
        if self.is_centred:
            combine(scores, 1.0, self.stored_offsets(vectors), -1.0, out=scores)
        return scores

    def multiply_transposed(self, factors: Block) -> Block:
        sums = self._stored_sums(factors)
        if self.is_centred:
            combine(sums, 1.0, self.stored_means[:, None], -column_dots(factors, 1.0), out=sums)
        return sums

    def multiply_gram(
        self, vectors: Block, weights: Block, intercepts: Vector | float = 0.0
    ) -> tuple[Block, Vector]:
        offsets = self.stored_offsets(vectors) - intercepts
        sums, totals = self.packed.multiply_gram(
            contiguous(vectors, np.float64), contiguous(weights, np.float64), offsets
        )
        if self.is_centred:
            combine(sums, 1.0, self.stored_means[:, None], -totals, out=sums)
        return sums, totals

    def column_squares(self, weights: Block) -> Block:
        squares = self._stored_sums(weights, squared=True)
        if not self.is_centred:
            return squares
        means = self.stored_means[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            of_means = means * (2 * self._stored_sums(weights) - means * weights.sum(axis=0))
            return np.maximum(squares - of_means, _ROUNDING_SHARE * squares)

    def row_squares(self) -> Vector:
        return self.packed.row_squares()

    def block(self, rows: Selection = ALL, columns: Selection = ALL) -> Block:
        chosen = np.arange(self.n_columns)[columns]
        part = self.stored[rows] if columns is ALL else self.stored[rows][:, chosen]
        return part.toarray() - self.stored_means[columns]

    @cached_property
    def varying(self) -> Mask:
        varying = np.ones(self.n_columns, bool)
        suspects = np.flatnonzero(self.stored_means**2 > _NEARLY_ALL * self.stored_mean_squares)
        if suspects.size:
            own = self.stored[:, suspects]
            varying[suspects] = (own.max(axis=0) - own.min(axis=0)).toarray().ravel() > 0
        return varying


def centred(
    X: Matrix, weights: Vector | None = None, *, centre: bool = True, means: Vector | None = None
) -> DenseCentred | SparseCentred:
    """Return X less its weighted means, or less the given ``means``, or, if not ``centre``, X."""
    if isinstance(X, np.ndarray):
        return DenseCentred(X, weights, centre, means)
    return SparseCentred(X, weights, centre, means)


def far_origin(X: Csr) -> Vector:
    """Return a value of each column that lies far from zero, and zero for the others."""
    origin = np.zeros(X.shape[1])
    rows = np.arange(0, X.shape[0], math.ceil(X.shape[0] / _PROBED_ROWS))
    lengths = X.indptr[rows + 1] - X.indptr[rows]
    skipped = X.indptr[rows] - (np.cumsum(lengths) - lengths)
    entries = np.arange(lengths.sum()) + np.repeat(skipped, lengths)
    indices = X.indices.take(entries)
    # A column that is in more than half of the rows fills more than that many sorted places.
    ordered = np.sort(indices)
    half = len(rows) // 2
    later = ordered[half:]
    common = np.unique(later[later == ordered[: len(later)]])
    if not common.size:
        return origin
    # The other columns all go to place zero, which is then dropped.
    places = np.zeros(X.shape[1], np.int32)
    places[common] = np.arange(1, len(common) + 1)
    values = np.zeros((len(rows), len(common) + 1))
    row_starts = np.repeat(np.arange(len(rows)) * values.shape[1], lengths)
    values.put(row_starts + places.take(indices), X.data.take(entries))
    values = values[:, 1:]
    values.sort(axis=0)
    low, middle, high = values[[len(rows) // 4, half, 3 * len(rows) // 4]]
    with np.errstate(over="ignore"):
        is_far = (low < high) & (high - low < _FAR * np.abs(middle))
    origin[common] = np.where(is_far, middle, 0)
    return origin


def _sparse_less(X: Csr, offsets: Vector) -> Csr:
    if not offsets.any():
        return X
    row = sp.csr_array(offsets.astype(X.dtype)[None])
    return X - sp.csr_array(np.ones((X.shape[0], 1), X.dtype)) @ row


def subtract_row(X: Matrix, offsets: Vector) -> Matrix:
    """Return X less the offsets in each row, in its own type and form."""
    if not isinstance(X, np.ndarray):
        return _sparse_less(X, offsets)
    return np.subtract(X, offsets.astype(X.dtype), order="C") if offsets.any() else X
