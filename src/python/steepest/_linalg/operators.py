"""Matrices that are known by their products, so that centring makes none dense."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from steepest._backends import sparse as kernels
from steepest._base.blocks import row_blocks
from steepest._base.types import Block, Csr, Matrix, Vector, contiguous
from steepest._linalg.centred import CentredMatrix, DenseCentred, centred
from steepest._linalg.conjugate import Product
from steepest._linalg.lapack import interruptible
from steepest._linalg.moments import column_means

# The sums of a matrix's squares at which two products with it stay well inside float32's range.
_SMALLEST_SUM = 1e-20
_LARGEST_SUM = 1e30
# The multiplications of a product that takes long enough to need Ctrl-C.
_LONG_PRODUCT = 10**10
# The entries that are projected at a time. A centred block stays in cache, unless it would have
# too few rows for BLAS.
_CENTRED_ENTRIES = 1 << 15
_UNCENTRED_ENTRIES = 1 << 20
_LEAST_ROWS = 192
_FEW_COMPONENTS = 4


def operator(shape: tuple[int, int], forward: Product, backward: Product) -> LinearOperator:
    """Both functions take and return blocks of float64."""
    return LinearOperator(
        shape,
        matvec=lambda vector: forward(vector.reshape(-1, 1)),
        rmatvec=lambda vector: backward(vector.reshape(-1, 1)),
        matmat=forward,
        rmatmat=backward,
        dtype=np.float64,
    )


class _DenseCopy(DenseCentred):
    """For products with many vectors: BLAS multiplies a copy in X's own type.

    The copy is X less its own means, and the rest of the shift is applied in float64.
    """

    def __init__(self, X: Block, shift: Vector) -> None:
        super().__init__(X, None, centre=True, means=shift)
        own_means = column_means(X).astype(X.dtype)
        with np.errstate(over="ignore"):
            self._copy = X - own_means
            self._rest = shift - own_means

    @np.errstate(over="ignore", under="ignore", invalid="ignore")
    def suits_float32(self) -> bool:
        entries = self._copy.ravel("K")
        squares = float(entries @ entries) + self.n_rows * float(self._rest @ self._rest)
        return _SMALLEST_SUM < squares < _LARGEST_SUM

    def multiply(self, vectors: Block) -> Block:
        result = _product(self._copy, vectors)
        return result - np.einsum("i,ij", self._rest, vectors) if self._rest.any() else result

    def multiply_transposed(self, factors: Block) -> Block:
        result = _product(self._copy.T, factors)
        return result - np.outer(self._rest, factors.sum(axis=0)) if self._rest.any() else result


def _product(matrix: Block, vectors: Block) -> Block:
    right = contiguous(vectors, matrix.dtype)
    large = matrix.size * right.shape[1] > _LONG_PRODUCT
    return interruptible(lambda left: left @ right, matrix, large=large).astype(np.float64)


def shifted(X: Matrix, shift: Vector | None) -> LinearOperator:
    """Return X less a vector in each row, as SciPy's solvers take it.

    A dense float32 X whose products might overflow or underflow is converted to float64.
    """
    matrix: CentredMatrix
    if isinstance(X, np.ndarray):
        matrix = _DenseCopy(X, np.zeros(X.shape[1]) if shift is None else shift)
        if X.dtype == np.float32 and not matrix.suits_float32():
            return shifted(X.astype(np.float64), shift)
    else:
        matrix = centred(X, centre=shift is not None, means=shift)
    return operator(matrix.shape, matrix.multiply, matrix.multiply_transposed)


def stacked(top: Block, bottom: LinearOperator) -> LinearOperator:
    return operator(
        (len(top) + bottom.shape[0], top.shape[1]),
        lambda vectors: np.vstack([top @ vectors, bottom.matmat(vectors)]),
        lambda vectors: top.T @ vectors[: len(top)] + bottom.rmatmat(vectors[len(top) :]),
    )


def project(X: Matrix, components: Block, mean: Vector | None = None) -> Block:
    """Return (X - mean) components'. A dense X is centred first, a block at a time."""
    dtype = np.result_type(X.dtype, components.dtype)
    if sp.issparse(X):
        return _project_sparse(X, components, mean).astype(dtype, copy=False)
    result = np.empty((X.shape[0], len(components)), dtype)
    entries = _UNCENTRED_ENTRIES if mean is None else _CENTRED_ENTRIES
    for rows in row_blocks(*X.shape, at_least=_LEAST_ROWS, entries=entries):
        block = X[rows] if mean is None else X[rows] - mean
        np.matmul(block, components.T, out=result[rows])
    return result


def _project_sparse(X: Csr, components: Block, mean: Vector | None) -> Block:
    if X.nnz > X.shape[1] and (mean is not None or len(components) > _FEW_COMPONENTS):
        return shifted(X, mean).matmat(components.T)
    # With so little to do, packing X and transposing the components would cost more than it.
    scores = kernels.score_rows(kernels.offsets_of(X), X.indices, X.data, components)
    return scores if mean is None else scores - components @ mean
