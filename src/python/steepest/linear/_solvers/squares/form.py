"""A least-squares problem, with its weights and intercept folded into the matrix.

The solvers minimise ``|B w - targets|^2 + alpha |w|^2``, where ``B = roots * (X - means)`` and the
roots are those of the sample weights. B is never formed whole. Each target is divided by a power
of two near its largest size, so that no square of one overflows.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from steepest._backends.vectors import column_dots, multiply
from steepest._base.blocks import cached_blocks
from steepest._base.types import Block, Indices, Mask, Vector
from steepest._linalg.centred import ALL, CentredMatrix, Selection, SparseCentred, centred
from steepest.linear._problem import EPS, Solution, power_below

# Some of the targets.
Targets: TypeAlias = Mask | slice

# This many targets, or one for each few columns, add little to a pass for the Gram matrix.
_FEW_TARGETS = 16
_COLUMNS_PER_TARGET = 2


class Source(NamedTuple):
    """What is known of the original data, in a problem that has some of its rows or a rotation."""

    means: Vector
    y_means: Vector  # of the scaled targets
    y_sizes: Vector
    total: float  # of the weights
    n_rows: int
    dtype: np.dtype[np.floating]

    @property
    def rounding_level(self) -> float:
        """The singular value, relative to the matrix, that rounding alone can make from zero."""
        return EPS * (16 + math.sqrt(self.n_rows + len(self.means)))

    def noise(self, alpha: float) -> float:
        """With no penalty, a direction that only the rounding of X gives is not fitted."""
        stored = float(np.finfo(self.dtype).eps) / 2 if alpha == 0 else 0
        return max(self.rounding_level, stored)

    def solution(self, vectors: Block, targets: Targets = ALL) -> Solution:
        """Return the model of the scaled ``targets`` that has these columns of coefficients."""
        intercept = self.y_means[targets] - np.einsum("j,jk->k", self.means, vectors)
        return Solution(vectors.T, intercept)

    @np.errstate(over="ignore", invalid="ignore")
    def unscaled(self, found: Solution) -> Solution:
        """Return the solution for the original targets, given that for the scaled ones."""
        coef = np.multiply(found.coef, self.y_sizes[:, None], order="C")
        intercept = found.intercept * self.y_sizes
        if self.dtype == np.float32:
            # The coefficients' rounding, times a large mean, would be a bias.
            rounded = coef.astype(np.float32).astype(np.float64)
            intercept += np.einsum("kj,j->k", coef - rounded, self.means)
            coef = rounded
        if found.gap == 0:
            return found._replace(coef=coef, intercept=intercept)
        # The engine's objective is half of this form's.
        gaps = found.score_gaps * self.y_sizes * self.y_sizes / 2
        return found._replace(coef=coef, intercept=intercept, gap=float(gaps.sum()), gaps=gaps)


class Gram(NamedTuple):
    matrix: Block
    # Entry (i, j) is wrong by about EPS * sqrt(sizes[i] * sizes[j]).
    sizes: Vector


class ColumnSquares(NamedTuple):
    centred: Vector  # the diagonal of B'B
    # Before the part of the means that products subtract last. These set their rounding.
    stored: Vector


class RowSums(Protocol):
    """A problem known by sums over its rows, wherever they lie."""

    source: Source
    n_columns: int
    is_sparse: bool

    def column_squares(self) -> ColumnSquares: ...

    def residual_sums(self, vectors: Block | None) -> tuple[Block, Vector]:
        """Return B' times the residuals of these coefficients, and the sums of their squares."""

    def normal_product(self, vectors: Block) -> Block:
        """Return B'B times a vector for each target."""

    def explicit(self) -> "LeastSquares":
        """Return a problem with the same solutions, whose rows are here to be factorised."""


