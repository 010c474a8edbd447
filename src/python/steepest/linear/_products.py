"""Products with a dense or a sparse matrix, behind one interface and in float64."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from steepest._arrays import cached_blocks
from steepest._types import Block, Matrix, Vector, contiguous
from steepest.kernels import sparse as kernels
from steepest.kernels.sparse import Products


class DenseProducts:
    """Works a block of rows at a time, so that float32 is never converted whole."""

    def __init__(self, X: Block) -> None:
        self._X = X

    def _blocks(self) -> Iterator[tuple[slice, Block]]:
        for rows in cached_blocks(len(self._X), self._X.shape[1], at_least=16):
            yield rows, self._X[rows].astype(np.float64, copy=False)

    def multiply(self, vectors: Block) -> Block:
        return np.concatenate([block @ vectors for _, block in self._blocks()])

    def multiply_transposed(self, vectors: Block, squared: bool = False) -> Block:
        result = np.zeros((vectors.shape[1], self._X.shape[1]))
        for rows, block in self._blocks():
            result += vectors[rows].T @ (block**2 if squared else block)
        return np.ascontiguousarray(result.T)

    def row_squares(self) -> Vector:
        return np.concatenate([np.einsum("ij,ij->i", block, block) for _, block in self._blocks()])

    def multiply_gram(
        self, vectors: Block, weights: Block, offsets: Vector
    ) -> tuple[Block, Vector]:
        result, totals = np.zeros(vectors.shape[::-1]), np.zeros(len(offsets))
        for rows, block in self._blocks():
            residuals = weights[rows] * (block @ vectors - offsets)
            result += residuals.T @ block
            totals += residuals.sum(axis=0)
        return np.ascontiguousarray(result.T), totals


def products_of(X: Matrix, *, transpose: bool = False) -> Products:
    if sp.issparse(X):
        return kernels.pack(X, transpose=transpose)
    return DenseProducts(X.T if transpose else X)


def column_dots(a: Block, b: Block) -> Vector:
    """The dot product of each pair of columns. BLAS would wake threads that then fight ours."""
    return np.einsum("ij,ij->j", a, b)


def linear_scores(X: Matrix, coef: Block, intercept: Vector | float) -> Block:
    """Return ``X @ coef.T + intercept`` without a copy of ``coef``, summed in float64."""
    weights = np.atleast_2d(coef)
    if weights.dtype != np.float32:
        weights = weights.astype(np.float64, copy=False)
    if weights.shape[1] != X.shape[1]:
        raise ValueError(f"X has {X.shape[1]} features, but coef_ has {weights.shape[1]}.")
    if sp.issparse(X):
        weights = contiguous(weights, None)
        scores = kernels.score_rows(kernels.offsets_of(X), X.indices, X.data, weights)
    elif weights.dtype == np.float64:
        scores = DenseProducts(X).multiply(weights.T)
    else:
        scores = np.zeros((len(X), len(weights)))
        for part in cached_blocks(X.shape[1], len(weights) * 16):
            scores += DenseProducts(X[:, part]).multiply(weights[:, part].T.astype(np.float64))
    scores += intercept
    scores = scores.astype(np.result_type(X.dtype, weights.dtype), copy=False)
    return scores[:, 0] if np.ndim(coef) == 1 else scores
