"""Sparse products for users."""

from typing import TYPE_CHECKING, NamedTuple, NoReturn, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from steepest._backends import sparse as kernels
from steepest._base.types import AnyArray, Indices, Vector, contiguous
from steepest._linalg.conjugate import Product
from steepest._validation.arrays import require_finite_entries
from steepest._validation.sparse import check_sparse, check_structure, require_real, require_sparse


class SparseOperator(LinearOperator):
    """A sparse matrix, checked and packed once for many fast products.

    The operator keeps its own copy, so a later change to ``X`` does not reach it. Sums are in
    float64; a result is float32 if the matrix and the operand both are. It runs on the backend
    that was active when it was made.

    Parameters
    ----------
    X : SciPy sparse array or matrix
        Real and finite, in any format.

    Examples
    --------
    >>> import numpy as np, scipy.sparse
    >>> A = SparseOperator(scipy.sparse.csr_array([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]]))
    >>> A @ np.array([1.0, 1.0, 1.0])
    array([3., 3.])
    >>> A.T @ np.array([1.0, 2.0])
    array([1., 6., 2.])
    """

    if TYPE_CHECKING:
        # SciPy's stubs declare only the factory of functions, which a subclass does not go through.
        def __new__(cls, X: sp.sparray | sp.spmatrix) -> Self: ...

    def __init__(self, X: sp.sparray | sp.spmatrix) -> None:
        matrix = check_sparse("X", X)
        require_finite_entries("X", matrix.data)
        super().__init__(matrix.dtype, matrix.shape)  # type: ignore[call-arg]
        self._packed = kernels.pack(matrix)

    def _apply(self, product: Product, operand: ArrayLike) -> AnyArray:
        if sp.issparse(operand):
            raise TypeError("SparseOperator multiplies dense vectors. Call toarray() on this one.")
        operand = np.asarray(operand)
        if operand.dtype.kind == "c":
            return self._apply(product, operand.real) + 1j * self._apply(product, operand.imag)
        if operand.dtype.kind not in "biuf":
            raise TypeError(f"The operand must hold numbers, not {operand.dtype}.")
        block = contiguous(operand if operand.ndim == 2 else operand[:, None], np.float64)
        single = np.result_type(self.dtype, operand.dtype) == np.float32
        return product(block).astype(np.float32 if single else np.float64, copy=False)

    def _matmat(self, operand: ArrayLike) -> AnyArray:
        return self._apply(self._packed.multiply, operand)

    def _rmatmat(self, operand: ArrayLike) -> AnyArray:
        return self._apply(self._packed.multiply_transposed, operand)

    _matvec = _matmat
    _rmatvec = _rmatmat

    def _adjoint(self) -> LinearOperator:
        return LinearOperator(
            self.shape[::-1],
            matvec=self._rmatmat,
            rmatvec=self._matmat,
            matmat=self._rmatmat,
            rmatmat=self._matmat,
            dtype=self.dtype,
        )

    _transpose = _adjoint

    def __reduce__(self) -> NoReturn:
        raise TypeError("A SparseOperator cannot be pickled. Pickle its matrix, and pack it again.")


def sparse_dot(a: sp.sparray | sp.spmatrix, b: sp.sparray | sp.spmatrix) -> float:
    """Return the dot product of two sparse vectors, summed in float64.

    Parameters
    ----------
    a, b : SciPy sparse arrays or matrices
        Each of shape ``(n,)``, ``(1, n)`` or ``(n, 1)``.

    Returns
    -------
    float
        The dot product.

    Examples
    --------
    >>> import scipy.sparse
    >>> X = scipy.sparse.csr_array([[1.0, 0.0, 2.0], [4.0, 3.0, 0.5]])
    >>> sparse_dot(X[[0]], X[[1]])
    5.0
    """
    left = _check_vector("a", a)
    right = _check_vector("b", b)
    if left.length != right.length:
        raise ValueError(f"a has length {left.length}, but b has length {right.length}.")
    index_type = np.result_type(left.indices, right.indices)
    float_type = np.result_type(left.data, right.data)
    return kernels.sparse_dot(
        contiguous(left.indices, index_type),
        contiguous(left.data, float_type),
        contiguous(right.indices, index_type),
        contiguous(right.data, float_type),
    )


class _SparseVector(NamedTuple):
    length: int
    indices: Indices  # in strictly rising order
    data: Vector


def _check_vector(name: str, value: object) -> _SparseVector:
    vector = require_sparse(name, value)
    if vector.ndim > 2 or (vector.ndim == 2 and 1 not in vector.shape):
        raise ValueError(f"{name} must be one row or one column, not of shape {vector.shape}.")
    require_real(name, vector)
    check_structure(name, vector)
    is_row = vector.ndim == 2 and vector.shape[0] == 1
    axis = 1 if is_row else 0
    indices: Indices
    if vector.format == "csr" and axis == vector.ndim - 1:
        size = vector.indptr[-1]
        indices = vector.indices[:size]
        data = vector.data[:size]
    else:
        entries = vector.tocoo()
        indices = entries.coords[axis]
        data = entries.data
    require_finite_entries(name, data)
    if (indices[1:] <= indices[:-1]).any():
        indices, places = np.unique(indices, return_inverse=True)
        data = np.bincount(places, data.astype(np.float64))
    return _SparseVector(
        vector.shape[axis],
        indices if indices.dtype == np.int32 else indices.astype(np.int64, copy=False),
        data if data.dtype == np.float32 else data.astype(np.float64, copy=False),
    )