class LeastSquares:
    """A problem whose rows are at hand. ``y`` is scaled. Make one with `least_squares`."""

    def __init__(self, matrix: CentredMatrix, y: Block, weights: Vector, source: Source) -> None:
        self.matrix = matrix
        self.y = y
        self.weights = weights
        self.source = source
        self.n_rows, self.n_columns = matrix.shape
        self.is_sparse = matrix.is_sparse
        self.fit_intercept = matrix.is_centred
        # What the functions of these names in `factors` return, once it is known.
        self.column_gram: tuple[Gram, Block] | None = None
        self.row_gram: Gram | None = None

    @cached_property
    def roots(self) -> Block:
        return np.sqrt(self.weights)[:, None]

    @cached_property
    def targets(self) -> Block:
        return self.roots * (self.y - self.source.y_means if self.fit_intercept else self.y)

    @property
    def is_wide(self) -> bool:
        return self.n_rows - self.fit_intercept < self.n_columns

    def explicit(self) -> "LeastSquares":
        return self

    def multiply(self, vectors: Block) -> Block:
        return multiply(self.roots, self.matrix.multiply(vectors))

    def multiply_transposed(self, vectors: Block) -> Block:
        return self.matrix.multiply_transposed(multiply(self.roots, vectors))

    @np.errstate(over="ignore", invalid="ignore")
    def column_squares(self) -> ColumnSquares:
        if self.column_gram is not None and not self.is_sparse:
            sizes = self.column_gram[0].sizes
            return ColumnSquares(sizes, sizes)
        squares = self.matrix.column_squares(self.weights[:, None])[:, 0]
        if not isinstance(self.matrix, SparseCentred):
            return ColumnSquares(squares, squares)
        return ColumnSquares(squares, squares + self.weights.sum() * self.matrix.stored_means**2)

    def residual_sums(self, vectors: Block | None) -> tuple[Block, Vector]:
        residuals = self.targets if vectors is None else self.targets - self.multiply(vectors)
        return self.multiply_transposed(residuals), column_dots(residuals, residuals)

    @cached_property
    def _row_weights(self) -> Block:
        return np.repeat(self.weights[:, None], self.y.shape[1], axis=1)

    def normal_product(self, vectors: Block) -> Block:
        return self.matrix.multiply_gram(vectors, self._row_weights)[0]

    def project(self, rows: Selection, vectors: Block) -> Block:
        """Return ``(X[rows] - means) @ vectors``."""
        matrix = self.matrix
        if isinstance(matrix, SparseCentred):
            return matrix.stored[rows] @ vectors - matrix.stored_offsets(vectors)
        return matrix.block(rows) @ vectors

    @cached_property
    def _is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    def row_blocks(self, at_least: int) -> Iterator[tuple[slice, Block]]:
        """Yield the rows of B, a dense block at a time."""
        for rows in cached_blocks(self.n_rows, self.n_columns, at_least):
            block = self.matrix.block(rows)
            if self._is_weighted:
                block *= self.roots[rows]
            yield rows, block

    def column_blocks(self, at_least: int) -> Iterator[Block]:
        """Yield the columns of B that may not be zero, a dense block at a time."""
        matrix = self.matrix
        if not isinstance(matrix, SparseCentred):
            for columns in cached_blocks(self.n_columns, self.n_rows, at_least):
                block = matrix.block(ALL, columns)
                yield self.roots * block if self._is_weighted else block
            return
        used = np.unique(matrix.stored.indices)
        by_column = matrix.stored[:, used].tocsc()
        for columns in cached_blocks(len(used), self.n_rows, at_least):
            block = by_column[:, columns].toarray() - matrix.stored_means[used[columns]]
            yield self.roots * block

    def with_columns(self, columns: Indices) -> "LeastSquares":
        matrix = centred(self.matrix.X[:, columns], self.weights, centre=self.fit_intercept)
        source = self.source._replace(means=self.source.means[columns])
        return LeastSquares(matrix, self.y, self.weights, source)

    def with_target(self, place: int) -> "LeastSquares":
        own = slice(place, place + 1)
        source = self.source
        source = source._replace(y_means=source.y_means[own], y_sizes=source.y_sizes[own])
        return LeastSquares(self.matrix, self.y[:, own], self.weights, source)


def has_few_targets(shape: tuple[int, ...], y: Block) -> bool:
    return y.shape[1] <= max(_FEW_TARGETS, shape[1] // _COLUMNS_PER_TARGET)


def scaled_targets(
    matrix: CentredMatrix, y: Block, weights: Vector, means: Vector
) -> tuple[Block, Source]:
    """Return y with each column divided by its size, and the source with these means of X."""
    y_sizes = power_below(np.abs(y).max(axis=0))
    y = np.divide(y, y_sizes, order="C")
    total = float(weights.sum())
    y_means = np.einsum("i,ij->j", weights, y) / total if matrix.is_centred else 0 * y_sizes
    return y, Source(means, y_means, y_sizes, total, matrix.n_rows, matrix.dtype)


def least_squares(matrix: CentredMatrix, y: Block, weights: Vector) -> LeastSquares:
    """``y`` has a column for each target. There is an intercept if the matrix is centred."""
    matrix = matrix.reweighted(weights)
    y, source = scaled_targets(matrix, y, weights, matrix.means)
    return LeastSquares(matrix, y, weights, source)


def rotated_problem(rows: Block, targets: Block, source: Source) -> LeastSquares:
    """A rotation of the rows of B and the targets changes no solution. Zero rows may go."""
    return LeastSquares(centred(rows, centre=False), targets, np.ones(len(rows)), source)
