"""The largest singular values and eigenvalues, with their vectors."""

import inspect
from typing import TypedDict

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from steepest._base.parameters import check_choice
from steepest._base.types import Block, Vector
from steepest._linalg.lapack import interruptible

# A ratio of singular values past which rounding in the square of the larger blurs the smaller.
_WIDE_RANGE = 1e5
# The least eigenvalue of the Gram matrix of unit columns at which Cholesky's way is accurate.
_LEAST_GRAM_EIGENVALUE = 1e-8
# Up to this side, SciPy's LAPACK starts no threads to vie with NumPy's, and is quicker to call.
_SMALL_FACTOR = 32
# The extra vectors and the power iterations that refine ARPACK's answer over a wide range.
_SPARE_VECTORS = 10
_REFINEMENTS = 10
# LAPACK's search for some eigenpairs pays if there are this many times more in all.
_SUBSET_RATIO = 8
# Up to this side, a dense decomposition is quicker than ARPACK.
_LARGEST_DENSE = 200


class _ArpackSeed(TypedDict, total=False):
    rng: int


# ARPACK draws a new vector when it has exhausted a matrix of low rank. Where SciPy takes a seed for
# that, it otherwise uses the system's entropy.
_ARPACK_SEED: _ArpackSeed = {"rng": 0} if "rng" in inspect.signature(eigsh).parameters else {}


def check_normalizer(name: object) -> None:
    check_choice("power_iteration_normalizer", name, ["auto", "QR", "LU", "none"])


def orthonormalize(vectors: Block, passes: int = 1) -> Block:
    """Return a basis with as many columns. One pass leaves them orthogonal to about 1e-7."""
    for _ in range(passes):
        # Cholesky's way is several times quicker than Householder's, but squares the condition.
        with np.errstate(all="ignore"):
            gram = vectors.T @ vectors
            lengths = np.sqrt(gram.diagonal())
            inverse = _inverse_factor(gram / lengths / lengths[:, None])
        if inverse is None:
            return interruptible(np.linalg.qr, vectors)[0]
        vectors = vectors @ (inverse / lengths).T
    return vectors


def _inverse_factor(gram: Block) -> Block | None:
    """Return the inverse of the Cholesky factor, or None if the matrix is nearly singular."""
    if len(gram) > _SMALL_FACTOR:
        if not np.isfinite(gram).all() or np.linalg.eigvalsh(gram)[0] < _LEAST_GRAM_EIGENVALUE:
            return None
        return np.linalg.inv(np.linalg.cholesky(gram))
    factor, failure = scipy.linalg.lapack.dpotrf(gram, lower=True)
    if failure:
        return None
    inverse, _ = scipy.linalg.lapack.dtrtri(factor, lower=True)
    # Its squares add up to the reciprocals of the eigenvalues.
    return inverse if np.einsum("ij,ij", inverse, inverse) < 1 / _LEAST_GRAM_EIGENVALUE else None


def _from_basis(A: LinearOperator, basis: Block, k: int, transposed: bool) -> tuple[Vector, Block]:
    """Decompose A on a basis of its rows' space, or A' on one of its columns' space."""
    image = A.rmatmat(basis) if transposed else A.matmat(basis)
    image_basis = orthonormalize(image, 2)
    left, values, right = np.linalg.svd(image_basis.T @ image, full_matrices=False)
    axes = left.T[:k] @ image_basis.T if transposed else right[:k] @ basis.T
    return values[:k], axes


def randomized_svd(
    A: LinearOperator, k: int, n_oversamples: int, n_iter: int, source: np.random.RandomState
) -> tuple[Vector, Block]:
    """Return k singular values and right vectors, by Halko, Martinsson and Tropp's method (2011).

    The power iterations keep their basis on the shorter side of A.
    """
    shorter_side = min(A.shape)
    basis = source.standard_normal((shorter_side, min(k + n_oversamples, shorter_side)))
    return _iterate(A, basis, k, n_iter)


def svd_on_axes(A: LinearOperator, axes: Block) -> tuple[Vector, Block]:
    """Rotate orthonormal axes, so that A's scores on them are orthogonal, and give their norms."""
    return _from_basis(A, axes.T, len(axes), transposed=False)


def _iterate(A: LinearOperator, basis: Block, k: int, n_iter: int) -> tuple[Vector, Block]:
    wide = A.shape[0] < A.shape[1]
    outward, back = (A.rmatmat, A.matmat) if wide else (A.matmat, A.rmatmat)
    for _ in range(n_iter):
        basis = orthonormalize(back(outward(basis)))
    return _from_basis(A, orthonormalize(outward(basis), 2), k, not wide)


