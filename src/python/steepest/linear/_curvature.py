"""The Hessian of the losses of rows that are in one matrix."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import get_blas_funcs

from steepest._backends import logistic as kernels
from steepest._backends.random import random_uniform
from steepest._base.blocks import cached_blocks
from steepest._base.config import thread_count
from steepest._base.parallel import parallel_map
from steepest._base.types import Block, Indices, Vector, contiguous
from steepest._linalg.centred import ALL, CentredMatrix, DenseCentred
from steepest.linear._losses.softmax import Softmax
from steepest.linear._problem import Problem

# One Gram matrix keeps about this many threads busy.
_THREADS_PER_GRAM = 8


def with_totals(sums: Block, totals: Vector) -> Block:
    """Return sums over the rows in the layout of a model."""
    if not np.isfinite(sums).all():
        raise ValueError("X holds values whose squares overflow. Rescale X.")
    return np.concatenate([sums, totals[None]])


class Float32Copy(NamedTuple):
    """A dense centred matrix, padded for the kernels. Each column is divided by its size."""

    values: Block
    sizes: Vector


# The fits of a path, and the folds of a search, share a matrix and so its copy.
_COPIES: WeakKeyDictionary[CentredMatrix, Float32Copy] = WeakKeyDictionary()


def _float32_copy(matrix: CentredMatrix) -> Float32Copy:
    if matrix not in _COPIES:
        n_rows, n_columns = matrix.shape
        squares = matrix.column_squares(np.full((n_rows, 1), 1 / n_rows))
        squares = with_totals(squares, np.ones(1))[:-1, 0]
        values = kernels.padded_zeros(n_rows, n_columns)
        sizes = np.ones(values.shape[1])
        sizes[:n_columns] = np.sqrt(np.where(squares > 0, squares, 1))
        inverses = 1 / sizes[:n_columns]
        inside = values[:n_rows, :n_columns]

        def fill(rows: slice) -> None:
            np.multiply(matrix.block(rows), inverses, out=inside[rows])

        parallel_map(fill, list(cached_blocks(n_rows, 4 * n_columns)))
        _COPIES[matrix] = Float32Copy(values, sizes)
    return _COPIES[matrix]


class _Sample(NamedTuple):
    rows: Indices
    roots: Vector  # of their weights in a Gram matrix


def _sample_rows(curvatures: Vector, share: float, draws: Vector) -> _Sample:
    """Choose about this share of the rows, each with a chance in proportion to its curvature."""
    own = curvatures + 1e-300
    chances = np.minimum(own * (share / own.mean()), 1) if share < 1 else np.ones(len(own))
    rows = np.flatnonzero(draws < chances)
    return _Sample(rows, np.sqrt(own[rows] / chances[rows]))


class RowCurvature(ABC):
    """Implements `_sums.Curvature`."""

    def __init__(self, matrix: CentredMatrix, float32: bool) -> None:
        self._matrix = matrix
        self._float32 = float32

    @abstractmethod
    def product(self, direction: Block) -> Block: ...

    @abstractmethod
    def _row_diagonals(self) -> Block:
        """Return the diagonal of each row's weighted Hessian."""

    @abstractmethod
    def as_softmax(self) -> list[tuple[slice, Block, Vector]]:
        """Return the rows' Hessians as the kernels take them: ``weight * (diag(p) - p p')``.

        Each item has some scores, their p with a row for each score, and the weights.
        """

    def _dense_product(self, direction: Block, probabilities: Block, weights: Vector) -> Block:
        """One pass over a dense matrix."""
        matrix = self._matrix
        assert isinstance(matrix, DenseCentred)
        intercepts = contiguous(direction[-1], np.float64)
        if not self._float32:
            coef = contiguous(direction[:-1].T, np.float64)
            sums, totals = kernels.hessian_product(
                matrix.X, matrix.means, coef, intercepts, probabilities, weights
            )
            return np.concatenate([sums.T, totals[None]])
        values, sizes = _float32_copy(matrix)
        width = matrix.n_columns
        coef = np.zeros((len(intercepts), len(sizes)))
        np.multiply(direction[:-1].T, sizes[:width], out=coef[:, :width])
        unit = max(coef.max(), -coef.min(), np.abs(intercepts).max()) or 1
        coef /= unit
        sums, totals = kernels.hessian_product(
            values, None, coef, intercepts / unit, probabilities, weights
        )
        sums *= sizes * unit
        image = np.empty(direction.shape)
        image[:-1], image[-1] = sums.T[:width], totals * unit
        return image

    def _of_rows(self, shared: bool) -> Block:
        diagonals = self._row_diagonals()
        return diagonals.mean(axis=1, keepdims=True) if shared else diagonals

    def diagonal(self, shared: bool) -> Block:
        own = self._of_rows(shared)
        totals = own.sum(axis=0) * self._matrix.is_centred
        return with_totals(self._matrix.column_squares(own), totals)

    def grams(
        self, columns: list[Indices], share: float, shared: bool
    ) -> Iterator[tuple[Block, Vector]]:
        draws = random_uniform(0, 0, self._matrix.n_rows)
        samples = [_sample_rows(own, share, draws) for own in self._of_rows(shared).T]
        source = self._whole_rows(columns)
        if source is None:
            for sample, chosen in zip(samples, columns, strict=False):
                yield self._gram_by_blocks(sample, chosen)
            return
        X, shift, sizes = source

        def gram_of(sample: _Sample) -> tuple[Block, Vector]:
            side = len(columns[0])
            return kernels.sampled_gram(X, shift, *sample)[:side, :side].T, sizes[:side]

        # A few blocks are each cut among the threads, which costs more than a block for each.
        are_many = _THREADS_PER_GRAM * len(samples) >= thread_count() and len(samples) > 1
        yield from parallel_map(gram_of, samples) if are_many else map(gram_of, samples)

    def _whole_rows(self, columns: list[Indices]) -> tuple[Block, Vector, Vector] | None:
        """Return a dense matrix, its means and its sizes, if it serves all the blocks as it is."""
        matrix, width = self._matrix, self._matrix.n_columns
        every = np.arange(width + matrix.is_centred)
        if not isinstance(matrix, DenseCentred):
            return None
        if not all(np.array_equal(chosen, every) for chosen in columns):
            return None
        if self._float32:
            values, sizes = _float32_copy(matrix)
            return values[:, :width], np.zeros(width), np.append(sizes[:width], 1)
        if matrix.X.dtype == np.float64:
            return matrix.X, matrix.means, np.ones(width + 1)
        return None

    def _gram_by_blocks(self, sample: _Sample, columns: Indices) -> tuple[Block, Vector]:
        rows, roots = sample
        gram = None
        for part in cached_blocks(max(len(rows), 1), self._matrix.n_columns // 4, at_least=512):
            block, sizes = self._scaled_rows(rows[part], columns, roots[part])
            if gram is None:
                gram = np.zeros((len(columns),) * 2, block.dtype, order="F")
            if len(block):
                syrk = get_blas_funcs("syrk", [block])
                gram = syrk(1, block.T, 1, gram, lower=True, overwrite_c=True)
        assert gram is not None
        return gram, sizes

    def _scaled_rows(
        self, rows: Indices, columns: Indices, factors: Vector
    ) -> tuple[Block, Vector]:
        """Return some rows times their factors, and the size by which each column was divided."""
        width = self._matrix.n_columns
        own = columns[columns < width]
        if self._float32 and len(own) == width:
            copy = _float32_copy(self._matrix)
            values = copy.values[rows, :width]
            sizes = np.append(copy.sizes[:width], 1)[columns]
        else:
            values = self._matrix.block(rows, ALL if len(own) == width else own)
            sizes = np.ones(len(columns))
        block = np.empty((len(rows), len(columns)), values.dtype)
        block[:, len(own) :] = factors[:, None]
        np.multiply(values, factors[:, None].astype(values.dtype), out=block[:, : len(own)])
        return block, sizes


class DiagonalCurvature(RowCurvature):
    """Of a loss that is a sum over the scores. ``curvatures`` are weighted."""

    def __init__(self, matrix: CentredMatrix, float32: bool, curvatures: Block) -> None:
        super().__init__(matrix, float32)
        self._curvatures = curvatures
        self._is_fused = not matrix.is_sparse and curvatures.shape[1] == 1
        self._items: list[tuple[slice, Block, Vector]] = []

    def _row_diagonals(self) -> Block:
        return self._curvatures

    def as_softmax(self) -> list[tuple[slice, Block, Vector]]:
        if not self._items:
            halves = np.full((1, len(self._curvatures)), 0.5)
            for k, own in enumerate(self._curvatures.T):
                self._items.append((slice(k, k + 1), halves, 4 * own))
        return self._items

    def product(self, direction: Block) -> Block:
        if self._is_fused:
            return self._dense_product(direction, *self.as_softmax()[0][1:])
        sums, totals = self._matrix.multiply_gram(direction[:-1], self._curvatures, direction[-1])
        return np.concatenate([sums, totals[None]])


class SoftmaxCurvature(RowCurvature):
    def __init__(
        self, matrix: CentredMatrix, float32: bool, probabilities: Block, weights: Vector
    ) -> None:
        super().__init__(matrix, float32)
        # The dense kernel reads a class's rows side by side, and the sparse one a row's classes.
        self._probabilities = np.asarray(probabilities, order="C" if matrix.is_sparse else "F")
        self._weights = weights

    def _row_diagonals(self) -> Block:
        diagonals = 1 - self._probabilities
        diagonals *= self._probabilities
        diagonals *= self._weights[:, None]
        return diagonals

    def as_softmax(self) -> list[tuple[slice, Block, Vector]]:
        return [(ALL, contiguous(self._probabilities.T, np.float64), self._weights)]

    def product(self, direction: Block) -> Block:
        if not self._matrix.is_sparse:
            return self._dense_product(direction, self._probabilities.T, self._weights)
        scores = self._matrix.multiply(direction[:-1])
        scores += direction[-1]
        scores -= np.einsum("ik,ik->i", scores, self._probabilities)[:, None]
        scores *= self._probabilities
        scores *= self._weights[:, None]
        return np.concatenate([self._matrix.multiply_transposed(scores), scores.sum(axis=0)[None]])


def curvature_of(problem: Problem, hessians: Block, float32: bool) -> RowCurvature:
    """``hessians`` are from the method of that name of the problem's loss."""
    if isinstance(problem.loss, Softmax):
        return SoftmaxCurvature(problem.matrix, float32, hessians, problem.weights)
    return DiagonalCurvature(problem.matrix, float32, problem.weights[:, None] * hessians)