def lanczos_svd(
    A: LinearOperator, k: int, tol: float, source: np.random.RandomState
) -> tuple[Vector, Block]:
    """The same to a tolerance, by ARPACK."""
    wide = A.shape[0] < A.shape[1]
    gram = A @ A.H if wide else A.H @ A
    _, basis = top_eigenpairs(gram, k, tol**2, None, source)
    values, axes = _from_basis(A, orthonormalize(basis), k, wide)
    if values[0] <= _WIDE_RANGE * values[-1]:
        return values, axes
    # Power iterations keep each vector apart from the larger ones, and so regain the lost digits.
    spare = source.standard_normal((len(basis), min(_SPARE_VECTORS, len(basis) - k)))
    return _iterate(A, np.hstack([basis, spare]), k, _REFINEMENTS)


def is_graded(squares: Vector) -> bool:
    """Whether columns with these sums of squares differ too much in scale for the usual solvers."""
    return bool(squares.max() > _WIDE_RANGE**2 * squares.min(where=squares > 0, initial=np.inf))


def graded_svd(matrix: Block) -> tuple[Vector, Block]:
    """Return singular values and right vectors that are accurate whatever the columns' scales.

    This is LAPACK's Jacobi method (Drmač and Veselić, 2008), which is several times slower.
    """
    wide = matrix.shape[0] < matrix.shape[1]
    tall = np.asarray(matrix.T if wide else matrix, np.float64)
    # The options ask for pivots among both rows and columns, for no small value to be dropped, and
    # for the vectors of one side only.
    jobu, jobv = (0, 3) if wide else (3, 0)
    values, left, right, work, _, info = interruptible(
        scipy.linalg.lapack.dgejsv, tall, joba=2, jobr=0, jobp=0, jobu=jobu, jobv=jobv
    )
    if info != 0:
        raise np.linalg.LinAlgError("SVD did not converge")
    return values * (work[0] / work[1]), (left if wide else right).T


def scatter_eigenpairs(scatter: Block, k: int) -> tuple[Vector, Block]:
    """As `dense_eigenpairs`, for the scatter matrix of columns on any scales."""
    squares = np.maximum(scatter.diagonal(), 0)
    graded = is_graded(squares)
    # Among all the eigenvalues of graded columns, one is sure to be too small for the usual way.
    if not graded or k < len(scatter):
        values, vectors = dense_eigenpairs(scatter, k)
        if not graded or squares.sum() < _WIDE_RANGE**2 * values[-1]:
            return np.maximum(values, 0), vectors
    roots = np.sqrt(squares)
    divisors = np.where(roots > 0, roots, 1)
    values, axes = graded_svd(_square_root(scatter / divisors / divisors[:, None]) * roots)
    return values[:k] ** 2, axes[:k].T


def _square_root(gram: Block) -> Block:
    """Return a matrix whose columns have these products."""
    try:
        return interruptible(np.linalg.cholesky, gram).T
    except np.linalg.LinAlgError:
        values, vectors = interruptible(np.linalg.eigh, gram)
        return np.sqrt(np.maximum(values, 0))[:, None] * vectors.T


def dense_eigenpairs(matrix: Block, k: int) -> tuple[Vector, Block]:
    """Return the k largest eigenvalues of a symmetric matrix, falling, and their columns."""
    size = len(matrix)
    if _SUBSET_RATIO * k < size:
        wanted = size - k, size - 1
        values, vectors = interruptible(scipy.linalg.eigh, matrix, subset_by_index=wanted)
        # LAPACK's search for a few can miss some of a cluster.
        if len(values) == k:
            return values[::-1], vectors[:, ::-1]
    values, vectors = interruptible(np.linalg.eigh, matrix)
    return values[::-1][:k], vectors[:, ::-1][:, :k]


class UnconvergedError(ValueError):
    """ARPACK ran out of iterations."""


def eigen_solver_for(size: int, k: int) -> str:
    """Name the way in which `top_eigenpairs` finds k of so many eigenpairs."""
    return "dense" if size <= max(_LARGEST_DENSE, 3 * k) else "arpack"


def top_eigenpairs(
    A: LinearOperator, k: int, tol: float, max_iter: int | None, source: np.random.RandomState
) -> tuple[Vector, Block]:
    """The same for an operator, by ARPACK unless it is small."""
    size = A.shape[0]
    if eigen_solver_for(size, k) == "dense":
        return dense_eigenpairs(A.matmat(np.eye(size)), k)
    start = source.uniform(-1, 1, size)
    image = A.matvec(start)
    if not image.any():
        return np.zeros(k), np.eye(size, k)
    # ARPACK's test of convergence is absolute for small values.
    scale = np.abs(image).max()
    try:
        values, vectors = eigsh(
            A * (1 / scale), k, which="LA", v0=start, tol=tol, maxiter=max_iter, **_ARPACK_SEED
        )
    except ArpackNoConvergence:
        raise UnconvergedError("ARPACK did not converge. Raise tol or max_iter.") from None
    return values[::-1] * scale, vectors[:, ::-1]
